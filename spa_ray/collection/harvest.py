"""The rows that one round brought in."""

from dataclasses import dataclass
from functools import cached_property

from spa_ray.data.transitions import Transitions


@dataclass(frozen=True)
class Harvest:
    round: int
    rows: Transitions
    worker_rows: list[int]
    """How many of the rows, in order, each worker collected."""

    @cached_property
    def name(self) -> str:
        """A name that no other content has, so that a file of that name need not be written again."""
        return f"round-{self.round:06d}-{self.rows.fingerprint()[:12]}"

    def of_worker(self, worker: int) -> Transitions:
        return self.rows.take(slice(sum(self.worker_rows[:worker]), sum(self.worker_rows[: worker + 1])))
