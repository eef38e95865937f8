"""Telling when the critic's values have run away from anything that the log's rewards could add up to."""

import math
from typing import NamedTuple

import numpy as np

TIGHTENING = 10.0
"""After each divergence, pre-training holds the actor this much closer to the log."""
MOST_DIVERGENCES = 4


class ValueRange(NamedTuple):
    """The least and the greatest discounted return, in the critics' units."""

    low: float
    high: float
    margin: float
    """The range's width again, and at least that of rewards from 0 to 1, since a young critic overshoots."""

    @classmethod
    def of(cls, rewards: np.ndarray, reward_scale: float, gamma: float) -> ValueRange:
        if gamma == 1:
            return cls(-math.inf, math.inf, 0)
        low, high = (
            reward_scale * float(each) / (1 - gamma) for each in (min(rewards.min(), 0), max(rewards.max(), 0))
        )
        return cls(low, high, max(high - low, 1 / (1 - gamma)))

    def holds(self, q: float) -> bool:
        return math.isfinite(q) and self.low - self.margin <= q <= self.high + self.margin
