"""Getting and setting an env's state: by the protocol of docs/envs.md, or for the simulators that we know."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker, RecordEpisodeStatistics, TimeLimit

from spa_ray.envs.layout import Layout
from spa_ray.envs.mazes import Maze
from spa_ray.errors import UserError

_UNOBSERVED = {"AntEnv": 2, "HalfCheetahEnv": 1, "HopperEnv": 1, "HumanoidEnv": 2, "SwimmerEnv": 2, "Walker2dEnv": 1}
"""The locomotion envs, with how many leading positions their observations leave out."""
_HARMLESS_WRAPPERS = (OrderEnforcing, PassiveEnvChecker, RecordEpisodeStatistics, TimeLimit)
_PROTOCOL = ("get_simulator_state", "set_simulator_state")


class Simulator:
    """An env that offers its state through the protocol. Subclasses do the same for envs that do not."""

    maze: Maze | None = None

    def __init__(self, env: Any) -> None:
        self.env = env

    def get_state(self) -> np.ndarray:
        return np.array(self.env.get_simulator_state(), dtype=np.float64)

    def set_state(self, state: np.ndarray) -> Any:
        """Restore a state, and return its observation."""
        return self.env.set_simulator_state(state.copy())

    def accepts(self, size: int) -> bool:
        """Tell whether a log's states of this width can be set."""
        return size == len(self.get_state())

    def state_from(self, observation: Any) -> np.ndarray | None:
        """Return the state that an observation shows, if it shows enough for one step."""
        own = getattr(self.env, "state_from_observation", None)
        return None if own is None else np.array(own(observation), dtype=np.float64)

    @property
    def offers_starts(self) -> bool:
        return hasattr(self.env, "sample_start")

    def sample_state(self, rng: np.random.Generator) -> np.ndarray:
        return np.array(self.env.sample_start(rng), dtype=np.float64)

    def position_columns(self, layout: Layout) -> list[int]:
        return list(getattr(self.env, "position_columns", ()))


class Pendulum(Simulator):
    def get_state(self) -> np.ndarray:
        return np.array(self.env.state, dtype=np.float64)

    def set_state(self, state: np.ndarray) -> Any:
        self.env.state = state.copy()
        return self.env._get_obs()

    def state_from(self, observation: Any) -> np.ndarray:
        cos, sin, speed = map(float, observation)
        return np.array([np.arctan2(sin, cos), speed])


class Mujoco(Simulator):
    """The state is qpos, qvel and the solver's warm start.

    The observation will not do: it leaves x out and clips velocities. Without the warm start, a restored
    rollout parts from the original in the last digits.
    """

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self.model, self.data = env.model, env.data
        self._parts = self.data.qpos, self.data.qvel, self.data.qacc_warmstart  # Views, which follow the simulation.

    def get_state(self) -> np.ndarray:
        return np.concatenate(self._parts)

    def set_state(self, state: np.ndarray) -> Any:
        """Take a log's qpos and qvel alone too."""
        import mujoco

        nq, nv = self.model.nq, self.model.nv
        self.data.qpos[:], self.data.qvel[:] = state[:nq], state[nq : nq + nv]
        mujoco.mj_forward(self.model, self.data)
        self.data.qacc_warmstart[:] = state[nq + nv : nq + 2 * nv] if len(state) > nq + nv else 0
        return self._observe()

    def _observe(self) -> Any:
        return self.env._get_obs()


class Locomotion(Mujoco):
    def accepts(self, size: int) -> bool:
        return size == self.model.nq + self.model.nv or super().accepts(size)

    def state_from(self, observation: Any) -> np.ndarray | None:
        hidden = _UNOBSERVED[type(self.env).__name__] * self.env._exclude_current_positions_from_observation
        state = np.append(np.zeros(hidden), observation)[: self.model.nq + self.model.nv]
        return None if (np.abs(state[self.model.nq :]) == 10).any() else state  # That velocity is clipped.


class InMaze(Mujoco):
    """A body in one of Gymnasium-Robotics' mazes. The goal is state too, and comes last."""

    maze: Maze
    leeway: float
    """How far from a cell's centre the body may start and touch no wall, as a share of the cell."""

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        walls = np.array([[cell == 1 for cell in row] for row in env.maze.maze_map])
        self.maze = Maze(walls, env.maze.maze_size_scaling)

    def get_state(self) -> np.ndarray:
        return np.concatenate([*self._parts, self.env.goal])

    def set_state(self, state: np.ndarray) -> Any:
        self.env.goal = state[-2:].copy()
        self.env.update_target_site_pos()
        return super().set_state(state[:-2])

    @property
    def offers_starts(self) -> bool:
        return True

    def sample_state(self, rng: np.random.Generator) -> np.ndarray:
        """Draw a state from `reset`, and move the body to anywhere in a free cell."""
        self.env.reset(seed=int(rng.integers(2**31)))
        state, cell = self.get_state(), rng.choice(np.argwhere(~self.maze.walls))
        state[:2] = self.maze.centre(cell) + self.maze.cell_size * rng.uniform(-self.leeway, self.leeway, 2)
        return state

    def position_columns(self, layout: Layout) -> list[int]:
        return layout.columns("achieved_goal")


class PointMaze(InMaze):
    leeway = 0.35

    def _observe(self) -> Any:
        return self.env._get_obs(np.concatenate([self.data.qpos, self.data.qvel]))

    def state_from(self, observation: Any) -> np.ndarray:
        return np.concatenate([observation["observation"], observation["desired_goal"]], dtype=np.float64)


class AntMaze(InMaze):
    leeway = 0.2

    def _observe(self) -> Any:
        return self.env._get_obs(self.env.ant_env._get_obs())

    def state_from(self, observation: Any) -> np.ndarray:
        body = observation["observation"][: self.model.nq + self.model.nv - 2]  # Contact forces may follow.
        return np.concatenate([observation["achieved_goal"], body, observation["desired_goal"]], dtype=np.float64)


def find_simulator(env: gym.Env) -> Simulator | None:
    """Return access to the env's state, if all of it is known. A subclass or a wrapper may hide more."""
    while isinstance(env, _HARMLESS_WRAPPERS):
        env = env.env
    kind, offered = type(env), [name for name in _PROTOCOL if hasattr(env, name)]
    if len(offered) == 1:
        raise UserError(f"{kind.__name__} has {offered[0]} alone. Give it both of {' and '.join(_PROTOCOL)}.")
    if offered:
        return Simulator(env)
    if kind.__module__ == "gymnasium.envs.classic_control.pendulum":
        return Pendulum(env)
    if kind.__module__ == "gymnasium_robotics.envs.maze.point_maze":
        return PointMaze(env)
    if kind.__module__.startswith("gymnasium_robotics.envs.maze.ant_maze"):
        return AntMaze(env)
    if kind.__module__.startswith("gymnasium.envs.mujoco.") and kind.__name__ in _UNOBSERVED:
        return Locomotion(env)
    return None
