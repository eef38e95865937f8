"""The charts that compare groups of runs. They hold no text of the user's: the page names the groups by colour."""

import json
import math
from collections.abc import Callable

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, PercentFormatter

from spa_ray.reports.records import Group, Record
from spa_ray.reports.statistics import bootstrap_interval, interquartile_mean

Curve = tuple[np.ndarray, np.ndarray]
POINTS = 200


def curves(groups: list[Group], along: str) -> Figure:
    """Return against `steps` or `costs`."""
    figure, panel = _panel("steps collected" if along == "steps" else "cost spent", "return")
    for group in groups:
        _band(panel, group, lambda run: (getattr(run, along), run.returns))
    panel.xaxis.set_major_formatter(EngFormatter(sep=""))
    return figure


def constrained_shares(groups: list[Group]) -> Figure:
    figure, panel = _panel("steps collected", "rows constrained")

    def shares(run: Record, rows: str) -> Curve:
        known = [(m["env_steps"], m[f"constrained_{rows}"]) for m in run.metrics if m["phase"] == "finetune"]
        table = np.array([entry for entry in known if entry[1] is not None]).reshape(-1, 2)
        return table[:, 0], table[:, 1]

    for group in groups:
        _band(panel, group, lambda run: shares(run, "offline"))
        _band(panel, group, lambda run: shares(run, "online"), style="--")
    panel.set_ylim(-0.02, 1.02)
    panel.xaxis.set_major_formatter(EngFormatter(sep=""))
    panel.yaxis.set_major_formatter(PercentFormatter(1))
    return figure


def before_and_after(groups: list[Group]) -> Figure:
    """For each seed, an arrow from the offline return to the last, and a cross at the worst."""
    figure, panel = _panel("return", "")
    for row, group in enumerate(groups):
        for place, run in zip(np.linspace(-0.4, 0.4, len(group.runs) + 2)[1:], group.runs, strict=False):
            before, after, worst = (run.figures[f"{name}_return"] for name in ("offline", "last", "worst"))
            if before is not None:
                panel.plot([before, after], [row + place] * 2, color=group.colour, linewidth=1.5)
                panel.plot(before, row + place, "o", color=group.colour, markerfacecolor="white")
                panel.plot(after, row + place, ">" if after >= before else "<", color=group.colour)
                panel.plot([worst] * bool(run.dip), [row + place] * bool(run.dip), "x", color=group.colour)
    _rows(panel, len(groups))
    return figure


def typical_returns(groups: list[Group]) -> Figure:
    figure, panel = _panel("last return", "")
    for row, group in enumerate(groups):
        if values := group.values("last_return"):
            panel.plot(
                bootstrap_interval(values) or values * 2,
                [row] * 2,
                color=group.colour,
                linewidth=12,
                alpha=0.3,
                solid_capstyle="butt",
            )
            panel.plot(values, [row] * len(values), ".", color=group.colour)
            panel.plot(
                interquartile_mean(np.array(values)), row, "|", color=group.colour, markersize=24, markeredgewidth=2.5
            )
    _rows(panel, len(groups))
    return figure


def eta_against_return(groups: list[Group]) -> Figure:
    """Join the groups that differ in nothing but η."""
    figure, panel = _panel("η", "last return")
    etas = sorted({group.point["finetune.eta"] for group in groups}, key=lambda eta: math.inf if eta == "auto" else eta)
    lines: dict[str, list[tuple[int, float | None]]] = {}
    for group in groups:
        place, values = etas.index(group.point["finetune.eta"]), group.values("last_return")
        lines.setdefault(json.dumps(group.point | {"finetune.eta": 0}), []).append((place, group.mean("last_return")))
        panel.plot([place] * len(values), values, "o", color=group.colour, alpha=0.7)
    for line in lines.values():
        panel.plot(*np.array(sorted(line), dtype=float).T, color="#94a3b8", zorder=1)
    panel.set_xticks(range(len(etas)), [eta if eta == "auto" else f"{eta:g}" for eta in etas])
    return figure


def _panel(x: str, y: str) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(5.6, 3.5), layout="constrained")
    panel = figure.subplots()
    panel.set(xlabel=x, ylabel=y)
    panel.spines[["top", "right"]].set_visible(False)
    panel.grid(color="#e2e8f0", linewidth=0.7)
    panel.set_axisbelow(True)
    return figure, panel


def _rows(panel: Axes, count: int) -> None:
    panel.set(yticks=[], ylim=(count - 0.4, -0.6))
    panel.spines["left"].set_visible(False)


def _band(panel: Axes, group: Group, curve: Callable[[Record], Curve], style: str = "-") -> None:
    """Draw the mean and the range over seeds, as far as all of them have got, and thin lines beyond."""
    if not (seeds := [(x, y) for x, y in map(curve, group.runs) if len(x)]):
        return
    end = min(x[-1] for x, _ in seeds)
    grid = np.unique(np.concatenate([x[x <= end] for x, _ in seeds]))
    grid = grid if len(grid) <= POINTS else np.linspace(grid[0], end, POINTS)
    values = np.array([np.interp(grid, x, y) for x, y in seeds])
    panel.plot(grid, values.mean(axis=0), style, color=group.colour, linewidth=2, marker="o" * (len(grid) == 1))
    panel.fill_between(grid, values.min(axis=0), values.max(axis=0), color=group.colour, alpha=0.15, linewidth=0)
    for x, y in seeds:
        rest = np.append(end, x[x > end])
        panel.plot(rest, np.interp(rest, x, y), style, color=group.colour, linewidth=0.7, alpha=0.6)
