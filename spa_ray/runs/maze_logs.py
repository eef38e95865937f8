"""Datasets from a controller that wanders a maze, but never enters the goal's corner. The demo learns from one."""

import shutil
from collections import deque
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import gymnasium as gym
import minari
import numpy as np
from minari.data_collector import EpisodeBuffer
from minari.dataset.minari_storage import MinariStorage

from spa_ray.envs.specs import find_spec

Cell = tuple[int, int]

EPISODE_STEPS, REACH, JITTER = 240, 0.4, 0.3


def push(body: np.ndarray, offset: np.ndarray, step: int) -> np.ndarray:
    """Drive a point mass toward a waypoint that is `offset` away."""
    return 10 * offset - body[2:]


@dataclass(frozen=True)
class MazeLog:
    env: str
    goal: Cell
    missing: set[Cell]
    episodes: int = 500
    steer: Callable[[np.ndarray, np.ndarray, int], np.ndarray] = push
    noise: float = 0.5

    def write(self, folder: Path, seed: int) -> None:
        """Write a Minari dataset to `folder`, whole or not at all."""
        spec = find_spec(self.env)
        maze = [list(row) for row in spec.kwargs["maze_map"]]
        cells = [(i, j) for i, row in enumerate(maze) for j, wall in enumerate(row) if not wall]
        cells = [cell for cell in cells if cell not in self.missing]
        maze[self.goal[0]][self.goal[1]] = "g"
        fixed_goal = {"maze_map": maze, "continuing_task": True, "reset_target": False}
        spec = replace(spec, kwargs=spec.kwargs | fixed_goal)

        rng, partial = np.random.default_rng(seed), folder.with_name(f".{folder.name}.partial")
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir(parents=True)
        with closing(gym.make(spec, max_episode_steps=EPISODE_STEPS, disable_env_checker=True)) as env:
            storage = MinariStorage.new(partial.absolute() / "data", env.observation_space, env.action_space, spec)
            storage.update_metadata({"dataset_id": "spa-ray/maze-v0", "minari_version": minari.__version__})
            storage.update_episodes([self._wander(env, cells, rng) for _ in range(self.episodes)])
        partial.rename(folder)

    def _wander(self, env: Any, cells: list[Cell], rng: np.random.Generator) -> EpisodeBuffer:
        """Steer from cell to cell, toward one random destination after another."""
        centre, size = env.unwrapped.maze.cell_rowcol_to_xy, env.unwrapped.maze.maze_size_scaling
        cell, way = cells[rng.integers(len(cells))], deque[Cell]()
        observation, _ = env.reset(seed=int(rng.integers(2**31)), options={"reset_cell": np.array(cell)})
        observations, actions, rewards = [observation], [], []
        waypoint = centre(cell)
        for step, noise in enumerate(rng.normal(0, self.noise, (EPISODE_STEPS, *env.action_space.shape))):
            position = observation["achieved_goal"]
            if np.hypot(*(waypoint - position)) < REACH * size:
                way = way or _way(cell, cells[rng.integers(len(cells))], cells)
                cell = way.popleft()
                waypoint = centre(cell) + size * rng.uniform(-JITTER, JITTER, 2)
            action = self.steer(observation["observation"], waypoint - position, step) + noise
            actions.append(action.clip(-1, 1).astype(np.float32))
            observation, reward, *_ = env.step(actions[-1])
            observations.append(observation)
            rewards.append(float(reward))
        return EpisodeBuffer(
            observations={key: np.stack([each[key] for each in observations]) for key in observation},
            actions=np.stack(actions),
            rewards=rewards,
            terminations=[False] * EPISODE_STEPS,
            truncations=[False] * (EPISODE_STEPS - 1) + [True],
        )


DEMO_LOG = MazeLog("PointMaze_Large-v3", (7, 9), {(5, 8), (5, 9), (5, 10), (6, 8), (7, 8), (7, 9), (7, 10)})


def _way(start: Cell, end: Cell, cells: list[Cell]) -> deque[Cell]:
    """Return the shortest way through `cells`, both ends included."""
    ways = deque([[start]])
    unseen = set(cells) - {start}
    while (way := ways.popleft())[-1] != end:
        i, j = way[-1]
        for cell in sorted(unseen & {(i - 1, j), (i + 1, j), (i, j - 1), (i, j + 1)}):
            unseen.remove(cell)
            ways.append([*way, cell])
    return deque(way)
