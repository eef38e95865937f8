"""What a dataset says about itself, and where each of its rows came from."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from gymnasium.envs.registration import EnvSpec

    from spa_ray.envs.layout import Layout
    from spa_ray.envs.scores import References

SOURCE_STRIDE = 10**12
"""Where several sources are joined, the rows of the i-th are numbered from i times this."""


class Dropped(NamedTuple):
    reason: str
    numbers: np.ndarray


@dataclass(frozen=True)
class Origin:
    name: str = "the dataset"
    env_spec: "EnvSpec | None" = None
    layout: "Layout | None" = None
    action_bounds: np.ndarray | None = None
    references: "References | None" = None
    observation_names: tuple[str, ...] = ()
    action_names: tuple[str, ...] = ()
    places: tuple[str, ...] = ("row %",)
    """For each source, how to name a row of it, with % for the number."""
    dropped: tuple[Dropped, ...] = ()

    def place(self, number: int) -> str:
        """Name a row so that the user can find it in the file."""
        source, own = divmod(int(number), SOURCE_STRIDE)
        return self.places[source].replace("%", str(own), 1)

    def sample_places(self, numbers: np.ndarray, most: int = 3) -> str:
        rest = f" and {len(numbers) - most:,} more" if len(numbers) > most else ""
        return ", ".join(map(self.place, numbers[:most])) + rest
