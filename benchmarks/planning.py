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
STUDIES = ("maze-tuning", *MAZES, "extras", "hopper-tuning", "hopper", "ant")
SHOWN_COST = {"hopper": 250, "ant": 0} | {name: 160 if "medium" in name else 300 for name in MAZES}
"""The cost up to which curves are compared."""
EXTRAS = {
    "uncertain actions": {"collect.explore_rate": 1},
    "early stops": {"collect.known_steps": 10},
}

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


def grid(name: str, strategy: str) -> list[Point]:
    """The control `random` is tried both with the planners' budget and without. Under `reset` episodes run whole."""
    if strategy == "reset":
        return [(100, None)]
    if name == "hopper":
        return [(rollout, None if strategy == "random" else 4) for rollout in (100, 400)]
    if strategy == "random":
        return [(100, None), (200, None), (400, None), (100, 2)]
    return [(rollout, 2) for rollout in (100, 200, 400)]


def trials(name: str, strategy: str, point: Point) -> list[Job]:
    if name == "hopper":
        return [Job(name, variant(name, strategy, point), 10, None, SHOWN_COST[name])]
    return [Job(name, variant(name, strategy, point), seed, SUCCESS) for seed in (10, 11)]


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
    """Return the point of the grid that did best on the tuning seeds. All mazes take the large one's."""
    name, results = "hopper" if name == "hopper" else "large", load(RESULTS)

    def loss(point: Point) -> float:
        runs = [results[job.key] for job in trials(name, strategy, point)]
        if name == "hopper":
            return -fmean(return_at(run, SHOWN_COST[name] * i / 10) for run in runs for i in range(1, 11))
        return fmean(cost_needed(run) for run in runs)

    points = grid(name, strategy)
    return min(points, key=loss) if len(points) > 1 else points[0]


def finals(name: str, strategy: str, extra: dict[str, Any] | None = None) -> list[Job]:
    """The large maze gets more steps, so that the controls can succeed, and more seeds for `joint` and `random`."""
    point = (200, None if strategy in ("reset", "random") else 8) if name == "ant" else chosen(name, strategy)
    settings = variant(name, strategy, point, longer=2 if name == "large" else 1) | (extra or {})
    seeds = 1 if name == "ant" else 5 if name == "large" and strategy in ("joint", "random") and not extra else 3
    return [Job(name, settings, seed, SUCCESS if name == "large" else None, SHOWN_COST[name]) for seed in range(seeds)]


def jobs(study: str) -> list[Job]:
    match study:
        case "maze-tuning" | "hopper-tuning":
            name = "hopper" if study == "hopper-tuning" else "large"
            return [job for s in STRATEGIES[1:] for point in grid(name, s) for job in trials(name, s, point)]
        case "extras":
            return [job for extra in EXTRAS.values() for job in finals("large", "joint", extra)]
        case "ant":
            return [job for strategy in ("random", "joint") for job in finals("ant", strategy)]
    return [job for strategy in STRATEGIES for job in finals(study, strategy)]


if __name__ == "__main__":
    from benchmarks.planning_report import report

    parser = argparse.ArgumentParser()
    parser.add_argument("studies", nargs="*", choices=STUDIES, help="each needs its tuning, now or earlier")
    parser.add_argument("--processes", type=int, default=1)
    options = parser.parse_args()
    for is_tuning in (True, False):
        studies = [study for study in options.studies if study.endswith("tuning") == is_tuning]
        carry_out([job for study in studies for job in jobs(study)], task, RESULTS, options.processes)
    report()
