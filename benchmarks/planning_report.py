"""The tables and the picture of docs/planning.md, from the stored runs."""

import math
from statistics import fmean, median

import numpy as np
from matplotlib.figure import Figure

from benchmarks.campaigns import Job, load
from benchmarks.planning import (
    EXTRAS,
    MAZES,
    RESULTS,
    SHOWN_COST,
    STRATEGIES,
    Result,
    chosen,
    cost_to_succeed,
    finals,
    jobs,
    return_at,
)
from benchmarks.timing import ROOT, print_table

COLOURS = dict(zip(STRATEGIES, ("#94a3b8", "#f59e0b", "#15803d", "#7e22ce", "#1d4ed8"), strict=True))
TASKS = (*MAZES, "hopper")


def stored(jobs: list[Job]) -> list[Result]:
    results = load(RESULTS)
    return [results[job.key] for job in jobs]


def costs(runs: list[Result]) -> str:
    """The median cost to succeed, then each seed's."""
    each = [cost_to_succeed(run) for run in runs]
    texts = (
        f"{cost:.0f}" if cost < math.inf else f">{run['cost'][-1]:.0f}" for cost, run in zip(each, runs, strict=True)
    )
    middle = f"**{median(each):.0f}**" if median(each) < math.inf else "never"
    return f"{middle} ({', '.join(texts)})"


def returns(runs: list[Result], most: float) -> str:
    return " → ".join(f"{fmean(return_at(run, most * share) for run in runs):,.0f}" for share in (0.5, 1))


def is_done(study: str) -> bool:
    needs_tuning = study in (*MAZES, "extras")
    return (not needs_tuning or is_done("tuning")) and {job.key for job in jobs(study)} <= load(RESULTS).keys()


def report() -> None:
    """Show the studies that are whole."""
    names = [f"`{strategy}`" for strategy in STRATEGIES]
    if is_done("tuning"):
        print_table(["", *names], [["Rollout and travel", *(str(chosen("large", each)) for each in STRATEGIES)]])
    runs = {name: [stored(finals(name, strategy)) for strategy in STRATEGIES] for name in TASKS if is_done(name)}
    print_table(["Cost to succeed", *names], ([name, *map(costs, runs[name])] for name in runs if name == "large"))
    rows = ([name, *(returns(each, SHOWN_COST[name]) for each in runs[name])] for name in runs)
    print_table(["Return", *names], rows)
    if is_done("extras"):
        extras = [(name, extra, stored(finals(name, "joint", extra))) for name, extra in EXTRAS]
        rows = (
            [name, str(extra), costs(each) if name in MAZES else "", returns(each, SHOWN_COST[name])]
            for name, extra, each in extras
        )
        print_table(["Task", "`joint` with", "Cost to succeed", "Return"], rows)
    if is_done("ant"):
        rows = (
            [run["settings"]["collect.strategy"], f"{run['spent']:,.0f}", str(run["success"])]
            for run in stored(jobs("ant"))
        )
        print_table(["AntMaze", "Cost", "Success"], rows)
    if len(runs) == len(TASKS):
        draw(runs).savefig(ROOT / "docs/planning.png", dpi=90)


def draw(runs: dict[str, list[list[Result]]]) -> Figure:
    figure = Figure(figsize=(12, 6.4), layout="constrained")
    panels = figure.subplots(2, 3).T.ravel()
    for name, panel in zip(TASKS, panels, strict=False):
        grid = np.linspace(0, SHOWN_COST[name], 100)
        for strategy, seeds in zip(STRATEGIES, runs[name], strict=True):
            curves = np.array([np.interp(grid, run["cost"], run["return"]) for run in seeds])
            panel.plot(grid, curves.mean(axis=0), color=COLOURS[strategy], label=strategy, linewidth=2)
            panel.fill_between(
                grid, curves.min(axis=0), curves.max(axis=0), color=COLOURS[strategy], alpha=0.08, linewidth=0
            )
        title = "Hopper" if name == "hopper" else f"PointMaze {name}".replace("-sensitive", ", with sensitive regions")
        panel.set(title=title, xlabel="cost", ylabel="return")
        panel.spines[["top", "right"]].set_visible(False)
    panels[-1].legend(
        *panels[0].get_legend_handles_labels(), loc="center", frameon=False, title="Mean and range over seeds"
    )
    panels[-1].set_axis_off()
    return figure
