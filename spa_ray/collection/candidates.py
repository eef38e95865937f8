"""The starts that a round may choose from."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from spa_ray.data.scaling import standardiser
from spa_ray.data.transitions import Transitions

FALL_STEPS = 30
"""No start is taken this close to a termination, which is often past saving."""
CROWD = 3
"""Candidates are near-duplicates when they are as close as the typical one is to its CROWD-th neighbour."""


@dataclass(frozen=True)
class Candidates:
    observations: np.ndarray
    states: list[np.ndarray]
    episodes: np.ndarray | None = None
    """For starts from the buffer, the episodes that they lie in."""


class EnvStarts:
    """Starts that the env offered: a maze's free cells."""

    def __init__(self, observations: np.ndarray, states: np.ndarray) -> None:
        self._observations, self._states = observations, states

    def add(self, rows: Transitions) -> None:
        """New rows change nothing here."""

    def draw(self, count: int, rng: np.random.Generator) -> Candidates | None:
        chosen = rng.choice(len(self._states), min(count, len(self._states)), replace=False)
        return Candidates(self._observations[chosen], list(self._states[chosen]))


class BufferStarts:
    """Logged and collected rows whose simulator state is known."""

    def __init__(self, log: Transitions) -> None:
        self._parts: list[tuple[Transitions, np.ndarray, np.ndarray]] = []
        self._offsets, self._episodes = [0], 0
        self.add(log)

    def add(self, rows: Transitions) -> None:
        episodes, ends = rows.episodes, rows.ends
        if rows.states is not None:
            end = ends[episodes]
            usable = np.flatnonzero(~rows.terminals[end] | (end - np.arange(len(rows)) >= FALL_STEPS))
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
