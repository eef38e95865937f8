"""From the name that a user gives to a Gymnasium spec."""

import importlib
import io
from contextlib import redirect_stderr
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

from spa_ray.errors import UserError

LONGEST_OWN_LIMIT, FALLBACK_LIMIT = 100_000, 10_000


@dataclass(frozen=True)
class Blueprint:
    """All that a process needs to build the env."""

    spec: EnvSpec
    kwargs: dict[str, Any]
    episode_steps: int

    @classmethod
    def of(cls, spec: EnvSpec, kwargs: dict[str, Any], episode_steps: int | None) -> "Blueprint":
        """Make sure that episodes end: datasets are often collected in envs that never reset."""
        own = spec.max_episode_steps
        return cls(spec, kwargs, episode_steps or (own if own and own <= LONGEST_OWN_LIMIT else FALLBACK_LIMIT))

    def build(self) -> gym.Env:
        if str(self.spec.entry_point).startswith("gymnasium_robotics"):
            _import_robotics()
        try:
            return gym.make(self.spec, max_episode_steps=self.episode_steps, disable_env_checker=True, **self.kwargs)
        except (gym.error.Error, ImportError, AttributeError, TypeError, OSError) as error:
            raise UserError(
                f"Cannot build the env {self.spec.id}: {error}. Install what it needs, or check `env_kwargs`."
            ) from error


def find_spec(name: str) -> EnvSpec:
    """Look up `Id`, or `module:Id` after importing the module that registers it."""
    module, _, env_id = name.rpartition(":")
    if module:
        try:
            importlib.import_module(module)
        except ImportError as error:
            raise UserError(
                f"Cannot import {module} for the env {name}: {error}. Install it, or run from the folder that holds it."
            ) from error
    if env_id not in gym.registry:
        _import_robotics()
    try:
        return gym.spec(env_id)
    except gym.error.Error as error:
        raise UserError(
            f"Unknown env {name}: {error} Give a registered Gymnasium id, or `module:Id` for your own."
        ) from error


def _import_robotics() -> None:
    with redirect_stderr(io.StringIO()):  # On import it prints a notice about envs that we do not use.
        importlib.import_module("gymnasium_robotics")
