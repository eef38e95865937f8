"""Uncertainty as the widest gap in the data, over many views of the observation.

Among many columns, every row is far from its neighbours, and a hole in two of them hardly adds to that. So each
column, pairs of columns and the length of each two adjacent ones are searched by themselves too.
"""

import numpy as np
from scipy.spatial import KDTree

from spa_ray.data.transitions import Transitions
from spa_ray.uncertainty.estimator import Estimator
from spa_ray.uncertainty.guide import Guide
from spa_ray.uncertainty.neighbours import Neighbours

PAIRS = 64
"""Adjacent columns are always paired, and those further apart as long as that makes no more pairs than this."""
SHELL, POWER = 24, 0.7
"""A gap is measured against this power of the room that the nearest SHELL rows take."""
SEARCHES = (32, 128, 1024, 4096)
"""How many neighbours are looked through in turn, for SHELL from other episodes."""
USUAL, TRIED = 0.99, 1024
"""Each view's unit is this quantile of its gaps, at that many logged rows."""
MOST_POINTS = 16_000_000
"""Over all views. A log that would have more is thinned for them."""
LEAF = 1024
"""The fewest new rows that get trees of their own for good."""


class Gaps(Estimator):
    def __init__(self, data: Transitions) -> None:
        super().__init__(data)
        self._whole, self._rows = Neighbours(data), 0
        self._pairs_of_columns = _pair_up(width := len(self._mean))
        self._stride = -(-len(data) * (2 * width + len(self._pairs_of_columns)) // MOST_POINTS)
        self._points, self._episodes = np.empty((0, width), np.float32), np.empty(0, np.int64)
        self._episode_count = 0
        self._keep(data)
        self._logged = len(self._points)
        self._trees: dict[tuple[int, int], list[KDTree]] = {}
        tried = np.unique(np.linspace(0, len(data) - 1, TRIED, dtype=int))
        gaps = self._gaps(self._standardise(data.observations[tried]), data.episodes[tried])
        self._units = np.maximum(np.quantile(gaps, USUAL, axis=0), 1e-3)

    def add(self, rows: Transitions) -> None:
        self._whole.add(rows)
        self._keep(rows)

    def guide(self, seed: int) -> Guide:
        return self._whole.guide(seed)

    def _score(self, rows: np.ndarray, episodes: np.ndarray | None) -> np.ndarray:
        return np.log1p((self._gaps(rows, episodes) / self._units).max(axis=1))

    def _keep(self, rows: Transitions) -> None:
        kept = slice(-self._rows % self._stride, None, self._stride)
        self._points = np.vstack([self._points, self._standardise(rows.observations[kept])])
        self._episodes = np.append(self._episodes, self._episode_count + rows.episodes[kept])
        self._rows, self._episode_count = self._rows + len(rows), self._episode_count + len(rows.ends)

    def _views(self, rows: np.ndarray) -> list[np.ndarray]:
        raw, spread = rows * self._spread + self._mean, self._spread
        lengths = np.hypot(raw[:, :-1], raw[:, 1:]) / np.maximum(spread[:-1], spread[1:])
        return [*rows.T[..., None], *lengths.T[..., None], *(rows[:, pair] for pair in self._pairs_of_columns)]

    def _gaps(self, rows: np.ndarray, episodes: np.ndarray | None) -> np.ndarray:
        """Return rows by views. In a hole the nearest row is far, and many more follow close behind it."""
        self._trees = {span: self._trees.get(span) or self._plant(span) for span in self._spans()}
        gaps = [self._whole._score(rows, episodes)]
        for view, queries in enumerate(self._views(rows)):
            found = [self._search(trees[view], start, queries, episodes) for (start, _), trees in self._trees.items()]
            distances = np.sort(np.hstack(found), axis=1)[:, :SHELL]
            distances[np.isinf(distances)] = 1.0  # As for `neighbours`, where the data has too few episodes.
            distances = np.maximum.accumulate(distances, axis=1)
            nearest, shell = distances[:, 0], distances[:, -1] - distances[:, 0]
            gaps.append(nearest / (shell + nearest / 100 + 1e-6) ** POWER)
        return np.column_stack(gaps)

    def _spans(self) -> list[tuple[int, int]]:
        """Split the points by their count alone, so that scores do not depend on the batches that they came in."""
        spans, end = [(0, self._logged)], len(self._points)
        while left := end - (start := spans[-1][1]):
            spans.append((start, start + (2 ** (left.bit_length() - 1) if left >= LEAF else left)))
        return spans

    def _plant(self, span: tuple[int, int]) -> list[KDTree]:
        views = self._views(self._points[slice(*span)])
        return [KDTree(view, leafsize=32, balanced_tree=False, compact_nodes=False) for view in views]

    def _search(self, tree: KDTree, start: int, queries: np.ndarray, episodes: np.ndarray | None) -> np.ndarray:
        """Return the distances to the SHELL nearest points of other episodes, padded with infinity."""
        nearest, open_ = np.full((len(queries), SHELL), np.inf), np.arange(len(queries))
        for count in (SHELL,) if episodes is None else SEARCHES:
            distances, found = tree.query(queries[open_], k=count)
            if episodes is not None:
                is_own = self._episodes[start + np.minimum(found, tree.n - 1)] == episodes[open_, None]
                # Rows that were not found are at least as far as the last that was.
                distances = np.sort(np.where(is_own, distances[:, -1:], distances), axis=1)
            nearest[open_] = distances[:, :SHELL]
            if episodes is None or count >= tree.n or not len(open_ := open_[count - is_own.sum(axis=1) < SHELL]):
                break
        return nearest


def _pair_up(width: int) -> list[list[int]]:
    pairs: list[list[int]] = []
    for apart in range(1, width):
        if apart > 1 and len(pairs) + width - apart > PAIRS:
            break
        pairs += [[i, i + apart] for i in range(width - apart)]
    return pairs
