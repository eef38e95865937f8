"""The rows that one round brought in, and the files that hold them: one for each worker, written once."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from spa_ray.data.transitions import Transitions, concatenate
from spa_ray.files import make_folder, pack, unpack, write_atomically

ROWS = "rows"


@dataclass(frozen=True)
class Harvest:
    round: int
    rows: Transitions
    worker_rows: list[int]
    """How many of the rows, in order, each worker collected."""

    @cached_property
    def files(self) -> list[str | None]:
        """The name of each worker's file."""
        return [file_name(self.round, w, self.of_worker(w)) if n else None for w, n in enumerate(self.worker_rows)]

    def of_worker(self, worker: int) -> Transitions:
        return self.rows.take(slice(sum(self.worker_rows[:worker]), sum(self.worker_rows[: worker + 1])))

    @classmethod
    def load(cls, folder: Path, round_: int, files: list[str | None]) -> Harvest:
        parts = [load_rows(folder, name) if name else None for name in files]
        return cls(round_, concatenate([part for part in parts if part]), [len(part or ()) for part in parts])


def file_name(round_: int, worker: int, rows: Transitions) -> str:
    """Return a name that no other content has, so that a file of that name need not be written again."""
    return f"round-{round_:06d}-worker-{worker}-{rows.fingerprint()[:12]}.safetensors"


def save_rows(folder: Path, name: str, rows: Transitions) -> Path:
    write_atomically(path := make_folder(folder / ROWS) / name, pack(rows.arrays(), {}))
    return path


def load_rows(folder: Path, name: str) -> Transitions:
    return Transitions(**unpack(folder / ROWS / name)[0])  # type: ignore[arg-type]
