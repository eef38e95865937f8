"""From what a user gives as `dataset` to transitions."""

import os
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from spa_ray.data.checks import without_missing
from spa_ray.data.origin import SOURCE_STRIDE, Dropped, Origin
from spa_ray.data.readers.arrays import read_arrays
from spa_ray.data.transitions import Transitions, concatenate
from spa_ray.errors import UserError
from spa_ray.settings import make_settings
from spa_ray.settings.schema import Data
from spa_ray.storage import fetch

_TABLES = (".csv", ".tsv", ".txt", ".parquet")
_FOR_TABLES = ("observations", "actions", "reward", "time", "episode", "terminal", "max_gap", "time_format", "decimal")
MINARI_ID = re.compile(r"([-\w]+/)*[-\w]+-v\d+")


def load_dataset(source: Any, *, states: bool = True, **settings: Any) -> Transitions:
    """Read a dataset, or a list of them, in its own units and row order.

    `source` is a Minari id, folder or dataset; an .npz, HDF5, CSV or Parquet file; a data frame; or a dict of arrays.
    `settings` are those of the group `data`. Without `states` MuJoCo's are left out, which can halve the memory.
    """
    options = make_settings({"data": settings}).data
    sources = list(source) if isinstance(source, list | tuple) else [source]
    if not sources:
        raise UserError("The list of datasets is empty. Name at least one.")
    parts = [without_missing(_read(each, options, states), options.drop_missing) for each in sources]
    if not any(part.origin.observation_names for part in parts):
        for name in _FOR_TABLES:
            if getattr(options, name) is not None:
                raise UserError(f"data.{name} is for tables, and {parts[0].origin.name} is none. Leave it out.")
    return parts[0] if len(parts) == 1 else _join(parts)


def _read(source: Any, options: Data, states: bool) -> Transitions:
    if isinstance(source, str | os.PathLike):
        return _read_named(str(source), options, states)
    if isinstance(source, Transitions) and source.origin.name != Origin.name:
        return source
    if isinstance(source, Transitions):  # Put together by hand, so its shapes and types are still unchecked.
        source = {"simulator_states" if name == "states" else name: array for name, array in source.arrays().items()}
    if isinstance(source, Mapping):
        return _read_mapping(source, states)
    if hasattr(source, "__arrow_c_stream__"):  # A data frame of pandas, Polars or Arrow.
        from spa_ray.data.readers.tables import read_table

        return read_table(source, "the data frame", options)
    if hasattr(source, "iterate_episodes"):
        from spa_ray.data.readers.minari_folder import read_minari

        return read_minari(source, source.id, states)
    raise UserError(f"A dataset cannot be a {type(source).__name__}. Give a path, a Minari id or a dict of arrays.")


def _read_mapping(arrays: Mapping[str, Any], states: bool) -> Transitions:
    try:
        return read_arrays(arrays, Origin("the log"), states)
    except UserError:
        raise
    except ValueError as error:
        raise UserError(f"Cannot read the log ({error}). Join the episodes, with one row a step.") from error


def _read_named(name: str, options: Data, states: bool) -> Transitions:
    path = fetch(name)
    if not path.is_file() or path.name == "main_data.hdf5":
        folder = _minari_folder(path.parent if path.is_file() else path, name)
        from spa_ray.data.readers.minari_folder import read_minari

        return read_minari(folder, name, states)
    suffix = path.suffix.lower()
    if suffix == ".npz":
        from spa_ray.data.readers.npz import read_npz

        return read_npz(path, name, states)
    if suffix in (".hdf5", ".h5"):
        from spa_ray.data.readers.hdf5 import read_hdf5

        return read_hdf5(path, name, states)
    if suffix in _TABLES:
        from spa_ray.data.readers.tables import read_table

        return read_table(path, name, options)
    raise UserError(f"Cannot read {name}: give an .npz, .hdf5, .csv or .parquet file, or a Minari id or folder.")


def _minari_folder(path: Path, name: str) -> Path:
    for folder in (path / "data", path):
        if (folder / "metadata.json").is_file():
            return folder
    if MINARI_ID.fullmatch(name):
        from spa_ray.data.readers.minari_ids import find_or_download

        return find_or_download(name)
    if path.is_dir():
        raise UserError(f"The folder {name} is not a Minari dataset. Give the folder that holds data/metadata.json.")
    raise UserError(
        f"The dataset {name} does not exist (looked for {path.absolute()}). Check the path; a Minari id ends in "
        "its version, such as -v0."
    )


def _join(parts: list[Transitions]) -> Transitions:
    """Put several datasets one after another, under the first description of their env."""
    model = next((part for part in parts if part.origin.layout), parts[0])
    named = next((part.origin for part in parts if part.origin.observation_names), model.origin)
    numbered = [
        replace(_arranged_like(model, part), numbers=i * SOURCE_STRIDE + part.numbers_of(np.arange(len(part))))
        for i, part in enumerate(parts)
    ]
    origin = replace(
        model.origin,
        name=" + ".join(part.origin.name for part in parts),
        env_spec=next((part.origin.env_spec for part in parts if part.origin.env_spec), None),
        observation_names=named.observation_names,
        action_names=named.action_names,
        places=tuple(f"{part.origin.places[0]} of {part.origin.name}" for part in parts),
        dropped=tuple(
            Dropped(reason, i * SOURCE_STRIDE + numbers)
            for i, part in enumerate(parts)
            for reason, numbers in part.origin.dropped
        ),
    )
    return replace(concatenate(numbered), origin=origin)


def _arranged_like(model: Transitions, part: Transitions) -> Transitions:
    widths = [(each.observations.shape[1], each.actions.shape[1]) for each in (model, part)]
    wanted, own = model.origin.layout, part.origin.layout
    if widths[0] != widths[1] or (wanted and own and set(wanted.parts) != set(own.parts)):
        raise UserError(
            f"{model.origin.name} and {part.origin.name} have different columns (observations and actions: "
            f"{widths[0]} and {widths[1]}). List only datasets of one task."
        )
    if part.states is not None and (model.states is None or model.states.shape[1] != part.states.shape[1]):
        part = replace(part, states=None)
    if not (wanted and own) or wanted == own:
        return part
    order = [column for keys, _ in wanted.parts for column in own.columns(*keys)]
    return replace(part, observations=part.observations[:, order], next_observations=part.next_observations[:, order])
