"""Write the tables and the picture of docs/results.md from the stored runs: python -m benchmarks.learning_report"""

import math
import re
from collections import Counter
from collections.abc import Iterator
from itertools import product
from statistics import fmean, median
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

from benchmarks import monte_carlo
from benchmarks.campaigns import load
from benchmarks.recipes import DEFAULT, FULL, MAZES, MEDIUM, PAPER, RANDOM, RESULTS, SEEDS, SHORT, STUDIES, jobs
from benchmarks.timing import ROOT, table_lines
from spa_ray.reports.statistics import interval
from spa_ray.settings import Settings

PAGE = ROOT / "docs/results.md"
LOCOMOTION = MEDIUM + RANDOM
TITLES = ("Hopper medium", "Walker2d medium", "HalfCheetah medium", "HalfCheetah random", "Walker2d random")
NAMES = dict(zip(LOCOMOTION + MAZES, (*TITLES, "Sparse", "Dense"), strict=True))
PUBLISHED = dict(zip(LOCOMOTION, (110.9, 116.1, 91.7, 83.3, 0.2), strict=True))
"""SPA's scores on D4RL after 300,000 steps, from Table 1 of its paper."""
MACHINE = {"Processor": "processor", "Learner": "device", "Precision": "precision", "torch": "torch"}
NOT_RUN = "not run"

Result = dict[str, Any]
Recipe = dict[str, Any]


class Shelf(NamedTuple):
    """The stored runs of one length."""

    results: dict[str, Result]
    length: dict[str, int] = SHORT
    seeds: int = SEEDS

    def runs(self, dataset: str, recipe: Recipe) -> list[Result]:
        keys = (job.key for job in jobs(dataset, recipe, self.length, self.seeds))
        return [self.results[key] for key in keys if key in self.results]


def score(runs: list[Result]) -> str:
    """The mean, with its 95% interval."""
    if not (scores := [run["last_score"] for run in runs]):
        return NOT_RUN
    bounds = interval(scores)
    return f"{fmean(scores):.1f} ± {(bounds[1] - bounds[0]) / 2:.1f}" if bounds else f"{scores[0]:.1f}"


def dip(runs: list[Result]) -> str:
    """The median, with the range."""
    dips = [max(run["offline_score"] - run["worst_score"], 0) for run in runs]
    return f"{median(dips):.0f}" + (f" ({min(dips):.0f}–{max(dips):.0f})" if len(dips) > 1 else "")


def curves(runs: list[Result]) -> tuple[np.ndarray, np.ndarray]:
    """Return common steps, and each run's scores there. Rounds end with an episode, so each run has its own steps."""
    steps = np.arange(0, min(run["steps"][-1] for run in runs) + 1, Settings().evaluation.every)
    return steps, np.array([np.interp(steps, run["steps"], run["score"]) for run in runs])


def steps_to_reach(runs: list[Result], rivals: list[Result]) -> float:
    """Return the first steps at which the runs' mean score is as high as the rivals' last."""
    steps, scores = curves(runs)
    return min(steps[scores.mean(axis=0) >= fmean(run["last_score"] for run in rivals)], default=math.inf)


def machine(run: Result) -> tuple[str, ...]:
    return tuple(run[fact] for fact in MACHINE.values())


def seconds(run: Result) -> float:
    return run["pretraining_seconds"] + run["seconds"]


def slowdown(runs: list[Result], rivals: list[Result]) -> float:
    """Return the median ratio of wall times, over the pairs that share a seed and a machine."""
    ratios = [
        seconds(run) / seconds(rival)
        for run, rival in product(runs, rivals)
        if (run["seed"], machine(run)) == (rival["seed"], machine(rival))
    ]
    return median(ratios) if ratios else math.nan


def comparison(shelf: Shelf, datasets: list[str], recipes: dict[str, Recipe]) -> str:
    def cells(runs: list[Result]) -> list[str]:
        if not runs:
            return ["", NOT_RUN, "", "", ""]
        shares = (fmean(run[f"constrained_{kind}"] for run in runs) for kind in ("offline", "online"))
        return [
            f"{fmean(run['offline_score'] for run in runs):.1f}",
            score(runs),
            ", ".join(f"{run['last_score']:.0f}" for run in runs),
            dip(runs),
            ", ".join(f"{share:.0%}" for share in shares),
        ]

    rows = (
        [NAMES.get(dataset, dataset), name, *cells(shelf.runs(dataset, recipe))]
        for dataset in datasets
        for name, recipe in recipes.items()
    )
    return "".join(table_lines(["Log", "Recipe", "Offline", "Score", "By seed", "Dip", "Constrained"], rows))


