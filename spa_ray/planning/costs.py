"""What travel and steps cost."""

from dataclasses import dataclass
from typing import Literal

import numpy as np


@dataclass(frozen=True)
class Tariff:
    """Travel costs the distance between two positions, which are some columns of the observations."""

    metric: Literal["l1", "l2"]
    coordinates: list[int]
    step_cost: float = 0.0

    def position(self, observations: np.ndarray) -> np.ndarray:
        return observations[..., self.coordinates].astype(np.float64)

    def travel(self, origins: np.ndarray, destinations: np.ndarray) -> np.ndarray:
        """Price journeys between positions, which broadcast against each other."""
        return np.linalg.norm(destinations - origins, ord=1 if self.metric == "l1" else 2, axis=-1)

    def matrix(self, positions: np.ndarray) -> np.ndarray:
        """Price every journey: from the row's position to the column's."""
        return np.stack([self.travel(origin, positions) for origin in positions])

    def affordable_steps(self, funds: float, wanted: int) -> int:
        """Return how many of the wanted steps `funds` pay for. Negative funds pay for none, even free ones."""
        if funds >= wanted * self.step_cost:
            return wanted
        return int(funds / self.step_cost) if funds > 0 else 0
