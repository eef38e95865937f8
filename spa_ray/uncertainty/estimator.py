"""What all estimators share."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np

from spa_ray.data.scaling import standardiser
from spa_ray.data.transitions import Transitions
from spa_ray.envs.layout import Layout
from spa_ray.errors import UserError
from spa_ray.files import Arrays
from spa_ray.uncertainty.guide import KNOWN_SHARE, Guide, Score


class Estimator(ABC):
    """Scores observations, standardised by the first data that it was given."""

    def __init__(self, data: Transitions) -> None:
        self._mean, self._spread = standardiser(data.observations, data.origin.layout)
        self._action_mean, self._action_spread = standardiser(data.actions)
        self._layout = data.origin.layout

    def __call__(self, observations: Any, episodes: np.ndarray | None = None) -> np.ndarray:
        """Score flat rows, or observations as the dataset's env gives them.

        For rows that come from the data, `episodes` numbers their episodes, counted over all the data so far.
        """
        layout = self._layout if self._layout and isinstance(observations, Mapping) else Layout.flat(len(self._mean))
        rows = self._standardise(layout.flatten(observations))
        if not np.isfinite(rows).all():
            raise UserError("The observations hold NaN or infinity. Pass finite ones.")
        return self._score(rows.reshape(-1, rows.shape[-1]), episodes).reshape(rows.shape[:-1])

    @abstractmethod
    def add(self, rows: Transitions) -> None:
        """Take new data into account."""

    @abstractmethod
    def guide(self, seed: int) -> Guide:
        """Return scores of states, and of actions in them, for a worker."""

    def get_state(self) -> Arrays:
        """Return what cannot be rebuilt from the data."""
        return {}

    def set_state(self, state: Arrays) -> None:  # noqa: B027
        """Restore `get_state`, after the same data has been added."""

    @abstractmethod
    def _score(self, rows: np.ndarray, episodes: np.ndarray | None) -> np.ndarray: ...

    def _standardise(self, observations: np.ndarray) -> np.ndarray:
        return (observations - self._mean) / self._spread

    def _pairs(self, observations: np.ndarray, actions: np.ndarray) -> np.ndarray:
        scaled = (actions - self._action_mean) / self._action_spread
        return np.hstack([self._standardise(observations), scaled], dtype=np.float32)

    def _guide(self, state_score: Score, pair_score: Score, probes: np.ndarray) -> Guide:
        """`probes` are standardised states of the data."""
        mean, spread = np.append(self._mean, self._action_mean), np.append(self._spread, self._action_spread)
        return Guide(state_score, pair_score, mean, spread, float(np.quantile(state_score(probes), KNOWN_SHARE)))
