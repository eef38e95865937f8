"""A live env that speaks in flat rows."""

from typing import Any

import numpy as np

from spa_ray.envs.layout import Layout
from spa_ray.envs.simulators import PointMaze, find_simulator
from spa_ray.envs.spaces import action_bounds, layout_of
from spa_ray.envs.specs import Blueprint


class World:
    """Builds the env, and flattens its observations by `layout` or else in the env's own order."""

    def __init__(self, blueprint: Blueprint, layout: Layout | None = None) -> None:
        self.name = blueprint.spec.id
        self.env = blueprint.build()
        try:
            self.layout = layout or layout_of(self.env.observation_space, self.name)
            self.action_bounds = action_bounds(self.env.action_space, self.name)
        except ValueError:
            self.close()
            raise
        self.simulator = find_simulator(self.env)

    def reset(self, seed: int, state: np.ndarray | None = None) -> np.ndarray:
        """Begin an episode, at `state` if one is given."""
        observation, _ = self.env.reset(seed=seed)
        if state is not None:
            assert self.simulator is not None
            observation = self.simulator.set_state(state)
        return self.layout.flatten(observation)

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        return self.layout.flatten(observation), float(reward), bool(terminated), bool(truncated), info

    def sample_starts(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Draw observations and states from a maze's free cells, each with a goal from `reset`."""
        assert isinstance(self.simulator, PointMaze)
        observations, states = [], []
        for _ in range(count):
            self.reset(int(rng.integers(2**31)))
            states.append(self.simulator.sample_state(rng))
            observations.append(self.layout.flatten(self.simulator.set_state(states[-1])))
        return np.stack(observations), np.stack(states)

    def close(self) -> None:
        self.env.close()
