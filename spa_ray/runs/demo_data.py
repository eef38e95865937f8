"""The demo's dataset: a controller that wanders PointMaze large, but never enters the goal's corner."""

import shutil
from collections import deque
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import gymnasium as gym
import minari
import numpy as np
from minari.data_collector import EpisodeBuffer
from minari.dataset.minari_storage import MinariStorage

from spa_ray.envs.specs import find_spec

Cell = tuple[int, int]

GOAL = (7, 9)
CORNER = {(6, 8), (7, 8), (7, 9), (7, 10)} | {(5, column) for column in range(8, 11)}
EPISODES, EPISODE_STEPS, NOISE, JITTER = 500, 240, 0.5, 0.3


def make_demo_dataset(folder: Path, seed: int) -> None:
    """Write a Minari dataset to `folder`, whole or not at all. No row of it holds a reward."""
    spec = find_spec("PointMaze_Large-v3")
    maze = [list(row) for row in spec.kwargs["maze_map"]]
    cells = [(i, j) for i, row in enumerate(maze) for j, wall in enumerate(row) if not wall and (i, j) not in CORNER]
    maze[GOAL[0]][GOAL[1]] = "g"
    spec = replace(spec, kwargs=spec.kwargs | {"maze_map": maze, "continuing_task": True, "reset_target": False})

    rng, partial = np.random.default_rng(seed), folder.with_name(f".{folder.name}.partial")
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir(parents=True)
    with closing(gym.make(spec, max_episode_steps=EPISODE_STEPS, disable_env_checker=True)) as env:
        storage = MinariStorage.new(partial.absolute() / "data", env.observation_space, env.action_space, spec)
        storage.update_metadata({"dataset_id": "spa-ray/pointmaze-demo-v0", "minari_version": minari.__version__})
        storage.update_episodes([_wander(env, cells, rng) for _ in range(EPISODES)])
    partial.rename(folder)


def _wander(env: gym.Env, cells: list[Cell], rng: np.random.Generator) -> EpisodeBuffer:
    """Steer from cell to cell, toward one random destination after another."""
    centre = env.unwrapped.maze.cell_rowcol_to_xy  # type: ignore[attr-defined]
    cell, way = cells[rng.integers(len(cells))], deque[Cell]()
    observation, _ = env.reset(seed=int(rng.integers(2**31)), options={"reset_cell": np.array(cell)})
    observations, actions, rewards = [observation], [], []
    waypoint = centre(cell)
    for noise in rng.normal(0, NOISE, (EPISODE_STEPS, 2)):
        position, velocity = observation["observation"].reshape(2, 2)
        if np.hypot(*(waypoint - position)) < 0.4:
            way = way or _way(cell, cells[rng.integers(len(cells))], cells)
            cell = way.popleft()
            waypoint = centre(cell) + rng.uniform(-JITTER, JITTER, 2)
        actions.append((10 * (waypoint - position) - velocity + noise).clip(-1, 1).astype(np.float32))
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
