"""What travel and steps cost."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from spa_ray.planning.problem import Problem
from spa_ray.planning.regions import contains
from spa_ray.settings.schema import Sensitive

Metric = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""From origins and destinations, which broadcast against each other, to the cost of each journey."""

CHUNK = 2**19
"""The most numbers in one call to a metric."""


def l1(origins: np.ndarray, destinations: np.ndarray) -> np.ndarray:
    return np.linalg.norm(destinations - origins, ord=1, axis=-1)


def l2(origins: np.ndarray, destinations: np.ndarray) -> np.ndarray:
    return np.linalg.norm(destinations - origins, axis=-1)


@dataclass(frozen=True)
class Tariff:
    """Prices steps, and travel between positions, which are some columns of the observations."""

    metric: Metric
    coordinates: list[int]
    step_cost: float = 0.0
    sensitive: Sequence[Sensitive] = ()

    def position(self, observations: np.ndarray) -> np.ndarray:
        return observations[..., self.coordinates].astype(np.float64)

    def travel(self, origins: np.ndarray, destinations: np.ndarray) -> np.ndarray:
        """Price journeys to starts. The positions broadcast against each other."""
        return self.metric(origins, destinations) + self.surcharge(destinations)

    def surcharge(self, positions: np.ndarray) -> np.ndarray:
        """Return α / (the cost to the centre + ε), summed over the sensitive regions that hold each position."""
        total = np.zeros(positions.shape[:-1])
        for region in self.sensitive:
            if (inside := contains(region, positions)).any():
                total[inside] += region.alpha / (
                    self.metric(positions[inside], np.array(region.centre)) + region.epsilon
                )
        return total

    def pose(
        self,
        workers: np.ndarray,
        starts: np.ndarray,
        prizes: np.ndarray,
        *,
        budget: float,
        steps: int,
        max_stops: int,
        margin: float,
    ) -> Problem:
        """Pose the choice among `starts`, which follow the workers' positions in the problem.

        Each stop pays for its `steps`, and each journey from a stop for a `margin`, as rollouts end elsewhere.
        """
        places, count = np.vstack([workers, starts]), len(workers)
        cost, rows = np.zeros((len(places), len(places))), max(CHUNK // starts.size, 1)
        for i in range(0, len(places), rows):
            cost[i : i + rows, count:] = self.metric(places[i : i + rows, None], starts)
        cost[:, count:] += self.surcharge(starts) + steps * self.step_cost
        cost[count:] += margin
        return Problem(cost, np.append(np.zeros(count), prizes), budget, range(count), max_stops=max_stops)

    def affordable_steps(self, funds: float, wanted: int) -> int:
        """Return how many of the wanted steps `funds` pay for. Negative funds pay for none, even free ones."""
        if funds >= wanted * self.step_cost:
            return wanted
        return int(funds / self.step_cost) if funds > 0 else 0
