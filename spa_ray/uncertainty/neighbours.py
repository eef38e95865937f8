"""Uncertainty as the mean distance to the nearest known observations."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from spa_ray.data.transitions import Transitions
from spa_ray.uncertainty.estimator import Estimator

NEIGHBOURS = 5


class _Index(NamedTuple):
    tree: KDTree
    episodes: np.ndarray


class Neighbours(Estimator):
    """Searches exactly, so scores do not depend on the batches in which the rows arrived."""

    def __init__(self, data: Transitions) -> None:
        super().__init__(data)
        self._indexes: list[_Index] = []
        self.add(data)

    def add(self, rows: Transitions) -> None:
        points = self._standardise(rows.observations)
        episodes = rows.episodes + (self._indexes[-1].episodes[-1] + 1 if self._indexes else 0)
        # Merging only indexes of like size rebuilds each row a logarithmic number of times.
        while self._indexes and self._indexes[-1].tree.n < 2 * len(points):
            older = self._indexes.pop()
            points, episodes = np.concatenate([older.tree.data, points]), np.concatenate([older.episodes, episodes])
        self._indexes.append(_Index(KDTree(points, leafsize=64, balanced_tree=False), episodes))

    def _score(self, rows: np.ndarray, episodes: np.ndarray | None) -> np.ndarray:
        own = np.full(len(rows), -1) if episodes is None else episodes
        distances = np.hstack([_nearest(index, rows, own, 2 * NEIGHBOURS) for index in self._indexes])
        nearest = np.sort(distances, axis=1)[:, :NEIGHBOURS]
        found = np.isfinite(nearest)
        # A row whose episode is all the data has no neighbour; it counts as one spread away.
        return np.where(found.any(axis=1), nearest.sum(axis=1, where=found) / np.maximum(found.sum(axis=1), 1), 1.0)


def _nearest(index: _Index, rows: np.ndarray, own: np.ndarray, reach: int) -> np.ndarray:
    """Return each row's distances to its nearest points outside its own episode, padded with infinity."""
    distances, points = index.tree.query(rows, k=reach)
    distances[index.episodes[np.minimum(points, index.tree.n - 1)] == own[:, None]] = np.inf
    nearest = np.sort(distances, axis=1)[:, :NEIGHBOURS]
    short = np.isinf(nearest[:, -1])
    if short.any() and reach < index.tree.n:
        nearest[short] = _nearest(index, rows[short], own[short], 4 * reach)
    return nearest
