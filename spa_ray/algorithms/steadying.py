"""What we add to the paper's fine-tuning, so that one recipe suits good logs and poor ones."""

LEAST_ETA, MOST_ETA, PULL = 0.1, 3.0, 0.05
RECENCY = 2
"""Early on, the average reaches back over no more than one part in this many of the updates made."""


def eta_for(distance: float) -> float:
    """Choose η so that the constraint starts out about equally large on every log.

    `distance` is the pre-trained actor's mean squared distance from the logged actions. It is small on a consistent
    log, which is worth keeping to, and large on a random one, which is not.
    """
    return min(max(PULL / max(distance, 1e-12), LEAST_ETA), MOST_ETA)


def average_weight(updates: int, total: int, horizon: int) -> float:
    """Return the weight of a round of `updates` in the actor's average, after `total` updates of fine-tuning."""
    return min(updates / min(horizon, total / RECENCY), 1.0)
