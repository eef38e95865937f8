"""A first look at the env."""

from dataclasses import dataclass, replace

import numpy as np

from spa_ray.data.transitions import Transitions
from spa_ray.envs.layout import Layout
from spa_ray.envs.specs import Blueprint
from spa_ray.envs.world import World
from spa_ray.errors import UserError
from spa_ray.seeding import derive_seed
from spa_ray.settings import Settings
from spa_ray.task.ground import POOL, Ground, lay_out, spread_over

RESETS = 8
"""Starts drawn from `reset`, to see what reaching one costs."""


@dataclass(frozen=True)
class Site:
    """What the env showed, without a step."""

    blueprint: Blueprint
    layout: Layout
    action_bounds: np.ndarray
    ground: Ground
    takes_logged_states: bool
    least_fare: float
    """What the cheapest first journey costs."""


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
    if collect.starts and collect.strategy == "reset" and settings.finetune.env_steps:
        raise UserError(
            "collect.starts is set, but `reset` leaves starts to the env. Set a budget or collect.strategy."
        )
    if simulator:
        world.reset(0)
        if (state := world.state()).ndim != 1:
            raise UserError(f"The state of {world.name} has shape {state.shape}. Return one flat array.")
    ground = lay_out(settings, data, world, plans(settings))
    if ground.starts and ground.starts.states is None:
        raise UserError(
            f"{collect.starts} holds observations alone, and {world.name} cannot be set to those. Give `states` too, "
            "or give the env state_from_observation."
        )
    takes_states = bool(simulator and data.states is not None and simulator.accepts(data.states.shape[1]))
    fare = _least_fare(world, settings, ground, data if takes_states and plans(settings) else None)
    return Site(replace(blueprint, fences=world.fences), world.layout, world.action_bounds, ground, takes_states, fare)


def _least_fare(world: World, settings: Settings, ground: Ground, restorable: Transitions | None) -> float:
    if settings.collect.budget is None or not settings.finetune.env_steps:
        return 0.0
    if ground.starts:
        starts = ground.starts.observations
    elif restorable:
        starts = spread_over(restorable.observations, POOL)
    else:
        starts = np.stack([world.reset(derive_seed(settings.seed, "fare", i)) for i in range(RESETS)])
    fares = ground.tariff.travel(ground.home, ground.tariff.position(starts[~ground.fence(starts)]))
    return float(fares.min()) if len(fares) else 0.0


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
