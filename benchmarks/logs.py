"""The datasets that the benchmarks of planning make for themselves. They are kept under runs/."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.timing import ROOT
from spa_ray.runs.maze_logs import DEMO_LOG, MazeLog

LEGS, BEND = np.array([-1, 1, 3, 5]) * np.pi / 4, np.array([1, 1, -1, -1])
"""For each leg, in the order of the actions: where it points, and which way its ankle bends."""


def trot(body: np.ndarray, offset: np.ndarray, step: int) -> np.ndarray:
    """Walk an ant toward a waypoint. Opposite legs swing together, each as far as it lies across the way."""
    w, x, y, z = body[1:5]
    heading = np.arctan2(offset[1], offset[0]) - np.arctan2(2 * (w * z + x * y), 1 - 2 * (y * y + z * z))
    phase = 2 * np.pi * step / 12 + np.pi * np.arange(4)
    hips, ankles = 0.7 * np.sin(heading - LEGS) * np.sin(phase), BEND * (0.72 - 0.2 * np.cos(phase - 0.9))
    return 0.8 * (np.column_stack([hips, ankles]).ravel() - np.roll(body[5:13], 2)) - 0.06 * np.roll(body[19:27], 2)


LOGS = {
    "large": DEMO_LOG,
    "medium": MazeLog("PointMaze_Medium-v3", (6, 6), {(4, 6), (5, 6), (6, 5), (6, 6)}, episodes=300),
    "ant": MazeLog("AntMaze_UMaze-v4", (1, 1), {(1, 1)}, steer=trot, noise=0.1),
}
LOGS["large-whole"] = replace(LOGS["large"], missing=set())
LOGS["medium-whole"] = replace(LOGS["medium"], missing=set())
LOGS["medium-dense-whole"] = replace(LOGS["medium-whole"], env="PointMaze_MediumDense-v3")
LOGS["ant-whole"] = replace(LOGS["ant"], missing=set())
LOGS["ant-v5-whole"] = replace(LOGS["ant-whole"], env="AntMaze_UMaze-v5")


def log(name: str) -> Path:
    if not (folder := ROOT / "runs/logs" / name).exists():
        LOGS[name].write(folder, seed=0)
    return folder
