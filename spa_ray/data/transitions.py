"""The one type for logged and collected data."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from spa_ray.data.origin import Dropped, Origin
from spa_ray.errors import note

COLUMNS = ("observations", "actions", "rewards", "next_observations", "terminals", "timeouts")


@dataclass(frozen=True, eq=False)
class Transitions:
    """Rows of experience, in the env's own units and in the order in which they happened."""

    observations: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    next_observations: np.ndarray
    terminals: np.ndarray
    """The task ended here: nothing follows, so the target does not bootstrap."""
    timeouts: np.ndarray
    """The record was cut here, by a time limit or otherwise: the target bootstraps."""
    states: np.ndarray | None = None
    """The simulator's state at each observation, where it is known."""
    numbers: np.ndarray | None = None
    """Each row's number in its source. None while they are 0, 1, 2 and so on."""
    origin: Origin = field(default_factory=Origin)

    def __len__(self) -> int:
        return len(self.rewards)

    @property
    def ends(self) -> np.ndarray:
        """The last row of each episode."""
        over = self.terminals | self.timeouts
        over[-1:] = True
        return np.flatnonzero(over)

    @property
    def starts(self) -> np.ndarray:
        """The first row of each episode."""
        return np.concatenate([[0], self.ends[:-1] + 1])

    @property
    def episodes(self) -> np.ndarray:
        """The episode of each row, counted from 0."""
        lengths = np.diff(self.ends, prepend=-1)
        return np.repeat(np.arange(len(lengths)), lengths)

    def arrays(self) -> dict[str, np.ndarray]:
        """Return the columns by name, as the constructor takes them."""
        return {name: array for name in (*COLUMNS, "states", "numbers") if (array := getattr(self, name)) is not None}

    def take(self, rows: np.ndarray | slice) -> "Transitions":
        return Transitions(**{name: array[rows] for name, array in self.arrays().items()}, origin=self.origin)

    def numbers_of(self, rows: Any) -> Any:
        return rows if self.numbers is None else self.numbers[rows]

    def place(self, row: Any) -> str:
        """Name a row as its source does."""
        return self.origin.place(self.numbers_of(row))

    def drop(self, unwanted: np.ndarray, reason: str) -> "Transitions":
        """Leave rows out, on record. The episode is cut before each, so that no target reaches across it."""
        if not unwanted.any():
            return self
        dropped = Dropped(reason, self.numbers_of(np.flatnonzero(unwanted)))
        note(
            f"{self.origin.name}: dropped {len(dropped.numbers):,} of {len(self):,} rows, since {reason} "
            f"({self.origin.sample_places(dropped.numbers)})."
        )
        return replace(
            self,
            timeouts=(self.timeouts | np.append(unwanted[1:], False)) & ~self.terminals,
            numbers=self.numbers_of(np.arange(len(self))),
            origin=replace(self.origin, dropped=(*self.origin.dropped, dropped)),
        ).take(~unwanted)

    def fingerprint(self) -> str:
        """Identify the data by its content."""
        digest = hashlib.sha256()
        for name in COLUMNS:
            digest.update(np.ascontiguousarray(getattr(self, name)).data)
        return digest.hexdigest()


def concatenate(parts: Sequence[Transitions]) -> Transitions:
    """Join whole episodes under the first part's origin. States are kept if every part has them."""
    if len(parts) == 1:
        return parts[0]
    names = [name for name in parts[0].arrays() if all(getattr(part, name) is not None for part in parts)]
    columns = {name: np.concatenate([getattr(part, name) for part in parts]) for name in names}
    return Transitions(**columns, origin=parts[0].origin)
