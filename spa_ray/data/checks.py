"""Faults in data that would otherwise train a wrong policy in silence."""

import warnings
from dataclasses import replace

import numpy as np

from spa_ray.data.transitions import Transitions
from spa_ray.errors import UserError

ACTION_SLACK = 0.05
"""How far, as a share of the range, a logged action may lie outside the bounds. It is then clipped."""


def check_finite(data: Transitions) -> None:
    if not len(data):
        raise UserError(f"{data.origin.name} holds no complete step. Give a log with at least one.")
    for name in ("observations", "actions", "rewards", "next_observations"):
        column = getattr(data, name)
        if not (np.isfinite(column.min()) and np.isfinite(column.max())):
            row = np.argwhere(~np.isfinite(column))[0, 0]
            raise UserError(
                f"{data.origin.name} has NaN or infinity in {name}, first at row {row}. Correct or remove such rows."
            )


def check_actions(data: Transitions, bounds: np.ndarray, owner: str) -> None:
    low, high = bounds.reshape(2, -1)
    if data.actions.shape[1] != len(low):
        raise UserError(
            f"{data.origin.name} has {data.actions.shape[1]} action dimensions, but {owner} has {len(low)}. "
            "Give the env that the data came from."
        )
    slack = ACTION_SLACK * (high - low)
    outside = (data.actions < low - slack) | (data.actions > high + slack)
    if outside.any():
        row, column = np.unravel_index(outside.argmax(), outside.shape)
        raise UserError(
            f"{data.origin.name} has actions outside the bounds of {owner}, first at row {row}: column {column} is "
            f"{data.actions[row, column]:g}, not within [{low[column]:g}, {high[column]:g}]. "
            "Log actions as the env applied them, in its units."
        )


def relabel_time_limits(data: Transitions, limit: int | None) -> Transitions:
    """If every terminal falls exactly on the env's time limit, the logger mistook one for the other."""
    ends = data.ends
    lengths = np.diff(ends, prepend=-1)[data.terminals[ends]]
    if not len(lengths) or (lengths != limit).any():
        return data
    # Where a log has no next observations, a terminal row repeats its own, and must not bootstrap from that.
    unknown = np.zeros(len(data), dtype=bool)
    unknown[ends] = data.terminals[ends] & (data.observations[ends] == data.next_observations[ends]).all(axis=1)
    timeouts = data.timeouts | data.terminals | np.append(unknown[1:], False)
    warnings.warn(
        f"Every terminal in {data.origin.name} falls on the env's limit of {limit} steps; they count as time limits.",
        stacklevel=1,
    )
    data = replace(data, terminals=np.zeros_like(data.terminals), timeouts=timeouts)
    return data.take(~unknown) if unknown.any() and not unknown.all() else data
