"""How long a search may go on."""

import time
from dataclasses import dataclass


@dataclass(frozen=True)
class Effort:
    """A wall-clock deadline or, without one, an amount of work, which gives the same plan on every run."""

    deadline: float | None
    work: float
    """In CP-SAT's deterministic seconds."""
    seed: int

    @property
    def seconds_left(self) -> float:
        return float("inf") if self.deadline is None else max(self.deadline - time.monotonic(), 0)
