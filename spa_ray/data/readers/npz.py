"""Reading an .npz file, without unpickling anything."""

import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy

from spa_ray.data.origin import Origin
from spa_ray.data.readers.arrays import read_arrays
from spa_ray.data.transitions import Transitions
from spa_ray.errors import UserError


class _Entry:
    """An array in the archive, of which only the header is read until numpy asks for the values."""

    def __init__(self, archive: zipfile.ZipFile, member: str) -> None:
        self._archive, self._member = archive, member
        with archive.open(member) as file:
            read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
            self.shape, _, self.dtype = read_header(file)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        with self._archive.open(self._member) as file:
            return np.asarray(npy.read_array(file, allow_pickle=False), dtype)


def read_npz(path: Path, name: str, states: bool) -> Transitions:
    try:
        with zipfile.ZipFile(path) as archive:
            members = [member for member in archive.namelist() if member.endswith(".npy")]
            return read_arrays({m.removesuffix(".npy"): _Entry(archive, m) for m in members}, Origin(name), states)
    except UserError:
        raise
    except (OSError, EOFError, ValueError, zipfile.BadZipFile, zlib.error) as error:
        raise UserError(f"Cannot read {name} ({error}). Save it again with numpy.savez, as plain arrays.") from error
