"""Train the default recipe and the paper's: python -m benchmarks.learning STUDY... [--processes N]

Each run is added to benchmarks/results/learning.jsonl as it ends, and those that it holds are not made again.
"""

import argparse
from pathlib import Path
from typing import Any

import torch

from benchmarks.campaigns import Job, carry_out, load
from benchmarks.learning_report import Shelf, comparison
from benchmarks.logs import LOGS, log
from benchmarks.monte_carlo import check_masks
from benchmarks.recipes import FULL, MEDIUM, PAPER, RESULTS, SEEDS, SHORT, STUDIES, jobs
from spa_ray.runs.folder import Run

KEPT = ("eta", "divergences", "constrained_offline", "constrained_online")
"""Of a run's summary, beside its scores."""


def task(dataset: str) -> dict[str, Any]:
    return {"dataset": log(dataset) if dataset in LOGS else dataset, "resources.workers": 0}


def examine(job: Job, run: Run) -> dict[str, Any]:
    summary = run.summary
    unit = "score" if "last_score" in summary else "return"  # An env may have no reference returns.
    facts = {f"{name}_score": summary[f"{name}_{unit}"] for name in ("offline", "last", "worst")}
    facts |= {name: summary[name] for name in KEPT} | {
        "pretraining_seconds": round(sum(each["seconds_updates"] for each in Run.open(run.settings.start.run).metrics)),
        "processor": torch.cpu.get_capabilities()["cpu_name"],
        "precision": run.settings.learner.precision,
        "torch": run.record["versions"]["torch"],
    }
    if job.task in MEDIUM and job.settings == PAPER | SHORT:
        facts["masks"] = check_masks(run)
    return facts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="+", choices=STUDIES)
    parser.add_argument("--datasets", nargs="+", metavar="ID", help="Minari ids or files, in place of the studies' own")
    parser.add_argument("--recipes", nargs="+", metavar="NAME", help="only these of the studies' recipes")
    parser.add_argument("--full", action="store_true", help="the paper's length: 1M updates and 300k steps")
    parser.add_argument("--seeds", type=int, default=SEEDS)
    parser.add_argument("--processes", type=int, default=1)
    parser.add_argument("--results", type=Path, default=RESULTS)
    options = parser.parse_args()
    length = FULL if options.full else SHORT
    studies = [(options.datasets or STUDIES[name][0], STUDIES[name][1]) for name in options.studies]
    known = [name for _, recipes in studies for name in recipes]
    if unknown := [name for name in options.recipes or [] if name not in known]:
        parser.error(f"These studies have the recipes {known}, and not {unknown}.")
    wanted = [
        job
        for datasets, recipes in studies
        for name, recipe in recipes.items()  # Before the datasets, so that few jobs wait for one pre-training.
        if name in (options.recipes or known)
        for dataset in datasets
        for job in jobs(dataset, recipe, length, options.seeds)
    ]
    carry_out(wanted, task, options.results, options.processes, examine)
    for datasets, recipes in studies:
        print(comparison(Shelf(load(options.results), length, options.seeds), datasets, recipes))


if __name__ == "__main__":
    main()
