"""What a report knows of each run, and which runs are seeds of one setting."""

import json
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import numpy as np

from spa_ray.collection.scoreboard import Evaluation
from spa_ray.settings.changes import kind

COLOURS = ("#2563eb", "#ea580c", "#16a34a", "#9333ea", "#db2777", "#0891b2", "#a16207", "#475569")
_FILLED_IN = ("seed", "start.run", "learner.compile", "learner.threads", "learner.reward_scale")
"""These differ between the seeds of one setting without the user having chosen so."""


@dataclass(frozen=True)
class Record:
    name: str
    env: str
    dataset: str
    settings: dict[str, Any]
    """By dotted name."""
    figures: dict[str, Any]
    """Those of summary.json, as far as the run has got."""
    is_finished: bool
    evaluations: list[Evaluation]
    metrics: list[dict[str, Any]]

    @property
    def steps(self) -> np.ndarray:
        return np.array([evaluation.env_steps for evaluation in self.evaluations])

    @property
    def returns(self) -> np.ndarray:
        return np.array([evaluation.mean_return for evaluation in self.evaluations])

    @property
    def costs(self) -> np.ndarray:
        return cost_at(self.steps, self.metrics)

    @property
    def dip(self) -> float | None:
        offline, worst = self.figures["offline_return"], self.figures["worst_return"]
        return None if offline is None or worst is None else max(offline - worst, 0)


def cost_at(steps: Any, metrics: list[dict[str, Any]]) -> np.ndarray:
    """Price a policy at the rows that it was trained on, not at those that were collected meanwhile."""
    collected, costs = ([0, *(entry[name] for entry in metrics)] for name in ("env_steps", "cost_spent"))
    return np.where(np.equal(steps, 0), 0, np.interp(steps, collected, costs))


@dataclass(frozen=True)
class Group:
    """Runs that differ only in their seeds."""

    point: dict[str, Any]
    """The settings that set it apart from the other groups."""
    colour: str
    runs: list[Record]

    @property
    def label(self) -> str:
        texts = (f"{name} = {v if isinstance(v, str) else json.dumps(v)}" for name, v in self.point.items())
        return ", ".join(texts) or self.runs[0].env

    def values(self, name: str) -> list[float]:
        found = (run.dip if name == "dip" else run.figures.get(name) for run in self.runs)
        return [value for value in found if value is not None]

    def mean(self, name: str) -> float | None:
        return fmean(values) if (values := self.values(name)) else None


def group(records: list[Record]) -> list[Group]:
    def terms(record: Record) -> dict[str, Any]:
        chosen = {
            name: v for name, v in record.settings.items() if kind(name) != "operational" and name not in _FILLED_IN
        }
        return chosen | {"dataset": record.dataset}

    all_terms = [terms(record) for record in records]
    varied = [name for name, first in all_terms[0].items() if any(own[name] != first for own in all_terms)]
    members: dict[str, list[Record]] = {}
    for record, own in zip(records, all_terms, strict=True):
        members.setdefault(json.dumps({name: own[name] for name in varied}), []).append(record)
    return [Group(json.loads(key), COLOURS[i % len(COLOURS)], runs) for i, (key, runs) in enumerate(members.items())]
