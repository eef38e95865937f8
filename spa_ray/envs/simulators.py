"""Getting and setting the state of the simulators that we know."""

from typing import Any

import gymnasium as gym
import mujoco
import numpy as np
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker, RecordEpisodeStatistics, TimeLimit

_LOCOMOTION = {"AntEnv", "HalfCheetahEnv", "HopperEnv", "HumanoidEnv", "SwimmerEnv", "Walker2dEnv"}
_HARMLESS_WRAPPERS = (OrderEnforcing, PassiveEnvChecker, RecordEpisodeStatistics, TimeLimit)


class Simulator:
    """A MuJoCo env, whose state is qpos, qvel and the solver's warm start.

    The observation will not do: it leaves x out and clips velocities. Without the warm start, a restored
    rollout parts from the original in the last digits.
    """

    def __init__(self, env: Any) -> None:
        self.env = env
        self.model, self.data = env.model, env.data

    def get_state(self) -> np.ndarray:
        return np.concatenate([self.data.qpos, self.data.qvel, self.data.qacc_warmstart])

    def set_state(self, state: np.ndarray) -> Any:
        """Restore a state, or a log's qpos and qvel alone, and return its observation."""
        nq, nv = self.model.nq, self.model.nv
        self.data.qpos[:], self.data.qvel[:] = state[:nq], state[nq : nq + nv]
        mujoco.mj_forward(self.model, self.data)
        self.data.qacc_warmstart[:] = state[nq + nv : nq + 2 * nv] if len(state) > nq + nv else 0
        return self._observe()

    def _observe(self) -> Any:
        return self.env._get_obs()


class PointMaze(Simulator):
    """The goal is state too, and comes last."""

    def get_state(self) -> np.ndarray:
        return np.concatenate([super().get_state(), self.env.goal])

    def set_state(self, state: np.ndarray) -> Any:
        self.env.goal = state[-2:].copy()
        self.env.update_target_site_pos()
        return super().set_state(state[:-2])

    def _observe(self) -> Any:
        return self.env._get_obs(np.concatenate([self.data.qpos, self.data.qvel]))

    def sample_state(self, rng: np.random.Generator) -> np.ndarray:
        """Draw a state at rest in a free cell, clear of the walls, with the current goal."""
        free = np.argwhere(~self.walls)
        state = np.zeros_like(self.get_state())
        state[:2] = self.env.maze.cell_rowcol_to_xy(rng.choice(free)) + rng.uniform(-0.35, 0.35, 2)
        state[-2:] = self.env.goal
        return state

    @property
    def walls(self) -> np.ndarray:
        """Which cells are walls, row by row from the top. A cell is 1 wide and the maze is centred on 0."""
        return np.array([[cell == 1 for cell in row] for row in self.env.maze.maze_map])


def find_simulator(env: gym.Env) -> Simulator | None:
    """Return access to the env's state, if we know all of it. A subclass or a wrapper may hide more."""
    while isinstance(env, _HARMLESS_WRAPPERS):
        env = env.env
    kind = type(env)
    if kind.__module__ == "gymnasium_robotics.envs.maze.point_maze":
        return PointMaze(env)
    if kind.__module__.startswith("gymnasium.envs.mujoco.") and kind.__name__ in _LOCOMOTION:
        return Simulator(env)
    return None
