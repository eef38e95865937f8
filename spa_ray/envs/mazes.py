"""A maze's walls, and the shortest ways round them."""

from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np

_CORNERS = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])


@dataclass(frozen=True, eq=False)
class Maze:
    """Square cells, centred on the origin."""

    walls: np.ndarray
    """Which cells are walls, row by row from the top."""
    cell_size: float

    @property
    def extent(self) -> tuple[float, float, float, float]:
        """Left, right, bottom and top."""
        y, x = np.array(self.walls.shape) * self.cell_size / 2
        return -x, x, -y, y

    def centre(self, cell: np.ndarray | tuple[int, int]) -> np.ndarray:
        down, right = np.add(cell, 0.5) - np.divide(self.walls.shape, 2)
        return self.cell_size * np.array([right, -down])

    def distance(self, origins: np.ndarray, destinations: np.ndarray) -> np.ndarray:
        """Return the length of the shortest way that keeps to the axes and out of the walls; infinity if there is none.

        Such a way either runs down one corridor, or passes a corner of its first cell and one of its last.
        """
        from scipy.sparse.csgraph import dijkstra

        (a, a_cells), (b, b_cells) = self._locate(origins), self._locate(destinations)
        (exits, to_exits), (entries, from_entries) = self._corners(a, a_cells), self._corners(b, b_cells)
        sources, rows = np.unique(exits, return_inverse=True)
        between = dijkstra(self._graph, directed=False, indices=sources)
        in_line = (
            self._corridors[a_cells[..., 0], a_cells[..., 1]] == self._corridors[b_cells[..., 0], b_cells[..., 1]]
        ).any(-1)
        length = np.where(in_line, np.abs(a - b).sum(-1), np.inf)
        for i, j in product(range(4), repeat=2):
            way = to_exits[..., i] + between[rows[..., i], entries[..., j]] + from_entries[..., j]
            length = np.minimum(length, way)
        return self.cell_size * length

    def _locate(self, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return positions in rows and columns, and their cells. One inside a wall gets the nearest free cell."""
        points = positions[..., ::-1] * [-1, 1] / self.cell_size + np.divide(self.walls.shape, 2)
        cells = points.clip(0, np.subtract(self.walls.shape, 1)).astype(int)
        if (walled := self.walls[cells[..., 0], cells[..., 1]]).any():
            free = np.argwhere(~self.walls)
            cells[walled] = free[np.abs(points[walled][:, None] - free - 0.5).sum(-1).argmin(-1)]
        return points, cells

    def _corners(self, points: np.ndarray, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the graph's nodes for the four corners of each point's cell, and how far they are from the point."""
        first = 4 * (cells[..., :1] * self.walls.shape[1] + cells[..., 1:])
        return first + np.arange(4), np.abs((cells - points)[..., None, :] + _CORNERS).sum(-1)

    @cached_property
    def _corridors(self) -> np.ndarray:
        """For each cell, a number for the straight corridor that it lies in, down and across."""
        down, across = np.cumsum(self.walls, axis=0), np.cumsum(self.walls, axis=1)
        rows, columns = np.indices(self.walls.shape)
        return np.stack([columns * self.walls.size + down, rows * self.walls.size + across], axis=-1)

    @cached_property
    def _graph(self) -> object:
        """Each cell has corners of its own, so that no way slips between two walls that touch at a point."""
        from scipy.sparse import csr_array

        free, width = ~self.walls, self.walls.shape[1]
        numbers = 4 * np.arange(free.size).reshape(free.shape)
        cells, left, upper = (
            numbers[free],
            numbers[:, :-1][free[:, :-1] & free[:, 1:]],
            numbers[:-1][free[:-1] & free[1:]],
        )
        sides = [(cells + a, cells + b, 1.0) for a, b in ((0, 1), (0, 2), (1, 3), (2, 3))]
        joints = [(left + a, left + 4 + a - 1, 0.0) for a in (1, 3)] + [
            (upper + a, upper + 4 * width + a - 2, 0.0) for a in (2, 3)
        ]
        tails, heads, lengths = np.hstack([np.broadcast_arrays(*edges) for edges in sides + joints])
        return csr_array((lengths, (tails.astype(np.int32), heads.astype(np.int32))), shape=(4 * free.size,) * 2)
