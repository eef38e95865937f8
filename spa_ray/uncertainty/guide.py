"""What a worker gets of an estimator."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

KNOWN_SHARE = 0.95
"""Known territory is where states score no higher than this share of the data's own."""
PROBES = 256
"""The rows from which that is judged."""

Score = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Guide:
    """Small enough to travel with a job. Both scores take standardised rows."""

    state_score: Score
    pair_score: Score
    mean: np.ndarray
    spread: np.ndarray
    """Of the observation's columns, then the action's."""
    threshold: float

    def is_known(self, observations: np.ndarray) -> bool:
        size = observations.shape[1]
        return bool((self.state_score((observations - self.mean[:size]) / self.spread[:size]) <= self.threshold).all())

    def most_uncertain(self, observation: np.ndarray, actions: np.ndarray) -> int:
        pairs = np.hstack(
            [np.tile(observation, (len(actions), 1)), actions.reshape(len(actions), -1)], dtype=np.float32
        )
        return int(self.pair_score((pairs - self.mean) / self.spread).argmax())
