"""Reading a log of flat arrays, with one row a step."""

import warnings
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from spa_ray.data.transitions import Origin, Transitions
from spa_ray.errors import UserError

_SPELLINGS = {
    "observations": ("observations", "obs"),
    "actions": ("actions", "acts"),
    "rewards": ("rewards", "rews"),
    "next_observations": ("next_observations", "next_obs", "new_obs"),
    "terminals": ("terminals", "terminations", "terminateds", "dones"),
    "timeouts": ("timeouts", "truncations", "truncateds", "episode_terminals"),
    "episode_ids": ("episode_ids", "eps_id"),
    "qpos": ("qpos", "infos/qpos"),
    "qvel": ("qvel", "infos/qvel"),
}
_ONE_A_ROW = ("rewards", "terminals", "timeouts", "episode_ids")


def read_npz(path: Path, name: str) -> Transitions:
    """Read the arrays that we know by name. The others, pickles among them, are never opened."""
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as arrays:
            return from_arrays(arrays, Origin(name))
    except UserError:
        raise
    except (OSError, EOFError, ValueError, zipfile.BadZipFile, zlib.error) as error:
        raise UserError(f"Cannot read {name} ({error}). Save it again with numpy.savez, as plain arrays.") from error


def from_arrays(arrays: Mapping[str, np.ndarray], origin: Origin) -> Transitions:
    """Find the episodes' ends and pair each row with the observation that followed it."""
    columns = _columns(arrays, origin.name)
    observations, never = columns["observations"], np.zeros(len(columns["rewards"]), dtype=bool)
    terminals = columns.get("terminals", never)
    ends = terminals | columns.get("timeouts", never)
    ends[-1] = True
    if "episode_ids" in columns:
        ends[:-1] |= columns["episode_ids"][:-1] != columns["episode_ids"][1:]

    if "next_observations" in columns:
        following, lost = columns["next_observations"], never
        ends[:-1] |= (following[:-1] != observations[1:]).any(axis=1)
    else:
        # What followed an episode's last row is unknown. A terminal row does not need it; a cut one does.
        following, lost = observations[np.arange(len(ends)) + ~ends], ends & ~terminals
        ends[:-1] |= lost[1:]

    data = Transitions(
        observations=observations,
        actions=columns["actions"],
        rewards=columns["rewards"],
        next_observations=following,
        terminals=terminals,
        timeouts=ends & ~terminals,
        states=np.hstack([columns["qpos"], columns["qvel"]]) if {"qpos", "qvel"} <= columns.keys() else None,
        origin=origin,
    )
    if not lost.any():
        return data
    warnings.warn(
        f"{origin.name} has no next_observations, so the last rows of {lost.sum():,} cut episodes are dropped.",
        stacklevel=1,
    )
    return data.take(~lost)


def _columns(arrays: Mapping[str, np.ndarray], name: str) -> dict[str, np.ndarray]:
    """Pick the arrays, under our names, in our shapes and types."""
    keys = {ours: key for ours, spellings in _SPELLINGS.items() for key in reversed(spellings) if key in arrays}
    for needed in (["observations"], ["actions"], ["rewards"], ["terminals", "timeouts", "episode_ids"]):
        if not keys.keys() & needed:
            raise UserError(f"{name} has no array named {' or '.join(needed)}; it holds {sorted(arrays)}. Add one.")
    columns = {ours: np.atleast_1d(arrays[key]) for ours, key in keys.items()}
    rows = len(columns["actions"])
    if not rows:
        raise UserError(f"{name} holds no steps. Give a log with at least one episode.")
    if columns["actions"].dtype.kind != "f":
        raise UserError(
            f"{name} holds actions of type {columns['actions'].dtype}. spa-ray needs continuous actions, not "
            "discrete ones: if they are continuous, save them as floats."
        )
    for ours, column in columns.items():
        if len(column) != rows:
            raise UserError(
                f"{name} has {len(column):,} rows of {keys[ours]} but {rows:,} of {keys['actions']}. "
                "Every array needs one row a step."
            )
        if column.ndim > 3 or (ours in _ONE_A_ROW and column.size != rows):
            wanted = "one number" if ours in _ONE_A_ROW else "one vector, not an image,"
            raise UserError(f"{name} has {keys[ours]} of shape {column.shape}. It needs {wanted} a row.")
        column = column.reshape(rows) if ours in _ONE_A_ROW else column.reshape(rows, -1)
        if ours in ("terminals", "timeouts"):
            if len(odd := np.flatnonzero((column != 0) & (column != 1))):
                raise UserError(f"{name} has {column[odd[0]]} in {keys[ours]} at row {odd[0]}. Flags must be 0 or 1.")
            column = column.astype(bool)
        elif ours in ("observations", "actions", "rewards", "next_observations"):
            column = column.astype(np.float32, copy=False)
        columns[ours] = column
    if columns.get("next_observations", columns["observations"]).shape != columns["observations"].shape:
        raise UserError(f"In {name}, observations and next_observations differ in width. Give both the same columns.")
    return columns
