"""Finding where the episodes of a flat log end, and what followed each row."""

from dataclasses import replace

import numpy as np

from spa_ray.data.jumps import find_jumps
from spa_ray.data.origin import Origin
from spa_ray.data.transitions import Transitions
from spa_ray.errors import note


def pair(columns: dict[str, np.ndarray], origin: Origin) -> Transitions:
    """Make transitions of columns with one row a step, named as in `Transitions`, and perhaps `episode_ids`."""
    observations, following = columns["observations"], columns.get("next_observations")
    never = np.zeros(len(observations), dtype=bool)
    breaks = never.copy()  # The ends that show without a flag.
    breaks[-1] = True
    if "episode_ids" in columns:
        breaks[:-1] |= columns["episode_ids"][:-1] != columns["episode_ids"][1:]
    if following is not None:
        breaks[:-1] |= (following[:-1] != observations[1:]).any(axis=1)
    terminals, timeouts = _in_time(columns.get("terminals", never), columns.get("timeouts", never), breaks, origin)
    ends = terminals | timeouts | breaks
    data = Transitions(
        observations=observations,
        actions=columns["actions"],
        rewards=columns["rewards"],
        next_observations=observations[:, :0] if following is None else following,
        terminals=terminals,
        timeouts=ends & ~terminals,
        states=columns.get("states"),
        numbers=columns.get("numbers"),
        origin=origin,
    )
    if following is not None:
        return data
    if "episode_ids" not in columns and len(jumps := find_jumps(observations, data.actions, ends)):
        note(
            f"{origin.name}: the observation jumps after {origin.sample_places(data.numbers_of(jumps))}, where no "
            "episode ends. If one does end there, flag that row, or add next observations or episode ids."
        )
    # What followed an episode's last row is unknown. A terminal row does not need it; a cut one does.
    successors = (np.arange(len(ends)) + ~ends)[~data.timeouts]
    data = data.drop(data.timeouts, "they end a cut episode, and what followed is not logged")
    return replace(data, next_observations=observations[successors])


def _in_time(
    terminals: np.ndarray, timeouts: np.ndarray, breaks: np.ndarray, origin: Origin
) -> tuple[np.ndarray, np.ndarray]:
    """Move back each flag that stands on the first row of an episode, when the one before ended without a flag."""
    flagged = terminals | timeouts
    late = 1 + np.flatnonzero(breaks[:-1] & ~flagged[:-1] & flagged[1:] & ~breaks[1:])
    if len(late):
        note(f"{origin.name}: {len(late):,} end flags stand one row late, and count for the row before.")
        terminals, timeouts = terminals.copy(), timeouts.copy()
        for flags in (terminals, timeouts):
            flags[late - 1], flags[late] = flags[late], False
    return terminals, timeouts
