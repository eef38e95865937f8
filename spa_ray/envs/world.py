"""A live env that speaks in flat rows, and whose every failure is an EnvError."""

import math
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np

from spa_ray.envs.layout import Layout
from spa_ray.envs.simulators import find_simulator
from spa_ray.envs.spaces import action_bounds, layout_of
from spa_ray.envs.specs import Blueprint
from spa_ray.errors import EnvError, UserError
from spa_ray.plugins import describe

FLOAT32_MAX = float(np.finfo(np.float32).max)
RESETS = 1000
"""How often `reset` may land in a forbidden region, in a row."""


class World:
    """Builds the env, and flattens its observations by `layout` or else in the env's own order."""

    def __init__(self, blueprint: Blueprint, layout: Layout | None = None) -> None:
        self.name, self.fences = blueprint.spec.id, blueprint.fences
        self.env = blueprint.build()
        self.steps = self.calls = 0
        self.observation: Any = None
        """The latest, as the env gave it."""
        try:
            self.action_bounds = action_bounds(self.env.action_space, self.name)
            self.layout = layout or layout_of(self.env.observation_space, self.name)
            self.simulator = find_simulator(self.env)
        except ValueError:
            self.close()
            raise

    def reset(self, seed: int, state: np.ndarray | None = None) -> np.ndarray:
        """Begin an episode, at `state` if one is given, and otherwise at the env's first start that is allowed."""
        for _ in range(RESETS):
            row = self.ask(self._reset, seed)
            if state is not None:
                return self.restore(state)
            if not self.is_forbidden(row):
                return row
            seed = int(np.random.default_rng(seed).integers(2**31))
        raise UserError(f"{self.name} started inside collect.forbidden {RESETS:,} times in a row. Shrink the regions.")

    def is_forbidden(self, row: np.ndarray) -> bool:
        return any(fence(row) for fence in self.fences)

    def restore(self, state: np.ndarray) -> np.ndarray:
        simulator = self.simulator
        assert simulator is not None
        return self.ask(lambda: self._row(simulator.set_state(state)))

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        self.steps += 1
        return self.ask(self._step, action)

    def state(self) -> np.ndarray:
        assert self.simulator is not None
        return self.ask(self.simulator.get_state)

    def sample_starts(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Draw the observations and states of starts that the env offers."""
        assert self.simulator is not None
        self.reset(int(rng.integers(2**31)))
        states = [self.ask(self.simulator.sample_state, rng) for _ in range(count)]
        return np.stack([self.restore(state) for state in states]), np.stack(states)

    def ask(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Make a call that runs the env's code."""
        self.calls += 1
        try:
            return function(*arguments)
        except EnvError:
            raise
        except Exception as error:
            raise EnvError(f"{self.name} failed with {describe(error)}.") from error

    @property
    def inner_limit(self) -> int | None:
        """The shortest time limit that a factory put on the env, under the one that we put on it."""
        env, limits = self.env, []
        while isinstance(env, gym.Wrapper):
            limits += [env._max_episode_steps] if isinstance(env, gym.wrappers.TimeLimit) else []
            env = env.env
        return min(limits[1:], default=None)

    def close(self) -> None:
        self.env.close()

    def _reset(self, seed: int) -> np.ndarray:
        return self._row(self.env.reset(seed=seed)[0])

    def _step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        observation, given, terminated, truncated, info = self.env.step(action)
        reward = given if isinstance(given, float) else float(np.asarray(given).item())
        if not abs(reward) <= FLOAT32_MAX:
            raise EnvError(f"{self.name} returned a reward of {reward}.")
        return self._row(observation), reward, bool(terminated), bool(truncated), info

    def _row(self, observation: Any) -> np.ndarray:
        self.observation, row = observation, self.layout.flatten(observation)
        if row.ndim > 1 or not math.isfinite(sum(row.tolist())):
            fault = "a batch of observations" if row.ndim > 1 else "NaN or infinity in an observation"
            raise EnvError(f"{self.name} returned {fault}: {' '.join(str(observation).split())[:200]}.")
        return row
