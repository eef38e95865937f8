"""Finding where a log seems to start a new episode without saying so."""

import numpy as np

from spa_ray.data.scaling import CHUNK

JUMP = 5
"""A value jumps when it surprises this many times as much as just before, just after, and in 9 of 10 steps."""
SAMPLE = 8192
NARROW = 6
"""Observations up to this wide are modelled with their products too, which takes in rotations."""


def find_jumps(observations: np.ndarray, actions: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Return the rows inside episodes after which a quarter of the moving columns, and at least two, jump.

    A step's surprise is what a least-squares model of the steps leaves unexplained.
    """
    sample = np.flatnonzero(~ends)[:: len(ends) // SAMPLE + 1]
    sample = sample[
        np.isfinite(np.hstack([observations[sample], actions[sample], observations[sample + 1]])).all(axis=1)
    ]
    if not len(sample):
        return sample
    centre = observations[sample].mean(axis=0)

    def features(rows: np.ndarray | slice) -> np.ndarray:
        x = observations[rows] - centre
        products = [x[:, i:] * x[:, [i]] for i in range(x.shape[1]) if x.shape[1] <= NARROW]
        return np.hstack([np.ones_like(x[:, :1]), x, actions[rows], *products])

    inputs, steps = features(sample).astype(np.float64), observations[sample + 1] - observations[sample]
    size = np.abs(inputs).max(axis=0) + 1e-30
    fitted = np.linalg.lstsq(inputs / size, steps, rcond=1e-4)[0] / size[:, None]
    model = fitted.astype(np.float32) * (len(sample) > 10 * len(fitted))  # On few rows it would explain the jumps too.
    typical = np.quantile(np.abs(steps), 0.9, axis=0, method="lower")
    usual = np.maximum(np.quantile(np.abs(steps - inputs @ model), 0.9, axis=0, method="lower"), typical / 20)
    moving = typical > 0  # A goal or a set point changes in jumps by nature.
    needed, found = max(moving.sum() / 4, min(moving.sum(), 2), 1), []
    for start in range(0, len(ends) - 1, CHUNK):
        span = slice(max(start - 1, 0), min(start + CHUNK + 1, len(ends) - 1))
        surprise = np.abs(observations[1:][span] - observations[span] - features(span) @ model)
        surprise[ends[span]] = 0
        rows = np.flatnonzero(((surprise > JUMP * usual) & moving).sum(axis=1) >= needed)
        padded = np.pad(surprise, ((1, 1), (0, 0)))
        around = np.maximum(np.maximum(padded[rows], padded[rows + 2]), usual)
        rows = span.start + rows[((surprise[rows] > JUMP * around) & moving).sum(axis=1) >= needed]
        found.append(rows[(rows >= start) & (rows < start + CHUNK)])
    return np.concatenate(found)
