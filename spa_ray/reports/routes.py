"""A picture of a plan: the log, the candidates by their prizes, the regions and the routes."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Circle, Rectangle

from spa_ray.envs.mazes import Maze
from spa_ray.task.ground import Ground

COLOURS = ("#1d4ed8", "#15803d", "#7e22ce", "#0e7490", "#4d7c0f", "#334155")
"""For workers. Reds and yellows are for prizes and regions."""
MOST_NUMBERED = 60


def draw_routes(
    ground: Ground,
    logged: np.ndarray,
    candidates: np.ndarray,
    prizes: np.ndarray,
    routes: list[np.ndarray],
    names: list[str],
) -> Figure:
    """Show the first two coordinates of the positions or, if they have one, the prize above it."""
    figure = Figure(figsize=(9, 6.8), layout="constrained")
    panel = figure.subplots()
    if len(names) == 1:
        order = np.argsort(candidates[:, 0])
        routes = [
            np.c_[route, np.r_[0, np.interp(route[1:, 0], candidates[order, 0], prizes[order])]] for route in routes
        ]
        logged, candidates, names = np.c_[logged, np.zeros(len(logged))], np.c_[candidates, prizes], [*names, "prize"]
    panel.plot(*logged.T[:2], ".", markersize=1, alpha=0.15, color="#64748b", zorder=1)
    dots = panel.scatter(
        candidates[:, 0],
        candidates[:, 1],
        c=prizes,
        s=30,
        cmap="YlOrRd",
        edgecolors="#94a3b8",
        linewidths=0.4,
        zorder=2,
    )
    figure.colorbar(dots, label="A candidate's prize", shrink=0.7)
    is_few = sum(map(len, routes)) <= MOST_NUMBERED
    for worker, route in enumerate(routes):
        style: dict[str, Any] = {"color": COLOURS[worker % len(COLOURS)], "zorder": 3}
        label = f"worker {worker + 1}" if len(routes) <= len(COLOURS) else None
        panel.plot(*route.T[:2], "o-", linewidth=1.3, markersize=7, fillstyle="none", label=label, **style)
        for number, stop in enumerate(route[1:] if is_few else [], start=1):
            panel.annotate(str(number), stop[:2], xytext=(4, 4), textcoords="offset points", fontsize=8, **style)
    panel.plot(*routes[0][0, :2], "s", color="black", label="home", zorder=4)
    if ground.maze:
        draw_walls(panel, ground.maze)
    panel.autoscale_view()
    panel.set_autoscale_on(False)
    _draw_regions(panel, ground)
    panel.set_xlabel(names[0], parse_math=False)
    panel.set_ylabel(names[1], parse_math=False)
    entries = dict(zip(*reversed(panel.get_legend_handles_labels()), strict=True))
    figure.legend(entries.values(), entries, loc="outside lower center", ncols=5, frameon=False)
    return figure


def draw_walls(panel: Axes, maze: Maze) -> None:
    panel.imshow(maze.walls, cmap=ListedColormap(["white", "#cbd5e1"]), extent=maze.extent, vmin=0, vmax=1, zorder=0)


def _draw_regions(panel: Axes, ground: Ground) -> None:
    limits, width = np.array([panel.get_xlim(), panel.get_ylim()]).T, min(len(ground.home), 2)
    kinds = ("sensitive", "#f59e0b", ground.tariff.sensitive), ("forbidden", "#dc2626", ground.fence.regions)
    for label, colour, regions in kinds:
        style: dict[str, Any] = {"label": label, "color": colour, "alpha": 0.18, "linewidth": 0, "zorder": 1}
        region: Any
        for region in regions:
            if region.centre and width == 2:
                panel.add_patch(Circle(region.centre[:2], region.radius, **style))
                continue
            sides = (
                np.add.outer([-region.radius, region.radius], region.centre)
                if region.centre
                else [region.low, region.high]
            )
            box, given = limits.copy(), np.array(sides, dtype=np.float64)[:, :width]
            box[:, :width] = np.where(np.isnan(given), limits[:, :width], given)
            panel.add_patch(Rectangle(box[0], *box[1] - box[0], **style))
