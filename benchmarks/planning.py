"""Return against cost for each strategy: python -m benchmarks.planning STUDY... [--processes N]

Runs are added to benchmarks/results/planning.jsonl, and those that it holds are not made again.
"""

import argparse
import math
from collections.abc import Iterator
from statistics import fmean, median
from typing import Any

from benchmarks.campaigns import Job, carry_out, load
from benchmarks.tasks import STEP_COST, task
from benchmarks.timing import ROOT

RESULTS = ROOT / "benchmarks/results/planning.jsonl"
SUCCESS = 0.8
STRATEGIES = ("reset", "random", "greedy", "knapsack", "joint")
TUNING_SEEDS = (10, 11)

Result = dict[str, Any]


def variant(name: str, strategy: str, rollout: int, travel: float | None, steps: int | None = None) -> dict[str, Any]:
    """`travel` is what the budget allows for each rollout's journey. None means no budget."""
    steps = steps or task(name)["finetune.env_steps"]
    budget = None if travel is None else round(steps * (STEP_COST + travel / rollout))
    return {
        "collect.strategy": strategy,
        "collect.rollout_steps": rollout,
        "collect.budget": budget,
        "finetune.env_steps": steps,
    }


def maze_grid(strategy: str) -> list[tuple[int, float | None]]:
    """The control `random` is tried both with the planners' budget and without."""
    return [(rollout, travel) for travel in ((None, 2) if strategy == "random" else (2,)) for rollout in (100, 200, 400)]


def tuning_jobs(strategy: str, point: tuple[int, float | None]) -> list[Job]:
    return [Job("large", variant("large", strategy, *point), seed, SUCCESS) for seed in TUNING_SEEDS]


def tuning() -> Iterator[Job]:
    for strategy in reversed(STRATEGIES[1:]):
        for point in maze_grid(strategy):
            yield from tuning_jobs(strategy, point)
