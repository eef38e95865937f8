"""Checking settings, data and env against each other, before Ray starts or anything is spent."""

from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from gymnasium.envs.registration import EnvSpec

from spa_ray.data.checks import check_actions, check_finite, relabel_time_limits
from spa_ray.data.loading import load_dataset
from spa_ray.data.scaling import Scaling, reward_scale, standardiser
from spa_ray.data.transitions import Transitions
from spa_ray.envs.layout import Layout
from spa_ray.envs.scores import References, d4rl_references
from spa_ray.envs.simulators import PointMaze
from spa_ray.envs.specs import Blueprint, find_spec
from spa_ray.envs.world import World
from spa_ray.errors import UserError
from spa_ray.planning.costs import Tariff
from spa_ray.seeding import derive_seed
from spa_ray.settings import Settings, make_settings

POOL = 4096
"""Starts drawn from an env that can offer them. Each round's candidates come from these."""


@dataclass(frozen=True)
class Site:
    """What a short look at the env showed, without a step."""

    blueprint: Blueprint
    layout: Layout
    action_bounds: np.ndarray
    tariff: Tariff
    home: np.ndarray
    """The position at which workers begin."""
    state_size: int | None
    """The width of a log's states, qpos and qvel; None if the env cannot be set to one."""
    starts: tuple[np.ndarray, np.ndarray] | None
    """The observations and states of the env's own candidates."""


@dataclass(frozen=True)
class Task:
    """A run's inputs, known to fit together. Its settings have the automatic choices filled in."""

    settings: Settings
    data: Transitions
    layout: Layout
    scaling: Scaling
    site: Site | None
    """None when there is no env, and so nothing but pre-training."""
    references: References | None

    @property
    def plans(self) -> bool:
        return _plans(self.settings)

    @cached_property
    def fingerprint(self) -> str:
        return self.data.fingerprint()


def prepare(settings: Settings, data: Transitions | None = None, spec: EnvSpec | None = None) -> Task:
    """Load and check what `settings` name. `data` and `spec` stand in for a dataset and an env that have no name."""
    spec = spec or (find_spec(settings.env) if settings.env else None)
    strategy = settings.collect.strategy or ("reset" if settings.collect.budget is None else "joint")
    settings = make_settings(settings, {"collect.strategy": strategy})
    if data is not None:
        check_finite(data)
    elif settings.dataset is not None:
        data = load_dataset(settings.dataset, states=_plans(settings))
    else:
        raise UserError("No dataset is given. Set `dataset` to a Minari id or folder, or to an .npz file.")
    origin = data.origin
    spec = spec or origin.env_spec
    scale = settings.learner.reward_scale or reward_scale(data.rewards)
    settings = make_settings(settings, {"learner.reward_scale": scale})

    if spec is not None:
        site = _survey(Blueprint.of(spec, settings.env_kwargs, settings.episode_steps), settings, data)
        layout, bounds = site.layout, site.action_bounds
        data = relabel_time_limits(data, spec.max_episode_steps)
        own = origin.references if origin.env_spec and origin.env_spec.id == spec.id else None
        references = own or d4rl_references(spec.name)
    elif settings.finetune.env_steps:
        raise UserError(
            f"{origin.name} names no env to fine-tune in. Set `env` to a Gymnasium id or `module:Id`, "
            "or train offline only with `--finetune.env_steps 0`."
        )
    else:
        site, references, layout = None, None, origin.layout or Layout.flat(data.observations.shape[1])
        logged = np.stack([data.actions.min(axis=0), data.actions.max(axis=0)])
        bounds = logged if origin.action_bounds is None else origin.action_bounds
    check_actions(data, bounds, spec.id if spec else "its action space")
    if data.states is not None and data.states.shape[1] != (site and site.state_size):
        data = replace(data, states=None)
    data = replace(data, origin=replace(origin, layout=layout))
    return Task(settings, data, layout, Scaling(*standardiser(data.observations, layout), bounds), site, references)


def _plans(settings: Settings) -> bool:
    return settings.collect.strategy != "reset" and settings.finetune.env_steps > 0


def _survey(blueprint: Blueprint, settings: Settings, data: Transitions) -> Site:
    with closing(World(blueprint)) as world:
        world.layout = _shared_layout(world, data)
        collect, simulator = settings.collect, world.simulator
        if _plans(settings) and simulator is None:
            raise UserError(
                f"The strategy {collect.strategy} sets the env to planned starts, but the state of {world.name} "
                "cannot be set. Use `--collect.strategy reset`, which keeps to the budget too."
            )
        maze = simulator if isinstance(simulator, PointMaze) else None
        coordinates = collect.coordinates or (
            world.layout.columns("achieved_goal") if maze else range(world.layout.size)
        )
        if max(coordinates) >= world.layout.size:
            raise UserError(
                f"collect.coordinates names column {max(coordinates)}, but observations have {world.layout.size}. "
                "Count columns from 0."
            )
        tariff = Tariff(collect.cost, list(coordinates), collect.step_cost)
        rng = np.random.default_rng(derive_seed(settings.seed, "starts"))
        return Site(
            blueprint,
            world.layout,
            world.action_bounds,
            tariff,
            home=tariff.position(world.reset(derive_seed(settings.seed, "home"))),
            state_size=simulator.model.nq + simulator.model.nv if simulator and not maze else None,
            starts=world.sample_starts(POOL, rng) if maze and _plans(settings) else None,
        )


def _shared_layout(world: World, data: Transitions) -> Layout:
    """Prefer the dataset's order of keys, in which its rows already are."""
    logged = data.origin.layout
    if data.observations.shape[1] != world.layout.size:
        raise UserError(
            f"{data.origin.name} has {data.observations.shape[1]} observation dimensions, but {world.name} has "
            f"{world.layout.size}. Give the env, and the version of it, that the data came from."
        )
    if logged is None or not (logged.is_dict and world.layout.is_dict):
        return world.layout
    if set(logged.parts) != set(world.layout.parts):
        raise UserError(
            f"{data.origin.name} observes {logged}, but {world.name} observes {world.layout}. "
            "Give the env that the data came from."
        )
    return logged
