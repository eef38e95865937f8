"""The starts that a round may choose from."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from spa_ray.data.scaling import standardiser
from spa_ray.data.transitions import Transitions
from spa_ray.planning.regions import Fence
from spa_ray.task.ground import Ground
from spa_ray.task.own_starts import Starts

FALL_STEPS = 30
"""No start is taken this close to a termination, which is often past saving."""
CROWD = 3
"""Candidates are near-duplicates when they are as close as the typical one is to its CROWD-th neighbour."""


@dataclass(frozen=True)
class Candidates:
    observations: np.ndarray
    states: list[Any]
    episodes: np.ndarray | None = None
    """For starts from the buffer, the episodes that they lie in."""
    numbers: np.ndarray | None = None
    """For starts from a pool, their rows in it."""

    def take(self, rows: np.ndarray) -> Candidates:
        labels = (None if each is None else each[rows] for each in (self.episodes, self.numbers))
        return Candidates(self.observations[rows], [self.states[i] for i in rows], *labels)


class PooledStarts:
    """Starts that the user or the env offered, such as a maze's free cells."""

    def __init__(self, starts: Starts, fence: Fence) -> None:
        self._starts, self._allowed = starts, np.flatnonzero(~fence(starts.observations))

    def add(self, rows: Transitions) -> None:
        """New rows change nothing here."""

    def draw(self, count: int, rng: np.random.Generator) -> Candidates | None:
        chosen = rng.choice(self._allowed, min(count, len(self._allowed)), replace=False)
        observations, states = self._starts
        return Candidates(
            observations[chosen], [None] * len(chosen) if states is None else list(states[chosen]), numbers=chosen
        )


class BufferStarts:
    """Logged and collected rows whose simulator state is known."""

    def __init__(self, log: Transitions, fence: Fence) -> None:
        self._fence = fence
        self._parts: list[tuple[Transitions, np.ndarray, np.ndarray]] = []
        self._offsets, self._episodes = [0], 0
        self.add(log)

    def add(self, rows: Transitions) -> None:
        episodes, ends = rows.episodes, rows.ends
        if rows.states is not None:
            end = ends[episodes]
            is_safe = ~rows.terminals[end] | (end - np.arange(len(rows)) >= FALL_STEPS)
            usable = np.flatnonzero(is_safe & ~self._fence(rows.observations))
            self._parts.append((rows, usable, self._episodes + episodes[usable]))
            self._offsets.append(self._offsets[-1] + len(usable))
        self._episodes += len(ends)

    def draw(self, count: int, rng: np.random.Generator) -> Candidates | None:
        """Draw up to `count` rows, or None while no state is known."""
        total, found = self._offsets[-1], []
        chosen = rng.choice(total, min(count, total), replace=False)
        for number, part in zip(chosen, np.searchsorted(self._offsets, chosen, side="right") - 1, strict=True):
            rows, usable, episodes = self._parts[part]
            i = number - self._offsets[part]
            assert rows.states is not None
            found.append((rows.observations[usable[i]], rows.states[usable[i]], episodes[i]))
        if not found:
            return None
        observations, states, own = zip(*found, strict=True)
        return Candidates(np.stack(observations), list(states), np.array(own))


def starts_on(ground: Ground, log: Transitions) -> PooledStarts | BufferStarts:
    return PooledStarts(ground.starts, ground.fence) if ground.starts else BufferStarts(log, ground.fence)


def thin(positions: np.ndarray, prizes: np.ndarray) -> np.ndarray:
    """Keep the best candidate of each crowd: prizes add up, but a second rollout at one spot teaches little."""
    if len(positions) <= 4 * CROWD:
        return np.arange(len(positions))
    points = positions / standardiser(positions)[1]
    tree = KDTree(points)
    crowds = tree.query_ball_point(points, np.median(tree.query(points, k=[CROWD + 1])[0]))
    kept, covered = [], np.zeros(len(points), dtype=bool)
    for i in np.argsort(-prizes, kind="stable"):
        if not covered[i]:
            kept.append(i)
            covered[crowds[i]] = True
    return np.sort(kept)
