"""Where `out` leads: a local folder that one process writes to, mirrored if `out` is an address."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Self

from filelock import FileLock, Timeout

from spa_ray.errors import UserError
from spa_ray.storage import Mirror, is_address, lasting


@dataclass(frozen=True)
class Home:
    path: Path
    mirror: Mirror | None = None

    ENTRIES: ClassVar[tuple[str, ...]]
    """The files and folders that belong to it. The first is a JSON file that holds the text `"spa-ray":`."""

    @classmethod
    def at(cls, out: str) -> Self:
        if not is_address(out):
            return cls(lasting(Path(out).expanduser()))
        mirror = Mirror(out, "runs", cls.ENTRIES)
        return cls(mirror.path, mirror)

    def __str__(self) -> str:
        return self.mirror.address if self.mirror else str(self.path)

    @contextmanager
    def claim(self) -> Iterator[None]:
        """Create the folder, keep other processes from training in it, and bring it up to date with its mirror."""
        lock = FileLock(self.path / ".lock")
        try:
            if not self.mirror:
                self._protect_other_files()
            self.path.mkdir(parents=True, exist_ok=True)
            lock.acquire(blocking=False)
        except Timeout:
            raise UserError(f"Another process is training in {self}. Wait, or choose another `out`.") from None
        except OSError as error:
            raise UserError(f"Cannot write to {self.path}: {error.strerror}. Choose another `out`.") from error
        try:
            if self.mirror:
                self.mirror.pull()
                self._protect_other_files()
            yield
        finally:
            lock.release()

    def _protect_other_files(self) -> None:
        """Refuse a folder that is not ours, if we would replace something in it."""
        record = self.path / self.ENTRIES[0]
        if not (record.is_file() and b'"spa-ray":' in record.read_bytes()):
            for name in self.ENTRIES:
                if any(path.is_file() for path in (self.path / name, *(self.path / name).rglob("*"))):
                    raise UserError(f"{self} holds a {name} that spa-ray would replace. Choose another `out`.")
