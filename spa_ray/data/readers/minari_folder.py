"""Reading a Minari dataset.

Minari's own iterator decodes every entry of `infos`, which can be most of a dataset, so the files are opened here.
"""

import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import minari
import numpy as np
from minari.dataset.minari_storage import MinariStorage

from spa_ray.data.memory import check_fits
from spa_ray.data.origin import Origin
from spa_ray.data.transitions import Transitions
from spa_ray.envs.scores import References
from spa_ray.envs.spaces import action_bounds, layout_of
from spa_ray.envs.specs import check_stored_spec
from spa_ray.errors import UserError

Episode = Callable[..., np.ndarray]
"""From the keys of a column to its values in one episode. A column that is not there raises KeyError."""


def read_minari(source: Path | minari.MinariDataset, name: str, states: bool) -> Transitions:
    """Read an open dataset, or the one whose metadata.json lies in a folder."""
    try:
        dataset = _open(source) if isinstance(source, Path) else source
        return _gather(dataset, _origin(dataset, name), states)
    except UserError:
        raise
    except (OSError, KeyError, RuntimeError, ValueError) as error:
        raise UserError(f"Cannot read the Minari dataset {name} ({error}). Download or copy it again.") from error


def _open(folder: Path) -> minari.MinariDataset:
    metadata = MinariStorage.read_raw_metadata(folder)
    if not {"observation_space", "action_space"} <= metadata.keys():  # Minari will build the env to learn them.
        check_stored_spec(json.loads(metadata["env_spec"]))
    return minari.MinariDataset(folder)


def _origin(dataset: minari.MinariDataset, name: str) -> Origin:
    metadata = dataset.storage.metadata
    low, high = metadata.get("ref_min_score"), metadata.get("ref_max_score")
    return Origin(
        name=name,
        env_spec=dataset._eval_env_spec or dataset.env_spec,  # Minari has no public name for the first.
        action_bounds=action_bounds(dataset.action_space, name),
        layout=layout_of(dataset.observation_space, name),
        references=References(low, high, "the dataset") if low is not None and high not in (None, low) else None,
    )


def _gather(dataset: minari.MinariDataset, origin: Origin, states: bool) -> Transitions:
    """Fill the columns episode by episode, so that the data is in memory only once."""
    assert origin.layout is not None
    rows, width, action_width = int(dataset.total_steps), origin.layout.size, dataset.action_space.low.size
    check_fits(origin.name, 4 * rows * (2 * width + action_width + 2))
    observations, following, actions = (np.empty((rows, size), np.float32) for size in (width, width, action_width))
    rewards, (terminals, timeouts, unpaired) = np.empty(rows, np.float32), np.zeros((3, rows), dtype=bool)
    known_states, short, end = None, [], 0
    for number, episode in zip(dataset.episode_indices, _episodes(dataset), strict=True):
        own_rewards = episode("rewards").ravel()
        if not (steps := len(own_rewards)):
            continue
        parts = [episode("observations", *part.keys) for part in origin.layout.parts]
        path = np.hstack([part.reshape(len(part), -1) for part in parts], dtype=np.float32)
        if len(path) not in (steps, steps + 1):
            raise UserError(
                f"Episode {number} of {origin.name} has {len(path)} observations for {steps} steps. "
                "It needs one more observation than steps."
            )
        span, end = slice(end, end + steps), end + steps
        observations[span], following[span][: len(path) - 1] = path[:steps], path[1:]
        actions[span], rewards[span] = episode("actions").reshape(steps, -1), own_rewards
        terminals[span], timeouts[span] = episode("terminations").ravel(), episode("truncations").ravel()
        timeouts[end - 1], unpaired[end - 1] = True, len(path) == steps
        short += [number] * (len(path) == steps)
        if states := states and (own := _states(episode, steps)) is not None:
            known_states = np.empty((rows, own.shape[1])) if known_states is None else known_states
            known_states[span] = own

    columns = observations, actions, rewards, following, terminals, timeouts & ~terminals
    data = Transitions(*columns, states=known_states if states else None, origin=origin).take(slice(end))
    named = ", ".join(map(str, short[:10])) + ", ..." * (len(short) > 10)
    return data.drop(unpaired[:end], f"the last observation is missing from episode {named}")


def _states(episode: Episode, steps: int) -> np.ndarray | None:
    """Infos line up with observations only if the one from `reset` is among them."""
    for names in (("qpos", "qvel"), ("simulator_state",)):
        with suppress(KeyError):
            parts = [episode("infos", name) for name in names]
            if all(len(part) == steps + 1 for part in parts):
                return np.column_stack(parts)[:steps]
    return None


def _episodes(dataset: minari.MinariDataset) -> Iterator[Episode]:
    folder, form = dataset.storage.data_path, dataset.storage.FORMAT
    if form == "hdf5":
        with h5py.File(folder / "main_data.hdf5", "r") as file:
            yield from (partial(_hdf5_column, file, f"episode_{number}") for number in dataset.episode_indices)
        return
    import pyarrow.dataset

    for number in dataset.episode_indices:
        home = folder / str(number)
        files = pyarrow.dataset.dataset(home, format=form, ignore_prefixes=["_", ".", "metadata.json"])
        steps = json.loads((home / "metadata.json").read_bytes())["total_steps"]
        yield partial(_arrow_column, files.to_table(use_threads=False), steps)


def _hdf5_column(file: h5py.File, *keys: str) -> np.ndarray:
    stored = h5py.h5d.open(file.id, "/".join(keys).encode())  # On short episodes h5py's objects cost more than reading.
    values = np.empty(stored.shape, stored.dtype)
    stored.read(h5py.h5s.ALL, h5py.h5s.ALL, values)
    return values


def _arrow_column(table: Any, steps: int, name: str, *keys: str) -> np.ndarray:
    column = table[name].combine_chunks()
    for key in keys:
        column = column.field(key)
    values = (column.flatten() if column.type.num_fields else column).to_numpy(zero_copy_only=False)
    # The other columns are padded to the length of these two.
    return values.reshape(len(column), -1)[: None if name in ("observations", "infos") else steps]
