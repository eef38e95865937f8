"""Faults in data that would otherwise train a wrong policy in silence."""

from dataclasses import replace

import numpy as np

from spa_ray.data.scaling import extremes
from spa_ray.data.transitions import Transitions
from spa_ray.errors import UserError, note

ACTION_SLACK = 0.05
"""How far, as a share of the range, a logged action may lie outside the bounds. It is then clipped."""


def without_missing(data: Transitions, drop: bool) -> Transitions:
    """Refuse rows with NaN or infinity, or drop them."""
    missing = np.zeros(len(data), dtype=bool)
    for name in ("observations", "actions", "rewards", "next_observations"):
        column = getattr(data, name)
        if len(data) and not (np.isfinite(column.min()) and np.isfinite(column.max())):
            missing |= ~np.isfinite(column).reshape(len(data), -1).all(axis=1)
            if not drop:
                raise UserError(
                    f"{data.origin.name} has NaN or infinity in {name}, first at {data.place(missing.argmax())}. "
                    "Correct it, or drop such rows with `--data.drop_missing true`."
                )
    data = data.drop(missing, "a value in them or in what followed is missing")
    if not len(data):
        raise UserError(f"{data.origin.name} holds no complete step. Give a log with at least one.")
    return data


def find_outside(actions: np.ndarray, bounds: np.ndarray) -> tuple[int, int] | None:
    """Return the row and column of the first action that lies too far outside `bounds`."""
    low, high = bounds.reshape(2, -1)
    slack = ACTION_SLACK * (high - low)
    least, greatest = extremes(actions)
    if (least >= low - slack).all() and (greatest <= high + slack).all():
        return None
    return divmod(int(((actions < low - slack) | (actions > high + slack)).argmax()), actions.shape[1])


def check_actions(data: Transitions, bounds: np.ndarray, owner: str, advice: str = "") -> None:
    if found := find_outside(data.actions, bounds):
        (row, column), (low, high) = found, bounds.reshape(2, -1)
        name = data.origin.action_names[column] if data.origin.action_names else f"column {column}"
        raise UserError(
            f"{data.origin.name} has actions outside the bounds of {owner}, first at {data.place(row)}: {name} is "
            f"{data.actions[row, column]:g}, not within [{low[column]:g}, {high[column]:g}]. "
            f"Log actions as the env applied them, in its units.{advice}"
        )


def relabel_time_limits(data: Transitions, limit: int | None) -> Transitions:
    """If every terminal falls exactly on the env's time limit, the logger mistook one for the other.

    The same holds for those that fall on it, if some do and no end at all is marked as a time limit.
    """
    ends = data.ends
    terminal = data.terminals[ends]
    at_limit = terminal & (np.diff(ends, prepend=-1) == limit)
    if not at_limit.any() or ((at_limit != terminal).any() and not terminal[:-1].all()):
        return data
    rows = ends[at_limit]
    note(f"{data.origin.name}: {len(rows):,} terminals at the env's limit of {limit} steps count as time limits.")
    terminals, timeouts, unpaired = data.terminals.copy(), data.timeouts.copy(), np.zeros(len(data), dtype=bool)
    terminals[rows], timeouts[rows] = False, True
    # Where a log has no next observations, a terminal row repeats its own, and must not bootstrap from that.
    unpaired[rows] = (data.observations[rows] == data.next_observations[rows]).all(axis=1)
    data = replace(data, terminals=terminals, timeouts=timeouts)
    return data if unpaired.all() else data.drop(unpaired, "they end a cut episode, and what followed is not logged")
