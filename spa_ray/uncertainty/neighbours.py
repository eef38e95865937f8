"""Uncertainty as the mean distance to the nearest known observations.

Every row is compared with every query, as matrix products. A k-d tree is quicker on a few columns, but from about
fifteen independent ones it prunes nothing, and is then up to a hundred times slower.
"""

import numpy as np

from spa_ray.data.scaling import CHUNK
from spa_ray.data.transitions import Transitions
from spa_ray.uncertainty.estimator import Estimator
from spa_ray.uncertainty.guide import PROBES, Guide

NEIGHBOURS = 5
BLOCK = 128
"""Rows of which only the nearest is remembered. The k nearest rows lie in the k nearest blocks."""
TILE, QUERIES = 8 * BLOCK, 256
"""The rows and the queries in one product, which stays in the cache."""
SKETCH = 16 * TILE
"""The rows that a worker's guide holds."""


class Neighbours(Estimator):
    """Searches exactly, so scores do not depend on the batches in which the rows arrived."""

    def __init__(self, data: Transitions) -> None:
        super().__init__(data)
        self._cloud = Cloud(np.empty((0, data.observations.shape[1])))
        self._episode_starts = np.zeros(1, dtype=np.int64)
        self._parts: list[Transitions] = []
        self.add(data)

    def add(self, rows: Transitions) -> None:
        self._episode_starts = np.append(self._episode_starts, self._cloud.size + rows.ends + 1)
        self._parts.append(rows)
        self._cloud.reserve(len(rows))
        for i in range(0, len(rows), CHUNK):
            self._cloud.add(self._standardise(rows.observations[i : i + CHUNK]))

    def guide(self, seed: int) -> Guide:
        """Let a random sample stand for the data, and more rows of it show how far known states are from that."""
        size, width = self._cloud.size, len(self._mean)
        probes = min(PROBES, (size + 1) // 2)
        drawn = np.random.default_rng(seed).choice(size, min(size, probes + SKETCH), replace=False)
        pairs, start = np.empty((len(drawn), width + len(self._action_mean)), np.float32), 0
        for part in self._parts:
            own = (drawn >= start) & (drawn < start + len(part))
            pairs[own] = self._pairs(part.observations[drawn[own] - start], part.actions[drawn[own] - start])
            start += len(part)
        return self._guide(Cloud(pairs[probes:, :width]), Cloud(pairs[probes:]), pairs[:probes, :width])

    def _score(self, rows: np.ndarray, episodes: np.ndarray | None) -> np.ndarray:
        return self._cloud(rows, None if episodes is None else self._episode_starts[np.c_[episodes, episodes + 1]])


class Cloud:
    """Points. Call it with rows for their mean distances to the nearest."""

    def __init__(self, points: np.ndarray) -> None:
        self.size, self._points = 0, np.empty((0, points.shape[1] + 1), np.float32)
        """Each point is followed by its squared length. Spare rows are far from everything."""
        self.reserve(len(points))
        self.add(points)

    def reserve(self, count: int) -> None:
        if (end := self.size + count) >= len(self._points):
            room = np.zeros(((end + end // 8) // TILE * TILE + TILE, self._points.shape[1]), np.float32)
            room[: self.size], room[self.size :, -1] = self._points[: self.size], np.finfo(np.float32).max
            self._points = room

    def add(self, points: np.ndarray) -> None:
        self._points[self.size :][: len(points)] = np.column_stack([points, np.einsum("ij,ij->i", points, points)])
        self.size += len(points)

    def __call__(self, rows: np.ndarray, own: np.ndarray | None = None) -> np.ndarray:
        """`own` gives each row a span of points to leave out."""
        own = np.zeros((len(rows), 2), np.int64) if own is None else own
        nearest = np.full((len(rows), NEIGHBOURS), np.inf)
        for batch in (slice(i, i + QUERIES) for i in range(0, len(rows), QUERIES)):
            nearest[batch] = self._distances(rows[batch], own[batch])
        found = np.isfinite(nearest)
        # A row whose episode is all the data has no neighbour; it counts as one spread away.
        return np.where(found.any(axis=1), nearest.sum(axis=1, where=found) / np.maximum(found.sum(axis=1), 1), 1.0)

    def _distances(self, rows: np.ndarray, own: np.ndarray) -> np.ndarray:
        """Return each row's distances to its nearest points outside the span `own`, padded with infinity."""
        points = (self._nearest_blocks(rows, own)[..., None] * BLOCK + np.arange(BLOCK)).reshape(len(rows), -1)
        gaps = self._points[points, :-1] - rows[:, None]
        squares = np.einsum("ijk,ijk->ij", gaps, gaps)
        squares[((points >= own[:, :1]) & (points < own[:, 1:])) | (points >= self.size)] = np.inf
        return np.sqrt(np.sort(squares, axis=1)[:, :NEIGHBOURS])

    def _nearest_blocks(self, rows: np.ndarray, own: np.ndarray) -> np.ndarray:
        queries = np.vstack([-2 * rows.T, np.ones(len(rows))], dtype=np.float32)
        least = []
        for start in range(0, max(self.size, 1), TILE):
            squares = self._points[start : start + TILE] @ queries  # Less each query's own, which changes no order.
            for query in np.flatnonzero((own[:, 0] < start + TILE) & (own[:, 1] > start)):
                squares[max(own[query, 0] - start, 0) : own[query, 1] - start, query] = np.inf
            least.append(squares.reshape(-1, BLOCK, len(rows)).min(axis=1))
        return np.argpartition(np.vstack(least).T.copy(), NEIGHBOURS, axis=1)[:, : NEIGHBOURS + 1]  # One for rounding.
