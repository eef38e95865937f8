"""Reading named arrays with one row a step, whatever holds them."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from spa_ray.data.episodes import pair
from spa_ray.data.memory import check_fits
from spa_ray.data.origin import Origin
from spa_ray.data.transitions import Transitions
from spa_ray.envs.layout import Layout, is_image
from spa_ray.errors import UserError

_SPELLINGS = {
    "observations": ("observations", "observation", "obs"),
    "actions": ("actions", "action", "acts"),
    "rewards": ("rewards", "reward", "rews"),
    "next_observations": ("next_observations", "next_observation", "next_obs", "new_obs"),
    "terminals": ("terminals", "terminations", "terminateds", "terminated", "terminal", "dones", "done"),
    "timeouts": ("timeouts", "truncations", "truncateds", "truncated", "timeout", "episode_terminals"),
    "episode_ids": ("episode_ids", "episode_id", "eps_id"),
    "indices": ("indices",),
    "states": ("simulator_states",),
    "qpos": ("qpos", "infos/qpos"),
    "qvel": ("qvel", "infos/qvel"),
}
_NEEDED = (["observations"], ["actions"], ["rewards"], ["terminals", "timeouts", "episode_ids"])
_ONE_A_ROW = ("rewards", "terminals", "timeouts", "episode_ids", "indices")


def read_arrays(arrays: Mapping[str, Any], origin: Origin, states: bool) -> Transitions:
    """Read the arrays that we know by name, and leave the others unopened. An array may still be on disk."""
    name = origin.name
    wanted = {ours: spellings for ours, spellings in _SPELLINGS.items() if states or ours not in ("qpos", "qvel")}
    keys = {ours: key for ours, spellings in wanted.items() for key in reversed(spellings) if key in arrays}
    for needed in _NEEDED:
        if not keys.keys() & needed:
            raise UserError(f"{name} has no array named {' or '.join(needed)}; it holds {_some(arrays)}. Add one.")
    stored = {ours: arrays[key] for ours, key in keys.items()}
    unpaired = 0 if "next_observations" in stored else 2 * _size(stored["observations"])
    check_fits(name, 4 * (_size(stored) + unpaired))

    if isinstance(stored["observations"], Mapping):
        origin = replace(origin, layout=(layout := Layout.of_batch(stored["observations"])))
        if images := [part.name for part in layout.parts if is_image(part.shape, None)]:
            raise UserError(f"In {name}, {images[0]} holds images. spa-ray takes vectors: convert them to features.")
        stored |= {ours: layout.flatten(stored[ours]) for ours in ("observations", "next_observations") if ours in keys}
    columns = {ours: _column(array, ours, keys[ours], name) for ours, array in stored.items()}
    if (splits := columns.pop("indices", None)) is not None and _is_split_by(splits, columns):
        columns = _unsplit(splits, columns)
    _check_shapes(columns, keys, name)

    if keys.get("terminals", "").startswith("done") and keys.get("timeouts") not in (None, "episode_terminals"):
        columns["terminals"] = columns["terminals"] & ~columns["timeouts"]  # "Done" is either kind of end.
    if {"qpos", "qvel"} <= columns.keys() and "states" not in columns:
        columns["states"] = np.hstack([columns.pop("qpos"), columns.pop("qvel")])
    return pair(columns, origin)


def _some(arrays: Mapping[str, Any]) -> list[str]:
    return sorted(map(str, arrays))[:20]


def _size(array: Any) -> int:
    return sum(map(_size, array.values())) if isinstance(array, Mapping) else math.prod(np.shape(array))


def _column(stored: Any, ours: str, key: str, name: str) -> np.ndarray:
    """Bring an array into our shape and type."""
    stored = stored if hasattr(stored, "shape") and isinstance(stored.dtype, np.dtype) else np.asarray(stored)
    shape, kind = stored.shape or (1,), stored.dtype.kind
    if not math.prod(shape) and ours != "indices":
        raise UserError(f"In {name}, {key} is empty. Give a log with at least one episode.")
    if kind not in "biuf" and ours != "episode_ids":
        raise UserError(f"In {name}, {key} holds {stored.dtype}, not numbers. Save the log as plain arrays.")
    if ours == "actions" and kind != "f":
        raise UserError(
            f"{name} holds actions of type {stored.dtype}. spa-ray needs continuous actions, not discrete ones: "
            "if they are continuous, save them as floats."
        )
    if is_image(shape[1:], stored.dtype) or (ours in _ONE_A_ROW and math.prod(shape) != shape[0]):
        wanted = "one number" if ours in _ONE_A_ROW else "one vector, not an image,"
        raise UserError(f"{name} has {key} of shape {shape}. It needs {wanted} a row.")
    is_value = ours in ("observations", "actions", "rewards", "next_observations")
    column = np.asarray(stored, np.float32 if is_value else None).reshape(-1 if ours in _ONE_A_ROW else (shape[0], -1))
    if ours in ("terminals", "timeouts"):
        if len(odd := np.flatnonzero((column != 0) & (column != 1))):
            raise UserError(f"{name} has {column[odd[0]]} in {key} at row {odd[0]}. Flags must be 0 or 1.")
        return column.astype(bool)
    return column


def _is_split_by(splits: np.ndarray, columns: dict[str, np.ndarray]) -> bool:
    """Tell whether this is imitation's layout: the rows where episodes begin, and for each a flag and T+1 states."""
    rows, episodes = len(columns["actions"]), len(splits) + 1
    fits = len(columns["observations"]) == rows + episodes and len(columns.get("terminals", ())) == episodes
    return fits and splits.dtype.kind in "iu" and bool((np.diff(splits, prepend=0, append=rows) > 0).all())


def _unsplit(splits: np.ndarray, columns: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    lengths = np.diff(splits, prepend=0, append=len(columns["actions"]))
    episodes = np.repeat(np.arange(len(lengths)), lengths)
    rows, terminals = np.arange(len(episodes)) + episodes, np.zeros(len(episodes), dtype=bool)
    # That flag is set at a time limit too, which shows when all episodes are of one length.
    if len(lengths) == 1 or lengths.min() < lengths.max():
        terminals[np.cumsum(lengths) - 1] = columns["terminals"]
    return columns | {
        "observations": columns["observations"][rows],
        "next_observations": columns["observations"][rows + 1],
        "terminals": terminals,
        "episode_ids": episodes,
    }


def _check_shapes(columns: dict[str, np.ndarray], keys: dict[str, str], name: str) -> None:
    rows = len(columns["actions"])
    for ours, column in columns.items():
        if len(column) != rows:
            raise UserError(
                f"{name} has {len(column):,} rows of {keys[ours]} but {rows:,} of {keys['actions']}. "
                "Every array needs one row a step."
            )
    if columns.get("next_observations", columns["observations"]).shape != columns["observations"].shape:
        raise UserError(f"In {name}, observations and next_observations differ in width. Give both the same columns.")
