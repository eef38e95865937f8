"""Normalised scores: 0 at a random policy's return and 100 at an expert's."""

from typing import NamedTuple

# From "D4RL: Datasets for Deep Data-Driven Reinforcement Learning".
_D4RL = {
    "Ant": (-325.6, 3879.7),
    "HalfCheetah": (-280.178953, 12135.0),
    "Hopper": (-20.272305, 3234.3),
    "Walker2d": (1.629008, 4592.3),
    "PointMaze_UMaze": (23.85, 161.86),
    "PointMaze_Medium": (13.13, 277.39),
    "PointMaze_Large": (6.7, 273.99),
    "PointMaze_UMazeDense": (68.54, 193.66),
    "PointMaze_MediumDense": (44.26, 297.46),
    "PointMaze_LargeDense": (30.57, 303.49),
}


class References(NamedTuple):
    low: float
    high: float
    source: str

    def score(self, episode_return: float) -> float:
        return 100 * (episode_return - self.low) / (self.high - self.low)


def d4rl_references(env_name: str) -> References | None:
    """Look an env up by its name without the version."""
    return References(*_D4RL[env_name], "D4RL") if env_name in _D4RL else None
