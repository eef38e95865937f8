"""A first look at the env."""

from dataclasses import dataclass, replace

import numpy as np

from spa_ray.data.transitions import Transitions
from spa_ray.envs.layout import Layout
from spa_ray.envs.specs import Blueprint
from spa_ray.envs.world import World
from spa_ray.errors import UserError
from spa_ray.planning.costs import Tariff
from spa_ray.seeding import derive_seed
from spa_ray.settings import Settings

POOL = 4096
"""Starts drawn from an env that can offer them. Each round's candidates come from these."""


@dataclass(frozen=True)
class Site:
    """What the env showed, without a step."""

    blueprint: Blueprint
    layout: Layout
    action_bounds: np.ndarray
    tariff: Tariff
    home: np.ndarray
    """The position at which workers begin."""
    takes_logged_states: bool
    starts: tuple[np.ndarray, np.ndarray] | None
    """The observations and states of the env's own candidates."""


def plans(settings: Settings) -> bool:
    """Tell whether the run sets the env to starts of its own choice."""
    return settings.collect.strategy != "reset" and settings.finetune.env_steps > 0


def survey(world: World, blueprint: Blueprint, settings: Settings, data: Transitions) -> Site:
    world.layout = _shared_layout(world, data)
    if limit := world.inner_limit:
        blueprint = Blueprint.of(
            replace(blueprint.spec, max_episode_steps=limit), blueprint.kwargs, settings.episode_steps
        )
    collect, simulator = settings.collect, world.simulator
    if plans(settings) and simulator is None:
        raise UserError(
            f"The strategy {collect.strategy} sets the env to planned starts, but the state of {world.name} cannot be "
            "set. Give it get_simulator_state and set_simulator_state, or use `--collect.strategy reset`, which keeps "
            "to the budget too."
        )
    size = world.layout.size
    coordinates = collect.coordinates or (simulator and simulator.position_columns(world.layout)) or list(range(size))
    if max(coordinates) >= size:
        raise UserError(
            f"{'collect.coordinates' if collect.coordinates else 'position_columns'} names column {max(coordinates)}, "
            f"but observations have {size}. Count columns from 0."
        )
    tariff, home = Tariff(collect.cost, coordinates, collect.step_cost), world.reset(derive_seed(settings.seed, "home"))
    if simulator and world.state().ndim != 1:
        raise UserError(f"The state of {world.name} has shape {world.state().shape}. Return one flat array.")
    rng = np.random.default_rng(derive_seed(settings.seed, "starts"))
    return Site(
        blueprint,
        world.layout,
        world.action_bounds,
        tariff,
        tariff.position(home),
        takes_logged_states=bool(simulator and data.states is not None and simulator.accepts(data.states.shape[1])),
        starts=world.sample_starts(POOL, rng) if simulator and simulator.offers_starts and plans(settings) else None,
    )


def _shared_layout(world: World, data: Transitions) -> Layout:
    """Prefer the dataset's order of keys, in which its rows already are."""
    logged = data.origin.layout
    for what, theirs, ours in (
        ("observation", data.observations.shape[1], world.layout.size),
        ("action", data.actions.shape[1], world.action_bounds[0].size),
    ):
        if theirs != ours:
            raise UserError(
                f"{data.origin.name} has {theirs} {what} dimensions, but {world.name} has {ours}. "
                "Give the env, and the version of it, that the data came from."
            )
    if logged is None or not (logged.is_dict and world.layout.is_dict):
        return world.layout
    if set(logged.parts) != set(world.layout.parts):
        raise UserError(
            f"{data.origin.name} observes {logged}, but {world.name} observes {world.layout}. "
            "Give the env that the data came from."
        )
    return logged
