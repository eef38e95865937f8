"""Reading the HDF5 files of D4RL and d3rlpy, and any other with flat arrays."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from spa_ray.data.memory import check_fits
from spa_ray.data.origin import Origin
from spa_ray.data.readers.arrays import read_arrays
from spa_ray.data.transitions import Transitions
from spa_ray.errors import UserError, note

# The v5 envs will not do: Walker2d's changed a foot's friction, and Ant's its observation.
_D4RL_STAND_INS: dict[str, tuple[str, dict[str, Any]]] = {
    "ant": ("Ant-v4", {"use_contact_forces": True}),
    "halfcheetah": ("HalfCheetah-v4", {}),
    "hopper": ("Hopper-v4", {}),
    "walker2d": ("Walker2d-v4", {}),
}
_D4RL_NAME = re.compile(rf"({'|'.join(_D4RL_STAND_INS)})[-_](random|medium|expert|mixed|full)", re.IGNORECASE)


def read_hdf5(path: Path, name: str, states: bool) -> Transitions:
    try:
        with h5py.File(path, "r") as file:
            if "discrete_action" in file and file["discrete_action"][()]:
                raise UserError(f"{name} holds discrete actions. spa-ray needs continuous ones.")
            arrays = _join_episodes(file, name) if "num_episodes" in file and "actions_0" in file else file
            return read_arrays(arrays, _origin(path, name), states)
    except UserError:
        raise
    except (OSError, KeyError, RuntimeError, ValueError) as error:
        raise UserError(f"Cannot read {name} as HDF5 ({error}). Download or copy it again.") from error


def _origin(path: Path, name: str) -> Origin:
    """A D4RL file names its env only in its own name."""
    if not (match := _D4RL_NAME.match(path.name)):
        return Origin(name)
    import gymnasium as gym

    env_id, kwargs = _D4RL_STAND_INS[match[1].lower()]
    note(f"{name} is named like a D4RL file, so {env_id} stands in for its env, unless `env` is set.")
    return Origin(name, env_spec=replace(gym.spec(env_id), kwargs=kwargs))


def _join_episodes(file: h5py.File, name: str) -> dict[str, np.ndarray]:
    """d3rlpy 2 stores each episode's arrays apart, with one flag for its end."""
    count, names = int(file["num_episodes"][()]), ("observations", "actions", "rewards")
    parts = {column: [file[f"{column}_{i}"] for i in range(count)] for column in names}
    check_fits(name, 2 * sum(part.nbytes for column in parts.values() for part in column))
    lengths = [len(actions) for actions in parts["actions"]]
    terminals = np.zeros(sum(lengths), dtype=bool)
    terminals[np.cumsum(lengths) - 1] = [file[f"terminated_{i}"][()] for i in range(count)]
    columns = {column: np.concatenate(parts[column]) for column in names}
    return columns | {"terminals": terminals, "episode_ids": np.repeat(np.arange(count), lengths)}
