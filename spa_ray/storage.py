"""Addresses such as `s3://bucket/runs/arm`. All work is done on local copies."""

import hashlib
import os
import re
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import Any

from spa_ray.errors import UserError
from spa_ray.files import make_folder

_OWNER = ".owner"


def is_address(name: object) -> bool:
    return isinstance(name, str) and bool(re.match(r"[a-z][a-z0-9]+://", name))


def fetch(name: str | os.PathLike[str]) -> Path:
    """Return the path of a local file or folder, or of an up-to-date copy of a remote one."""
    if not is_address(name):
        return Path(name).expanduser()
    from filelock import FileLock

    mirror = Mirror(str(name), "copies")
    with FileLock(make_folder(mirror.path.parent) / ".lock"):
        mirror.pull()
    if not mirror.path.exists():
        raise UserError(f"There is nothing at {name}. Check the address.")
    return mirror.path


def exists(name: str) -> bool:
    return bool(Mirror(name, "copies").listing()) if is_address(name) else Path(name).expanduser().exists()


def lasting(path: Path) -> Path:
    """Move a path out of a Ray job's working directory, which Ray deletes, to the same place under ~/spa-ray."""
    parts = Path(os.path.normpath(path.absolute())).parts
    if "working_dir_files" not in parts or "runtime_resources" not in parts:
        return path
    return Path.home().joinpath("spa-ray", *parts[parts.index("working_dir_files") + 2 :])


class Mirror:
    """A remote file or folder and its copy in the user's cache. `names` are the entries that it covers."""

    def __init__(self, address: str, purpose: str, names: Iterable[str] = ("",)) -> None:
        from pyarrow import fs

        if re.match(r"[^/]*//[^/]*:.*@", address):
            raise UserError("An address holds a key, which a run would store. Give it in AWS_SECRET_ACCESS_KEY.")
        self.address, self._names = address.rstrip("/"), tuple(names)
        scheme, _, rest = self.address.partition("://")
        with self._reaching():  # Only the bucket is parsed as a URI, so that keys may hold spaces and per cent signs.
            bucket, slash, key = rest.partition("/")
            options = "?allow_delayed_open=true" * (scheme == "s3")  # One request for a small file, and not three.
            self._remote, root = fs.FileSystem.from_uri(f"{scheme}://{bucket or '/'}{options}")
            self._root = PurePosixPath(root + slash + key if bucket else rest)
        cache = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser() / "spa-ray" / purpose
        self.path = cache / hashlib.sha256(self.address.encode()).hexdigest()[:16] / self._root.name
        self._token = uuid.uuid4().hex.encode()
        self._mirrored: dict[Path, tuple[int, int]] = {}

    def listing(self) -> dict[Path, Any]:
        """Return the remote files, by the path of their copies."""
        from pyarrow import fs

        with self._reaching():
            found = self._remote.get_file_info([str(self._root / name) for name in self._names])
            for folder in [entry for entry in found if entry.type == fs.FileType.Directory]:
                found += self._remote.get_file_info(fs.FileSelector(folder.path, recursive=True))
        keys = {PurePosixPath(entry.path).relative_to(self._root): entry for entry in found if entry.is_file}
        return {self.path / key: entry for key, entry in keys.items() if ".." not in key.parts}

    def pull(self) -> None:
        """Make the copy equal to what is stored."""
        listing = self.listing()
        for path in self._files() - listing.keys():
            path.unlink()
        for path, entry in listing.items():
            if not path.exists() or _stamp(path) != (entry.size, entry.mtime_ns):
                make_folder(path.parent)
                with self._reaching(), self._remote.open_input_file(entry.path) as source, path.open("wb") as copy:
                    shutil.copyfileobj(source, copy, 2**24)
                os.utime(path, ns=(entry.mtime_ns, entry.mtime_ns))
        self._mirrored = {path: _stamp(path) for path in listing}

    def take_over(self) -> None:
        """Become the one writer. A lock would outlive a pre-empted machine, so the earlier writer has to yield."""
        self._write(_OWNER, self._token)

    def push(self, *paths: Path) -> None:
        """Store these files, in this order."""
        with self._reaching(), self._remote.open_input_file(str(self._root / _OWNER)) as owner:
            if owner.read() != self._token:
                raise UserError(f"Another process has begun to write to {self.address}, so this one stops.")
        for path in paths:
            stamp = _stamp(path)
            self._write(path.relative_to(self.path).as_posix(), path.read_bytes())
            self._mirrored[path] = stamp

    def push_changes(self, last: Iterable[Path] = ()) -> None:
        """Store what has changed, with `last` at the end, and then remove what the copy no longer holds."""
        files = self._files()
        changed = {path for path in files if _stamp(path) != self._mirrored.get(path)}
        closing = [path for path in last if path in changed]
        self.push(*sorted(changed.difference(closing)), *closing)
        for path in [path for path in list(self._mirrored) if not path.exists()]:
            with self._reaching(), suppress(FileNotFoundError):
                self._remote.delete_file(str(self._root / path.relative_to(self.path).as_posix()))
            del self._mirrored[path]

    def _files(self) -> set[Path]:
        paths = (path for name in self._names for path in (self.path / name, *(self.path / name).rglob("*")))
        return {path for path in paths if not path.name.endswith(".partial") and path.is_file()}

    def _write(self, key: str, content: bytes) -> None:
        with self._reaching(), self._remote.open_output_stream(str(self._root / key), compression=None) as file:
            file.write(content)

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except UserError:
            raise
        except (OSError, ValueError) as error:
            raise UserError(
                f"Cannot use {self.address} ({error}). Check the address, the credentials and AWS_ENDPOINT_URL."
            ) from error


def _stamp(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns
