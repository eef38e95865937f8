"""Which positions lie in the regions that the settings name. An edge counts as inside."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from spa_ray.settings.schema import Forbidden, Sensitive


def contains(region: Forbidden | Sensitive, positions: np.ndarray) -> np.ndarray:
    if region.centre is not None:
        return np.linalg.norm(positions - region.centre, axis=-1) <= region.radius
    assert isinstance(region, Forbidden)
    low, high = np.array([region.low, region.high], dtype=np.float64)  # An open side is NaN, which nothing is beyond.
    return ~((positions < low) | (positions > high)).any(axis=-1)


@dataclass(frozen=True)
class Fence:
    """Call it with flat observations; it marks those at which nothing may start."""

    coordinates: list[int]
    regions: Sequence[Forbidden]

    def __call__(self, observations: np.ndarray) -> np.ndarray:
        marks = np.zeros(observations.shape[:-1], dtype=bool)
        for region in self.regions:
            marks |= contains(region, observations[..., self.coordinates].astype(np.float64))
        return marks
