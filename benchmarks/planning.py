"""Return against cost for each strategy: python -m benchmarks.planning [STUDY ...] [--processes N]

Runs are added to benchmarks/results/planning.jsonl, and those that it holds are not made again, so remove it after a
change to tasks.py. It ends by printing the tables of the studies that are whole.
"""

import argparse
import math
from statistics import fmean
from typing import Any

from benchmarks.campaigns import Job, carry_out, load
from benchmarks.tasks import STEP_COST, task
from benchmarks.timing import ROOT

RESULTS = ROOT / "benchmarks/results/planning.jsonl"
SUCCESS = 0.8
STRATEGIES = ("reset", "random", "greedy", "knapsack", "joint")
MAZES = ("medium", "medium-sensitive", "large", "large-sensitive")
STUDIES = ("tuning", *MAZES, "extras", "hopper", "ant")
SHOWN_COST = {"hopper": 700, "ant": 0} | {name: 160 if "medium" in name else 300 for name in MAZES}
"""The cost up to which curves are compared."""
UNTUNED = {"hopper": (400, 16), "ant": (200, 8)}
EXTRAS = [
    ("large", {"collect.explore_rate": 1}),
    ("large", {"collect.known_steps": 10}),
    ("hopper", {"collect.explore_rate": 1}),
]
"""Additions to `joint`."""

Point = tuple[int, float | None]
"""A rollout's steps, and what the budget allows for each one's journey. None means no budget."""
Result = dict[str, Any]


def variant(name: str, strategy: str, point: Point, longer: int = 1) -> dict[str, Any]:
    steps, (rollout, travel) = longer * task(name)["finetune.env_steps"], point
    return {
        "collect.strategy": strategy,
        "collect.rollout_steps": rollout,
        "collect.budget": None if travel is None else round(steps * (STEP_COST + travel / rollout)),
        "finetune.env_steps": steps,
    }


def grid(strategy: str) -> list[Point]:
    """The control `random` is tried both with the planners' budget and without. Under `reset` episodes run whole."""
    if strategy == "reset":
        return [(100, None)]
    if strategy == "random":
        return [(100, None), (200, None), (400, None), (100, 2)]
    return [(rollout, 2) for rollout in (100, 200, 400)]


def trials(strategy: str, point: Point) -> list[Job]:
    return [Job("large", variant("large", strategy, point), seed, SUCCESS) for seed in (10, 11)]


def cost_to_succeed(result: Result) -> float:
    return next(
        (cost for cost, each in zip(result["cost"], result["success"], strict=True) if each >= SUCCESS), math.inf
    )


def cost_needed(result: Result) -> float:
    """For tuning, a run that fails is taken to need more, in proportion to the success that it lacks."""
    best = max(result["success"])
    return cost_to_succeed(result) if best >= SUCCESS else result["spent"] * SUCCESS / max(best, 0.1)


def return_at(result: Result, cost: float) -> float:
    """Of the last evaluation within that cost."""
    return [each for spent, each in zip(result["cost"], result["return"], strict=True) if spent <= cost][-1]


def chosen(name: str, strategy: str) -> Point:
    """All PointMazes take the point of the grid that did best in the large one, on the tuning seeds."""
    if name in UNTUNED:
        rollout, travel = UNTUNED[name]
        return rollout, None if strategy in ("reset", "random") else travel
    points, results = grid(strategy), load(RESULTS)
    if len(points) == 1:
        return points[0]
    return min(points, key=lambda point: fmean(cost_needed(results[job.key]) for job in trials(strategy, point)))


def finals(name: str, strategy: str, extra: dict[str, Any] | None = None) -> list[Job]:
    """The large maze gets more steps, so that the controls can succeed, and more seeds for `joint` and `random`."""
    point = chosen(name, strategy)
    settings = variant(name, strategy, point, longer=2 if name == "large" else 1) | (extra or {})
    seeds = 1 if name == "ant" else 5 if name == "large" and strategy in ("joint", "random") and not extra else 3
    return [Job(name, settings, seed, SUCCESS if name == "large" else None, SHOWN_COST[name]) for seed in range(seeds)]


def jobs(study: str) -> list[Job]:
    match study:
        case "tuning":
            return [job for strategy in STRATEGIES[1:] for point in grid(strategy) for job in trials(strategy, point)]
        case "extras":
            return [job for name, extra in EXTRAS for job in finals(name, "joint", extra)]
        case "ant":
            return [job for strategy in ("random", "joint") for job in finals("ant", strategy)]
    return [job for strategy in STRATEGIES for job in finals(study, strategy)]


if __name__ == "__main__":
    from benchmarks.planning_report import report

    parser = argparse.ArgumentParser()
    parser.add_argument("studies", nargs="*", choices=STUDIES, help="the mazes need the tuning, now or earlier")
    parser.add_argument("--processes", type=int, default=1)
    options = parser.parse_args()
    for is_tuning in (True, False):
        studies = [study for study in options.studies if (study == "tuning") == is_tuning]
        carry_out([job for study in studies for job in jobs(study)], task, RESULTS, options.processes)
    report()
