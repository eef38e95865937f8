"""Where rollouts may start, and what getting there costs."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from spa_ray.data.transitions import Transitions
from spa_ray.envs.layout import Layout
from spa_ray.envs.mazes import Maze
from spa_ray.envs.world import World
from spa_ray.errors import UserError
from spa_ray.planning.costs import Metric, Tariff, l1, l2
from spa_ray.planning.own_cost import OwnCost
from spa_ray.planning.regions import Fence
from spa_ray.seeding import derive_seed
from spa_ray.settings import Settings
from spa_ray.settings.schema import Collect
from spa_ray.task.own_starts import Starts, load_starts

POOL = 4096
"""Starts drawn from an env or a function that offers them. Each round's candidates come from these."""
SAMPLE = 64
"""The positions between which the user's cost is tried."""


@dataclass(frozen=True)
class Ground:
    tariff: Tariff
    fence: Fence
    home: np.ndarray
    """The position at which workers begin."""
    maze: Maze | None
    starts: Starts | None = None
    """The user's candidates, or else the env's. None leaves them to the buffer."""
    fingerprint: str = ""
    """Identifies the user's cost and candidates by content."""


def lay_out(settings: Settings, data: Transitions, world: World | None, planned: bool) -> Ground:
    """Check the settings of `collect` against the env, which from now on starts nothing in a forbidden region."""
    collect, layout = settings.collect, world.layout if world else layout_of_log(data)
    simulator = world.simulator if world else None
    own = simulator.position_columns(layout) if simulator else layout.columns("achieved_goal") * (world is None)
    coordinates = collect.coordinates or own or list(range(layout.size))
    check_widths(collect, coordinates, layout.size, [collect.home])
    fence, maze = Fence(coordinates, collect.forbidden), maze_of(world, coordinates) if world else None
    if world:
        world.fences = (fence,) if collect.forbidden else ()
    first = world.reset(derive_seed(settings.seed, "home")) if world else data.observations[0]
    home = np.array(collect.home or first[coordinates], dtype=np.float64)

    starts = _starts(settings, layout, world) if planned else None
    if starts and fence(starts.observations).all():
        raise UserError("Every candidate start lies inside collect.forbidden. Shrink the regions, or add candidates.")
    tariff = Tariff(l2, coordinates, collect.step_cost, collect.sensitive)
    logged = np.vstack([home, tariff.position(spread_over(data.observations, SAMPLE))])
    tariff = replace(tariff, metric=choose_metric(collect.cost, maze, logged))
    parts = []
    if isinstance(tariff.metric, OwnCost):
        parts.append(tariff.metric(logged[:-1], logged[1:]).astype(np.float32))
        if starts:
            sample = tariff.position(spread_over(starts.observations, SAMPLE))
            tariff.travel(sample[:, None], sample)
    parts += [part for part in starts or () if collect.starts and part is not None]
    fingerprint = hashlib.sha256(b"".join(map(np.ndarray.tobytes, parts))).hexdigest() if parts else ""
    return Ground(tariff, fence, home, maze, starts, fingerprint)


def layout_of_log(data: Transitions) -> Layout:
    return data.origin.layout or Layout.flat(data.observations.shape[1])


def maze_of(world: World, coordinates: list[int]) -> Maze | None:
    """Return the env's maze, if it has one and `coordinates` are places in it."""
    simulator = world.simulator
    return simulator.maze if simulator and coordinates == simulator.position_columns(world.layout) else None


def choose_metric(cost: str, maze: Maze | None, positions: np.ndarray) -> Metric:
    """The user's function is tried on `positions`."""
    if cost != "maze":
        return {"l1": l1, "l2": l2}.get(cost) or OwnCost.load(cost, positions)
    if maze is None:
        raise UserError(
            "The cost `maze` needs a PointMaze or an AntMaze, with x and y as collect.coordinates. "
            "For other walls, give a `module:function`."
        )
    return maze.distance


def spread_over(rows: np.ndarray, count: int) -> np.ndarray:
    """Return up to `count` rows, evenly spaced."""
    return rows[:: -(-len(rows) // count)]


def _starts(settings: Settings, layout: Layout, world: World | None) -> Starts | None:
    rng = np.random.default_rng(derive_seed(settings.seed, "starts"))
    if settings.collect.starts:
        return load_starts(settings.collect.starts, POOL, rng, layout, world)
    offers = world and world.simulator and world.simulator.offers_starts
    return Starts(*world.sample_starts(POOL, rng)) if world and offers else None


def check_widths(collect: Collect, coordinates: list[int], size: int, homes: Sequence[list[float] | None]) -> None:
    if max(coordinates) >= size:
        raise UserError(
            f"{'collect.coordinates' if collect.coordinates else 'position_columns'} names column {max(coordinates)}, "
            f"but observations have {size}. Count columns from 0."
        )
    positions: list[tuple[str, Sequence[float | None] | None]] = [("home", home) for home in homes]
    positions += [("sensitive", region.centre) for region in collect.sensitive]
    positions += [("forbidden", p) for region in collect.forbidden for p in (region.centre, region.low, region.high)]
    for name, position in positions:
        if position is not None and len(position) != len(coordinates):
            raise UserError(
                f"collect.{name} has {position}, but a position is {len(coordinates)} numbers: the observation's "
                f"columns {coordinates}. Give one for each, or choose others with collect.coordinates."
            )
