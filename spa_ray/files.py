"""Writing files so that a crash leaves the old version or the new one, and reading them so that damage shows."""

import json
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from spa_ray.errors import DamageError, UserError

Arrays = dict[str, np.ndarray]

FORMAT = 1
"""The version of docs/format.md. Raise it, with a migration and new fixtures, when what a run stores changes."""


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Name the file and the cause if a write fails, as it does on a full disk."""
    try:
        yield
    except OSError as error:
        raise UserError(
            f"Cannot write {path}: {error.strerror}. What was written before is kept. "
            "Make room or correct the path, and repeat the command."
        ) from error


def write_atomically(path: Path, content: bytes, keep_as: Path | None = None) -> None:
    """Replace a file in one step. `keep_as` is where the old version goes."""
    partial = path.with_name(f".{path.name}.partial")
    with writing(path):
        file = partial.open("wb")
        try:
            with file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            if keep_as and path.exists():
                path.replace(keep_as)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


def make_folder(path: Path) -> Path:
    with writing(path):
        path.mkdir(parents=True, exist_ok=True)
    return path


def write_json(path: Path, content: dict[str, Any]) -> None:
    write_atomically(path, json.dumps(content, indent=2).encode() + b"\n")


def pack(arrays: Arrays, facts: dict[str, Any]) -> bytes:
    """Encode arrays as safetensors, with `facts` as JSON in the header."""
    contiguous = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    text = json.dumps({"format": FORMAT} | facts)
    return safetensors.numpy.save(contiguous, metadata={"spa_ray": text, "crc32": _checksum(text, contiguous)})


def unpack(path: Path) -> tuple[Arrays, dict[str, Any]]:
    """Read what `pack` wrote."""
    try:
        with safetensors.safe_open(path, "numpy") as file:
            arrays, header = file.get_tensors(), file.metadata() or {}
        facts = json.loads(header["spa_ray"])
        is_whole = facts["format"] > FORMAT or header["crc32"] == _checksum(header["spa_ray"], arrays)
    except (OSError, KeyError, ValueError, safetensors.SafetensorError) as error:
        raise DamageError(f"Cannot read {path} as a spa-ray file ({error}). Restore it from a copy.") from error
    if not is_whole:
        raise DamageError(f"{path} is damaged: its checksum is wrong. Restore it from a copy.")
    check_format(facts, path)
    return arrays, facts


def check_format(facts: dict[str, Any], path: Path) -> None:
    if facts["format"] > FORMAT:
        raise UserError(f"A later version of spa-ray wrote {path}. Upgrade spa-ray to open it.")


def prefixed(prefix: str, arrays: Arrays) -> Arrays:
    """Put arrays in a group, so that they can share a file with others."""
    return {f"{prefix}.{name}": array for name, array in arrays.items()}


def group(prefix: str, arrays: Arrays) -> Arrays:
    """Undo `prefixed`, and leave the other groups out."""
    return {name.removeprefix(f"{prefix}."): array for name, array in arrays.items() if name.startswith(f"{prefix}.")}


def _checksum(text: str, arrays: Arrays) -> str:
    checksum = zlib.crc32(text.encode())
    for name in sorted(arrays):
        checksum = zlib.crc32(arrays[name].tobytes(), zlib.crc32(name.encode(), checksum))
    return f"{checksum:08x}"
