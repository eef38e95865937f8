"""From what a user names as `dataset` to transitions."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from minari.storage import get_dataset_path

from spa_ray.data.checks import check_finite
from spa_ray.data.flat_format import read_npz
from spa_ray.data.minari_format import read_minari
from spa_ray.data.transitions import Transitions, concatenate
from spa_ray.errors import UserError

Source = str | os.PathLike[str]


def load_dataset(source: Source | Sequence[Source], *, states: bool = True) -> Transitions:
    """Read a Minari id or folder, an `.npz` file, or a list of them, in the file's own units and row order.

    Without `states`, the simulator's states are left out, which can halve the memory.
    """
    parts = [_read(str(name), states) for name in ([source] if isinstance(source, str | os.PathLike) else source)]
    if not parts:
        raise UserError("The list of datasets is empty. Name at least one.")
    for part in parts:
        check_finite(part)
        _check_alike(parts[0], part)
    described = next((part.origin for part in parts if part.origin.layout), parts[0].origin)
    return replace(concatenate(parts), origin=replace(described, name=" + ".join(part.origin.name for part in parts)))


def _read(name: str, states: bool) -> Transitions:
    path = Path(name).expanduser()
    if path.is_file() and path.suffix.lower() == ".npz":
        return read_npz(path, name, states)
    if path.is_file():
        raise UserError(f"Cannot read {name}: give an .npz file, or a Minari dataset's id or folder.")
    for folder in (path / "data", path, get_dataset_path(name) / "data"):
        if (folder / "metadata.json").is_file():
            return read_minari(folder, name, states)
    if path.is_dir():
        raise UserError(f"The folder {name} is not a Minari dataset. Give the folder that holds data/metadata.json.")
    if path.suffix or path.is_absolute():
        raise UserError(f"The dataset {name} does not exist (looked for {path.absolute()}). Check the path.")
    raise UserError(
        f"The dataset {name} is not a file or folder here, nor a Minari id in {get_dataset_path()}. "
        f"Check the name, or fetch it with `minari download {name}`."
    )


def _check_alike(first: Transitions, other: Transitions) -> None:
    widths = [(part.observations.shape[1], part.actions.shape[1]) for part in (first, other)]
    layouts = {part.origin.layout for part in (first, other)} - {None}
    if widths[0] != widths[1] or len(layouts) > 1:
        raise UserError(
            f"{first.origin.name} and {other.origin.name} have different columns (observations and actions: "
            f"{widths[0]} and {widths[1]}). List only datasets of one task."
        )