def head_start(shelf: Shelf) -> str:
    def cells(values: list[float], style: str) -> Iterator[str]:
        for value in [*values, np.median(values)]:
            yield NOT_RUN if math.isnan(value) else "never" if math.isinf(value) else format(value, style)

    pairs = [(shelf.runs(dataset, DEFAULT), shelf.runs(dataset, PAPER)) for dataset in LOCOMOTION]
    rows = [
        ["Steps", *cells([steps_to_reach(*pair) if all(pair) else math.nan for pair in pairs], ",.0f")],
        ["Wall time", *cells([slowdown(*pair) for pair in pairs], ".2f")],
        ["Published score", *map(str, PUBLISHED.values()), ""],
    ]
    return "".join(table_lines(["", *TITLES, "Median"], rows))


def masks(shelf: Shelf) -> str:
    def rows() -> Iterator[list[str]]:
        for dataset in MEDIUM:
            if runs := shelf.runs(dataset, PAPER):
                for name in monte_carlo.CORRECTIONS:
                    pooled = monte_carlo.Counts(*np.sum([run["masks"][name] for run in runs], axis=0))
                    yield [NAMES[dataset], name, *pooled.row()]

    return "".join(table_lines(["Log", "Mask", *monte_carlo.COLUMNS], rows()))


def long_runs(shelf: Shelf) -> str:
    rows = [
        [str(run["seed"]), f"{run['offline_score']:.1f}", score([run]), f"{seconds(run) / 60:.0f}", *machine(run)]
        for run in shelf._replace(length=FULL).runs(MEDIUM[0], PAPER)
    ]
    return "".join(table_lines(["Seed", "Offline", "Score", "Minutes", *MACHINE], rows))


def machines(shelf: Shelf) -> str:
    rows = ([*each, str(count)] for each, count in Counter(map(machine, shelf.results.values())).most_common())
    return "".join(table_lines([*MACHINE, "Runs"], rows))


def tables(shelf: Shelf) -> dict[str, str]:
    return {name: comparison(shelf, *study) for name, study in STUDIES.items()} | {
        "steps": head_start(shelf),
        "masks": masks(shelf),
        "full": long_runs(shelf),
        "machines": machines(shelf),
    }


def filled(page: str, shelf: Shelf) -> str:
    """Replace the table that follows each `<!-- table: NAME -->` line."""
    fresh = tables(shelf)
    return re.sub(r"(<!-- table: (\w+) -->\n\n)(\|.*\n)+", lambda found: found[1] + fresh[found[2]], page)


def draw(shelf: Shelf) -> Figure:
    figure = Figure(figsize=(12, 6.4), layout="constrained")
    *panels, corner = figure.subplots(2, 3).ravel()
    handles = {}
    for dataset, panel in zip(LOCOMOTION, panels, strict=True):
        for label, recipe, colour in (("the paper's recipe", PAPER, "#f59e0b"), ("the default", DEFAULT, "#1d4ed8")):
            if runs := shelf.runs(dataset, recipe):
                steps, scores = curves(runs)
                (handles[label],) = panel.plot(steps, scores.mean(axis=0), color=colour, linewidth=2)
                panel.fill_between(steps, scores.min(axis=0), scores.max(axis=0), color=colour, alpha=0.15, linewidth=0)
        panel.set(title=NAMES[dataset], xlabel="new steps", ylabel="score")
        panel.set(xlim=(0, shelf.length["finetune.env_steps"]), ylim=(0, 120))
        if not panel.lines:
            panel.text(0.5, 0.5, NOT_RUN, color="#64748b", ha="center", transform=panel.transAxes)
        panel.spines[["top", "right"]].set_visible(False)
    corner.legend(handles.values(), handles, loc="center", frameon=False, title="Mean and range over seeds")
    corner.set_axis_off()
    return figure


if __name__ == "__main__":
    stored = Shelf(load(RESULTS))
    PAGE.write_text(filled(PAGE.read_text(encoding="utf-8"), stored), encoding="utf-8")
    draw(stored).savefig(PAGE.with_suffix(".png"), dpi=90)
