"""Scores of the default recipe and of the paper's: python -m benchmarks.learning [STUDY ...] [--processes N]

Runs are added to benchmarks/results/learning.jsonl, and those that it holds are not made again. It ends by printing
the tables of docs/results.md, with the runs that there are.
"""

import argparse
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import fmean, median
from typing import Any

from benchmarks.campaigns import Job, carry_out, load
from benchmarks.logs import LOGS, log
from benchmarks.timing import ROOT, print_table
from spa_ray.reports.statistics import interval
from spa_ray.settings import read_settings_file

MEDIUM = [f"local/{name}-medium-v0" for name in ("hopper", "walker2d", "halfcheetah")]
RANDOM = [f"local/{name}-random-v0" for name in ("halfcheetah", "walker2d")]
MAZES = ["medium-whole", "medium-dense-whole"]

SHORT = {"pretrain.updates": 50_000, "finetune.env_steps": 100_000}
FULL = {"pretrain.updates": 1_000_000, "finetune.env_steps": 300_000}
PAPER = {
    name: value
    for name, value in read_settings_file(ROOT / "configs/paper/hopper-medium.yaml").items()
    if name not in ("dataset", *FULL)
}
METHODS = {"SPA": PAPER, "TD3+BC": PAPER | {"finetune.method": "td3bc"}, "TD3": PAPER | {"finetune.method": "td3"}}
ABLATIONS = {
    "SPA": PAPER,
    "random-SPA": PAPER | {"finetune.mask": "random"},
    "SPA-LTh": PAPER | {"finetune.mask": "offline"},
    "SPA-HTh": PAPER | {"finetune.mask": "best"},
    "SPA-SA": PAPER | {"finetune.correction": "none"},
    "SPA-RC": PAPER | {"finetune.correction": "random"},
}
STUDIES: dict[str, tuple[list[str], dict[str, dict[str, Any]]]] = {
    "methods": (MEDIUM, METHODS),
    "ablations": (MEDIUM[:1], ABLATIONS),
    "eta": (MEDIUM[:1], {f"η = {eta:g}": PAPER | {"finetune.eta": eta} for eta in (0.1, 0.3, 1.0, 3.0)}),
    "mazes": (MAZES, METHODS),
    "default": (MEDIUM + RANDOM, {"The default": {}, "The paper's": PAPER}),
}
"""Each study's datasets, and its recipes by name."""

Result = dict[str, Any]


def task(dataset: str) -> dict[str, Any]:
    return {"dataset": log(dataset) if dataset in LOGS else dataset, "resources.workers": 0}


def cells(
    study: str, datasets: list[str] | None, length: dict[str, int], seeds: int
) -> Iterator[tuple[str, str, list[Job]]]:
    """Yield each dataset and recipe, with its jobs."""
    own, recipes = STUDIES[study]
    for (
        name,
        recipe,
    ) in recipes.items():  # Outermost, so that jobs which run side by side seldom wait for one pre-training.
        for dataset in datasets or own:
            yield dataset, name, [Job(dataset, recipe | length, seed) for seed in range(seeds)]


def last_score(run: Result) -> float:
    return fmean(run["score"][1:][-3:])


def dip(run: Result) -> float:
    return max(run["score"][0] - min(run["score"][1:]), 0)


def row(dataset: str, name: str, runs: list[Result]) -> list[str]:
    scores = [last_score(run) for run in runs]
    bounds = " ({:.0f} to {:.0f})".format(*found) if (found := interval(scores)) else ""
    return [
        dataset,
        name,
        f"{fmean(run['score'][0] for run in runs):.1f}",
        f"{fmean(scores):.1f}{bounds}",
        ", ".join(f"{score:.0f}" for score in scores),
        f"{median(map(dip, runs)):.0f}",
        f"{median(run['seconds'] for run in runs):,.0f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", choices=STUDIES)
    parser.add_argument("--datasets", nargs="+", metavar="ID", help="Minari ids or files, in place of the studies' own")
    parser.add_argument("--full", action="store_true", help="the paper's length: 1M updates and 300k steps")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--processes", type=int, default=1)
    parser.add_argument("--results", type=Path, default=ROOT / "benchmarks/results/learning.jsonl")
    options = parser.parse_args()
    cells_of = partial(cells, datasets=options.datasets, length=FULL if options.full else SHORT, seeds=options.seeds)
    jobs = [job for study in options.studies for *_, own in cells_of(study) for job in own]
    carry_out(jobs, task, options.results, options.processes)

    results = load(options.results)
    for study in options.studies or STUDIES:
        found = [(*names, [results[job.key] for job in own if job.key in results]) for *names, own in cells_of(study)]
        if rows := [row(*cell) for cell in sorted(found, key=lambda cell: cell[0]) if cell[2]]:
            print(f"{study}\n")
            print_table(["Dataset", "Recipe", "Offline", "Last score (95% interval)", "Seeds", "Dip", "Seconds"], rows)


if __name__ == "__main__":
    main()
