"""How long a search may go on."""

import math
import time


class Effort:
    """Seconds on the wall clock or, without those, an amount of work, which gives the same plan on every run.

    Work is counted in CP-SAT's deterministic seconds. What CP-SAT does not count is charged by its size.
    """

    def __init__(self, seconds: float | None, work: float, seed: int) -> None:
        self.seed = seed
        self._seconds, self._started = seconds, time.monotonic()
        self._work, self._done = work, 0.0

    @property
    def progress(self) -> float:
        """The share of the effort that is spent."""
        if self._seconds is None:
            return self._done / self._work if self._work else 1.0
        return (time.monotonic() - self._started) / self._seconds

    @property
    def is_late(self) -> bool:
        """Whether the clock has run out. Unlike the end of the work, that also stops a first plan from growing."""
        return not self.seconds_until(1)

    def seconds_until(self, progress: float) -> float:
        return math.inf if self._seconds is None else max(progress - self.progress, 0) * self._seconds

    def work_until(self, progress: float) -> float:
        return max(progress - self.progress, 0) * self._work if self._seconds is None else math.inf

    def charge(self, work: float) -> None:
        self._done += work
