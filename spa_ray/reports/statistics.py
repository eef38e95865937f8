"""How sure a mean is."""

import math

import numpy as np
from scipy import special

RESAMPLES = 2000


def interval(values: list[float]) -> tuple[float, float] | None:
    """Student's 95% interval for the mean."""
    if len(values) < 2:
        return None
    margin = special.stdtrit(len(values) - 1, 0.975) * np.std(values, ddof=1) / math.sqrt(len(values))
    return float(np.mean(values) - margin), float(np.mean(values) + margin)


def interquartile_mean(values: np.ndarray) -> np.ndarray:
    """Average the middle half of the last axis. Of fewer than four values, that is all."""
    cut = values.shape[-1] // 4
    return np.sort(values)[..., cut : values.shape[-1] - cut].mean(axis=-1)


def bootstrap_interval(values: list[float]) -> tuple[float, float] | None:
    """The percentile bootstrap's 95% interval for the interquartile mean."""
    if len(values) < 2:
        return None
    resamples = np.random.default_rng(0).choice(values, (RESAMPLES, len(values)))
    low, high = np.quantile(interquartile_mean(resamples), [0.025, 0.975])
    return float(low), float(high)
