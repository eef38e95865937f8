"""Candidate starts from the user's file or function."""

import zipfile
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from spa_ray.envs.layout import Layout
from spa_ray.envs.world import World
from spa_ray.errors import UserError
from spa_ray.plugins import describe, load_function
from spa_ray.storage import fetch

MOST = 100_000
CHECKED = 8
"""How many states are set, to see that they lead to their observations."""


class Starts(NamedTuple):
    observations: np.ndarray
    states: np.ndarray | None
    """None serves a plan for people, but no env."""


def load_starts(source: str, count: int, rng: np.random.Generator, layout: Layout, world: World | None) -> Starts:
    """Read a file, or ask a function for `count`."""
    is_file = source.lower().endswith((".npy", ".npz")) or ":" not in source or "/" in source
    return check_starts(_read(source) if is_file else _call(source, count, rng), source, layout, world)


def check_starts(given: Any, source: str, layout: Layout, world: World | None) -> Starts:
    """Take observations, or a mapping of them and their states. Missing states are taken from the observations."""
    observations, states = _arrays(given, layout, source)
    if world is None or world.simulator is None:
        return Starts(observations, states)
    world.reset(0)
    if states is None:
        shown = [world.ask(world.simulator.state_from, layout.unflatten(row)) for row in observations]
        if any(state is None for state in shown):
            return Starts(observations, None)
        states = np.stack(shown)
    elif not world.simulator.accepts(states.shape[1]):
        raise UserError(
            f"{source} has states of {states.shape[1]} numbers, but those of {world.name} have {len(world.state())}. "
            "Give what get_simulator_state returns."
        )
    allowed = [i for i, row in enumerate(observations) if not world.is_forbidden(row)]
    for i in allowed[:: len(allowed) // CHECKED + 1]:
        seen = world.restore(states[i])
        # Ant and Humanoid also observe forces that only a step brings about, and that are 0 until then.
        if not (np.isclose(seen, observations[i], rtol=1e-3, atol=1e-4) | ((seen == 0) & seen.any())).all():
            raise UserError(
                f"In {source}, the state of candidate {i} leads to another observation than its own: "
                f"{seen[:8].tolist()} for {observations[i, :8].tolist()}. Give each observation its state."
            )
    return Starts(observations, states)


def _read(source: str) -> Any:
    try:
        return np.load(fetch(source), mmap_mode="r")
    except (OSError, EOFError, ValueError, zipfile.BadZipFile) as error:
        reason = error.strerror if isinstance(error, OSError) else "it holds no plain arrays"
        raise UserError(
            f"Cannot read the candidates {source}: {reason}. Save them with numpy.save or savez."
        ) from error


def _call(source: str, count: int, rng: np.random.Generator) -> Any:
    function = load_function(source, "collect.starts")
    try:
        return function(count, rng)
    except Exception as error:
        raise UserError(f"{source} failed with {describe(error)}. It takes a count and a numpy Generator.") from error


def _arrays(given: Any, layout: Layout, source: str) -> tuple[np.ndarray, np.ndarray | None]:
    named = given if isinstance(given, Mapping) else {"observations": given}
    if "observations" not in named or not set(named) <= {"observations", "states"}:
        raise UserError(f"{source} holds {sorted(named)}. Name the arrays `observations` and, if known, `states`.")
    observations = _table(named, "observations", source, layout.size).astype(np.float32)
    if "states" not in named:
        return observations, None
    if len(states := _table(named, "states", source)) != len(observations):
        raise UserError(f"{source} has {len(observations):,} observations and {len(states):,} states. Give one each.")
    return observations, states


def _table(named: Mapping[str, Any], key: str, source: str, width: int | None = None) -> np.ndarray:
    try:
        table = np.asarray(named[key])
        if table.ndim != 2 or not 0 < len(table) <= MOST or table.shape[1] != (width or table.shape[1]):
            raise UserError(
                f"{source} has {key} of shape {table.shape}. "
                f"Give one flat row{f' of {width} numbers' * bool(width)} for each of 1 to {MOST:,} candidates."
            )
        table = table.astype(np.float64)
    except UserError:
        raise
    except (TypeError, ValueError, zipfile.BadZipFile) as error:
        raise UserError(f"Cannot read the {key} of {source} ({error}). Give one array of numbers.") from error
    if len(bad := np.flatnonzero(~(np.abs(table) <= np.finfo(np.float32).max).all(axis=1))):
        raise UserError(f"In {source}, the {key} hold NaN or infinity at candidate {bad[0]}. Leave it out.")
    return table
