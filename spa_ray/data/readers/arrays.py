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


def read_npz(path: Path, name: str, states: bool) -> Transitions:
    """Read the arrays that we know by name. The others, pickles among them, are never opened."""
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as arrays:
            return _pair(_columns(arrays, name, states), Origin(name))
    except UserError:
        raise
    except (OSError, EOFError, ValueError, zipfile.BadZipFile, zlib.error) as error:
        raise UserError(f"Cannot read {name} ({error}). Save it again with numpy.savez, as plain arrays.") from error


def _pair(columns: dict[str, np.ndarray], origin: Origin) -> Transitions:
    """Find the episodes' ends and pair each row with the observation that followed it."""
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


def _columns(arrays: Mapping[str, np.ndarray], name: str, states: bool) -> dict[str, np.ndarray]:
    """Pick the arrays, under our names, in our shapes and types."""
    wanted = {ours: spellings for ours, spellings in _SPELLINGS.items() if states or ours not in ("qpos", "qvel")}
    keys = {ours: key for ours, spellings in wanted.items() for key in reversed(spellings) if key in arrays}
    for needed in (["observations"], ["actions"], ["rewards"], ["terminals", "timeouts", "episode_ids"]):
        if not keys.keys() & needed:
            raise UserError(f"{name} has no array named {' or '.join(needed)}; it holds {sorted(arrays)}. Add one.")
    columns = {ours: _column(np.atleast_1d(arrays[key]), ours, key, name) for ours, key in keys.items()}
    rows = len(columns["actions"])
    for ours, column in columns.items():
        if len(column) != rows:
            raise UserError(
                f"{name} has {len(column):,} rows of {keys[ours]} but {rows:,} of {keys['actions']}. "
                "Every array needs one row a step."
            )
    if columns.get("next_observations", columns["observations"]).shape != columns["observations"].shape:
        raise UserError(f"In {name}, observations and next_observations differ in width. Give both the same columns.")
    return columns


def _column(column: np.ndarray, ours: str, key: str, name: str) -> np.ndarray:
    if not column.size:
        raise UserError(f"In {name}, {key} is empty. Give a log with at least one episode.")
    if ours == "actions" and column.dtype.kind != "f":
        raise UserError(
            f"{name} holds actions of type {column.dtype}. spa-ray needs continuous actions, not discrete ones: "
            "if they are continuous, save them as floats."
        )
    if column.ndim > 3 or (ours in _ONE_A_ROW and column.size != len(column)):
        wanted = "one number" if ours in _ONE_A_ROW else "one vector, not an image,"
        raise UserError(f"{name} has {key} of shape {column.shape}. It needs {wanted} a row.")
    column = column.ravel() if ours in _ONE_A_ROW else column.reshape(len(column), -1)
    if ours in ("terminals", "timeouts"):
        if len(odd := np.flatnonzero((column != 0) & (column != 1))):
            raise UserError(f"{name} has {column[odd[0]]} in {key} at row {odd[0]}. Flags must be 0 or 1.")
        return column.astype(bool)
    return column if ours in ("episode_ids", "qpos", "qvel") else column.astype(np.float32, copy=False)
