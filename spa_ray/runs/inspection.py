"""`spa-ray inspect`: what a dataset holds, and whether it fits its env."""

import csv
import os
from pathlib import Path
from typing import Any

import numpy as np

from spa_ray.data.origin import Origin
from spa_ray.data.scaling import extremes
from spa_ray.errors import UserError
from spa_ray.runs.arguments import gather
from spa_ray.settings import make_settings
from spa_ray.task.findings import Findings
from spa_ray.task.ground import layout_of_log
from spa_ray.task.preparing import references_for

File = str | os.PathLike[str]


def inspect(
    dataset: Any = None, *, config: File | None = None, dropped: File | None = None, **settings: Any
) -> Findings:
    """Print a description of the dataset, and run the checks of `train`. A refusal is raised after the description.

    `dropped` names a CSV file in which to list every row that was dropped.
    """
    given, data, spec = gather(config, settings if dataset is None else settings | {"dataset": dataset})
    wanted = make_settings(given, {"finetune.env_steps": 0})
    findings = Findings.load(wanted, data)
    try:
        findings.check(wanted, spec)
    finally:
        for label, lines in describe(findings).items():
            print(f"{label:<12}", f"\n{'':<13}".join(lines))
        if dropped:
            _list_dropped(findings.data.origin, Path(dropped).expanduser())
    return findings


def describe(findings: Findings) -> dict[str, list[str]]:
    data, site, origin = findings.data, findings.site, findings.data.origin
    ends = data.ends
    lengths, returns = np.diff(ends, prepend=-1), np.add.reduceat(data.rewards, data.starts, dtype=np.float64)
    terminal = int(data.terminals[ends].sum())
    references = site and references_for(data, site.blueprint.spec)
    score = f"; score {references.score(returns.mean()):.1f}, by {references.source}" if references else ""
    layout = site.layout if site else layout_of_log(data)
    names = origin.observation_names or layout.names
    parts = ", ".join(origin.observation_names) or str(layout) * layout.is_dict
    constant = [name for name, low, high in zip(names, *extremes(data.observations), strict=True) if low == high]
    return {
        "Data": [f"{origin.name}: {len(data):,} rows"],
        "Episodes": [f"{len(ends):,}, of {lengths.min():,} to {lengths.max():,} rows (mean {lengths.mean():,.1f})"],
        "Ends": [f"{terminal:,} terminal, {len(ends) - terminal:,} cut by a time limit or a gap"],
        "Returns": [f"mean {returns.mean():,.5g}, from {returns.min():,.5g} to {returns.max():,.5g}{score}"],
        "Observations": [f"{layout.size} columns" + f": {parts}" * bool(parts)],
        "Constant": [", ".join(constant) or "no column"],
        "Actions": _actions(findings),
        "Dropped": [
            f"{len(numbers):,} rows, since {reason}: {origin.sample_places(numbers, most=10)}"
            for reason, numbers in origin.dropped
        ]
        or ["no row"],
        "Env": [_env(findings)],
    }


def _actions(findings: Findings) -> list[str]:
    actions, bounds = findings.data.actions, findings.action_bounds
    names = findings.data.origin.action_names or [f"action[{i}]" for i in range(actions.shape[1])]
    lines = [f"{name}: {low:.4g} to {high:.4g}" for name, low, high in zip(names, *extremes(actions), strict=True)]
    if bounds is None:
        return lines
    limits = zip(lines, *bounds.reshape(2, -1), strict=True)
    return [f"{line}, with bounds {low:.4g} and {high:.4g}" for line, low, high in limits]


def _env(findings: Findings) -> str:
    if findings.site is None:
        return "none was checked"
    return f"{findings.site.blueprint.spec.id}: {findings.replay or 'no row could be replayed'}"


def _list_dropped(origin: Origin, path: Path) -> None:
    try:
        with path.open("x", encoding="utf-8", newline="") as file:
            rows = ((origin.place(number), reason) for reason, numbers in origin.dropped for number in numbers)
            csv.writer(file).writerows([("place", "reason"), *rows])
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror}. Choose another file for --dropped.") from error
