"""Writing files so that a crash leaves the old version or the new one, never half of either."""

import json
import os
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from spa_ray.errors import UserError

Arrays = dict[str, np.ndarray]

FORMAT = 1
"""The version of what `pack` writes. Raise it, with a migration, when the contents of a stored file change."""


def write_atomically(path: Path, content: bytes) -> None:
    partial = path.with_name(f".{path.name}.partial")
    with partial.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    partial.replace(path)


def pack(arrays: Arrays, facts: dict[str, Any]) -> bytes:
    """Encode arrays as safetensors, with `facts` as JSON in the header."""
    contiguous = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    return safetensors.numpy.save(contiguous, metadata={"spa_ray": json.dumps({"format": FORMAT} | facts)})


def unpack(path: Path) -> tuple[Arrays, dict[str, Any]]:
    """Read what `pack` wrote."""
    try:
        with safetensors.safe_open(path, "numpy") as file:
            arrays, facts = file.get_tensors(), json.loads((file.metadata() or {})["spa_ray"])
    except (OSError, KeyError, safetensors.SafetensorError) as error:
        raise UserError(f"Cannot read {path} as a spa-ray file ({error}). Restore it from a copy.") from error
    if facts["format"] > FORMAT:
        raise UserError(f"A later version of spa-ray wrote {path}. Upgrade spa-ray to open it.")
    return arrays, facts


def prefixed(prefix: str, arrays: Arrays) -> Arrays:
    """Put arrays in a group, so that they can share a file with others."""
    return {f"{prefix}.{name}": array for name, array in arrays.items()}


def group(prefix: str, arrays: Arrays) -> Arrays:
    """Undo `prefixed`, and leave the other groups out."""
    return {name.removeprefix(f"{prefix}."): array for name, array in arrays.items() if name.startswith(f"{prefix}.")}
