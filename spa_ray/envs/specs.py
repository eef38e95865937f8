"""From the name or the factory that a user gives to a Gymnasium spec."""

import importlib
import io
import re
from collections.abc import Callable
from contextlib import redirect_stderr
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

from spa_ray.errors import EnvError, UserError
from spa_ray.plugins import describe, load_function, load_module, name_of

LONGEST_OWN_LIMIT, FALLBACK_LIMIT = 100_000, 10_000


@dataclass(frozen=True)
class Blueprint:
    """All that a process needs to build the env."""

    spec: EnvSpec
    kwargs: dict[str, Any]
    episode_steps: int
    fences: tuple[Callable[[Any], Any], ...] = ()
    """Each tells from a flat observation whether no episode may start there."""

    @classmethod
    def of(cls, spec: EnvSpec, kwargs: dict[str, Any], episode_steps: int | None) -> Blueprint:
        """Make sure that episodes end: datasets are often collected in envs that never reset."""
        own = spec.max_episode_steps
        return cls(spec, kwargs, episode_steps or (own if own and own <= LONGEST_OWN_LIMIT else FALLBACK_LIMIT))

    def build(self) -> gym.Env:
        if str(self.spec.entry_point).startswith("gymnasium_robotics"):
            _import_robotics()
        try:
            return gym.make(self.spec, max_episode_steps=self.episode_steps, disable_env_checker=True, **self.kwargs)
        except Exception as error:
            raise EnvError(
                f"Cannot build the env {self.spec.id}: {describe(error)}. Install what it needs, or check `env_kwargs`."
            ) from error


def find_spec(env: str | Callable[..., gym.Env]) -> EnvSpec:
    """Look up `Id`, or `module:Id` after importing the module that registers it; or wrap a factory."""
    if callable(env):
        return EnvSpec(re.sub(r"[^\w.]", "", name_of(env).partition(":")[2]), entry_point=env)
    module, _, env_id = env.rpartition(":")
    home = load_module(module, f"the env {env}") if module else None
    if env_id not in gym.registry and callable(getattr(home, env_id, None)):
        return EnvSpec(env_id, entry_point=env)
    if env_id not in gym.registry:
        _import_robotics()
    try:
        return gym.spec(env_id)
    except gym.error.Error as error:
        raise UserError(
            f"Unknown env {env}: {error} Give a registered Gymnasium id, or `module:Id` for your own."
        ) from error


def check_stored_spec(spec: dict[str, Any]) -> None:
    """Building a spec calls what it names with the arguments that it gives. A file may name envs, and nothing else."""
    registered = [each.entry_point for each in gym.registry.values()]
    for each in (spec, *spec.get("additional_wrappers", ())):
        name = str(each["entry_point"])
        if name.startswith("gymnasium_robotics"):
            _import_robotics()
        target = load_function(name, f"the dataset's env {spec['id']}")
        if not (isinstance(target, type) and issubclass(target, gym.Env)) and name not in registered:
            raise UserError(f"The dataset's env would be built by {name}, which is no Env class. Name the `env`.")


def _import_robotics() -> None:
    with redirect_stderr(io.StringIO()):  # On import it prints a notice about envs that we do not use.
        importlib.import_module("gymnasium_robotics")
