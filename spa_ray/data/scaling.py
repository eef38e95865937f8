"""Between the env's units and the networks'."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from spa_ray.envs.layout import Layout

CHUNK = 65_536
"""Rows handled at a time, so that no temporary is as large as the dataset."""


def standardiser(rows: np.ndarray, layout: Layout | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's mean and spread. A constant column gets a spread of 1.

    A goal gets at least the spread of the position that it is for. Otherwise the jitter of a fixed goal would
    count as much as where the agent is.
    """
    mean = rows.mean(axis=0, dtype=np.float64)
    squares = sum(np.square(rows[i : i + CHUNK] - mean).sum(axis=0) for i in range(0, len(rows), CHUNK))
    spread = np.sqrt(np.asarray(squares) / len(rows))
    if layout:
        goal, position = layout.columns("desired_goal"), layout.columns("achieved_goal")
        if len(goal) == len(position):
            spread[goal] = np.maximum(spread[goal], spread[position])
    constant = spread <= np.finfo(np.float32).eps * np.abs(mean) + 1e-12
    return mean.astype(np.float32), np.where(constant, 1, spread).astype(np.float32)


def extremes(rows: np.ndarray) -> np.ndarray:
    """Return each column's least and greatest value. numpy is many times faster on wide rows, so they are folded."""
    whole, width = len(rows) // 256 * 256, rows.shape[1]
    folded = rows[:whole].reshape(-1, 256 * width)
    parts = [rows[whole:], *(f(folded, axis=0).reshape(-1, width) for f in (np.min, np.max) if whole)]
    contenders = np.vstack(parts)
    return np.stack([contenders.min(axis=0), contenders.max(axis=0)])


def reward_scale(rewards: np.ndarray) -> float:
    """Return the factor that brings the largest reward to between 0.1 and 10, which critics learn well."""
    largest = float(np.abs(rewards).max())
    return min(max(largest, 0.1), 10) / largest if largest > 1e-12 else 1.0


@dataclass(frozen=True, eq=False)
class Scaling:
    """Observations are standardised by the log; actions are mapped from their bounds to ±1.

    Scaling in works on torch tensors too, if the fields are tensors.
    """

    observation_mean: np.ndarray
    observation_spread: np.ndarray
    action_bounds: np.ndarray
    """The lowest and the highest action, stacked, in the env's shape and type."""

    @cached_property
    def _centre_and_radius(self) -> tuple[np.ndarray, np.ndarray]:
        low, high = self.action_bounds.reshape(2, -1)
        return (high + low) / 2, (high - low) / 2

    @property
    def action_size(self) -> int:
        return self.action_bounds[0].size

    def observations_in(self, observations: Any) -> Any:
        return (observations - self.observation_mean) / self.observation_spread

    def actions_in(self, actions: Any) -> Any:
        centre, radius = self._centre_and_radius
        return ((actions - centre) / (radius + (radius == 0))).clip(-1, 1)

    def actions_out(self, actions: np.ndarray) -> np.ndarray:
        """Return actions that the env's space contains, whatever the rounding or the noise."""
        centre, radius = self._centre_and_radius
        low, high = self.action_bounds[0], self.action_bounds[1]
        actions = (centre + radius * actions).astype(low.dtype, copy=False).reshape(actions.shape[:-1] + low.shape)
        return np.minimum(np.maximum(actions, low), high)
