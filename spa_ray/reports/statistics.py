"""How sure a mean is."""

import math

import numpy as np
from scipy import special


def interval(values: list[float]) -> tuple[float, float] | None:
    """Student's 95% interval for the mean."""
    if len(values) < 2:
        return None
    margin = special.stdtrit(len(values) - 1, 0.975) * np.std(values, ddof=1) / math.sqrt(len(values))
    return float(np.mean(values) - margin), float(np.mean(values) + margin)
