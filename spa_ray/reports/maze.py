"""Pictures of a run in a maze: logged data, uncertainty, the workers' routes and the final policy's paths."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from spa_ray.collection.harvest import Harvest
from spa_ray.data.transitions import Transitions, concatenate
from spa_ray.envs.simulators import InMaze, PointMaze
from spa_ray.envs.world import World
from spa_ray.policy import Policy
from spa_ray.reports.routes import COLOURS, draw_walls
from spa_ray.settings import Settings
from spa_ray.uncertainty import fit_uncertainty

PATHS = 8
ROUTE_ROUNDS = 4
"""The rounds whose journeys are drawn as lines. More would hide each other."""


def draw_maze_run(
    world: World, log: Transitions, harvests: list[Harvest], policy: Policy, settings: Settings, summary: dict[str, Any]
) -> Figure:
    simulator, xy = world.simulator, world.layout.columns("achieved_goal")
    assert isinstance(simulator, PointMaze)
    figure = Figure(figsize=(11, 8.8), layout="constrained")
    logged, uncertain, routes, paths = panels = figure.subplots(2, 2).ravel()

    logged.set_title(f"The log: {len(log):,} steps, {np.count_nonzero(log.rewards):,} with a reward")
    logged.plot(*log.observations[:: max(len(log) // 30_000, 1), xy].T, ".", markersize=1, alpha=0.25, color="#334155")

    uncertain.set_title("Uncertainty of candidate starts before collecting (dark is high)")
    starts, _ = world.sample_starts(4000, np.random.default_rng(0))
    scores = fit_uncertainty(log, settings.collect.uncertainty, settings.seed)(starts)
    uncertain.scatter(*starts[:, xy].T, c=scores, s=14, cmap="YlOrRd", linewidths=0)

    routes.set_title(
        f"Starts by worker, and the first {ROUTE_ROUNDS} rounds' routes: cost {summary['cost_spent']:,.0f}"
    )
    _draw_routes(routes, harvests, xy)

    before, after = (summary.get(f"{when}_success") or 0 for when in ("offline", "final"))
    paths.set_title(f"The final policy: success {after:.0%}, from {before:.0%} offline")
    for seed in range(PATHS):
        path = _follow(world, policy, seed)[:, xy]
        paths.plot(*path.T, color="#15803d", linewidth=1.5, alpha=0.7)
        paths.plot(*path[0], "o", color="#15803d")

    for panel in panels:
        _draw_maze(panel, simulator)
    return figure


def draw_maze_rounds(world: World, log: Transitions, harvests: list[Harvest], settings: Settings) -> Figure:
    """Show some rounds, the early ones closer together: the data before each, the uncertainty, and its routes."""
    simulator, xy = world.simulator, world.layout.columns("achieved_goal")
    assert isinstance(simulator, InMaze)
    shown = np.unique(np.geomspace(1, len(harvests), ROUTE_ROUNDS).round().astype(int) - 1)
    height, width = simulator.maze.walls.shape
    figure = Figure(figsize=(11.4, 0.7 + 2 * 2.8 * height / width), layout="constrained")
    panels = figure.subplots(2, ROUTE_ROUNDS)
    starts, _ = world.sample_starts(1500, np.random.default_rng(0))
    estimator, known, highest = fit_uncertainty(log, settings.collect.uncertainty, settings.seed), 0, None
    for (above, below), number in zip(panels.T, shown, strict=False):
        for harvest in harvests[known:number]:
            estimator.add(harvest.rows)
        known, scores = number, estimator(starts)
        highest = highest or scores.max()
        above.set_title(f"Round {number + 1}", fontsize=11)
        above.scatter(
            starts[:, xy[0]], starts[:, xy[1]], c=scores, s=7, cmap="YlOrRd", vmin=0, vmax=highest, linewidths=0
        )
        earlier = np.vstack([log.observations[:0], *(harvest.rows.observations for harvest in harvests[:number])])
        for rows, colour in ((log.observations, "#64748b"), (earlier, "#f59e0b")):
            below.plot(*rows[:: len(rows) // 15_000 + 1, xy].T, ".", markersize=0.6, alpha=0.25, color=colour)
        for worker in range(len(harvests[number].worker_rows)):
            if len(trip := harvests[number].of_worker(worker)):
                style: dict[str, Any] = {"color": COLOURS[worker % len(COLOURS)], "linewidth": 1.2, "markersize": 4}
                below.plot(*trip.observations[trip.starts][:, xy].T, "o-", **style)
        for panel in (above, below):
            _draw_maze(panel, simulator)
    for panel in panels.ravel():
        panel.set_axis_off()
    return figure


def _draw_maze(panel: Axes, simulator: InMaze) -> None:
    draw_walls(panel, simulator.maze)
    panel.plot(*simulator.env.goal, "*", color="gold", markeredgecolor="black", markersize=14)
    panel.set_axis_off()


def _draw_routes(panel: Axes, harvests: list[Harvest], xy: list[int]) -> None:
    for worker in range(max((len(harvest.worker_rows) for harvest in harvests), default=0)):
        trips = [rows for harvest in harvests if len(rows := harvest.of_worker(worker))]
        if trips:
            everything, early = concatenate(trips), concatenate(trips[:ROUTE_ROUNDS])
            style: dict[str, Any] = {"color": f"C{worker}", "markersize": 4}
            panel.plot(
                *everything.observations[everything.starts][:, xy].T, "o", alpha=0.35, markeredgewidth=0, **style
            )
            panel.plot(
                *early.observations[early.starts][:, xy].T, "o-", linewidth=1, label=f"worker {worker + 1}", **style
            )
    if harvests:
        panel.legend(loc="upper center", ncols=4, frameon=False)


def _follow(world: World, policy: Policy, seed: int) -> np.ndarray:
    observations, over = [world.reset(seed)], False
    while not over:
        observation, _, terminated, truncated, _ = world.step(policy.act(observations[-1]))
        observations.append(observation)
        over = terminated or truncated
    return np.stack(observations)
