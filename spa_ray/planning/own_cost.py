"""The user's cost function, as a metric."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from spa_ray.errors import UserError
from spa_ray.plugins import describe, load_function


@dataclass(frozen=True)
class OwnCost:
    """Wraps `function(origin, destination)`, and refuses what is no cost."""

    name: str
    function: Callable[[np.ndarray, np.ndarray], Any]
    takes_rows: bool = False
    """Whether it also prices many journeys at once, one a row."""

    @classmethod
    def load(cls, name: str, positions: np.ndarray) -> OwnCost:
        """Try the function on the journeys between some positions, one by one and then all at once."""
        single = cls(name, load_function(name, "collect.cost"))
        expected, batched = single(positions[:, None], positions), replace(single, takes_rows=True)
        with suppress(UserError):
            if np.allclose(batched(positions[:, None], positions), expected, rtol=1e-9, atol=0):
                return batched
        return single

    def __call__(self, origins: np.ndarray, destinations: np.ndarray) -> np.ndarray:
        *shape, width = np.broadcast_shapes(origins.shape, destinations.shape)
        a, b = (np.broadcast_to(each, (*shape, width)).reshape(-1, width) for each in (origins, destinations))
        try:
            given = a.copy(), b.copy()  # It may change its arguments.
            if self.takes_rows and len(a):
                answers = self.function(*given)
            else:
                answers = [self.function(*journey) for journey in zip(*given, strict=True)]
            costs = np.array(answers, dtype=np.float64).reshape(len(a))
        except Exception as error:
            raise UserError(
                f"collect.cost, {self.name}, failed with {describe(error)}. "
                f"It takes two positions, each an array of {width}, and returns one number."
            ) from error
        if len(bad := np.flatnonzero(~(costs >= 0))):
            raise UserError(
                f"collect.cost, {self.name}, gives {costs[bad[0]]} from {a[bad[0]].tolist()} to {b[bad[0]].tolist()}. "
                "Return 0 or more, or infinity for a journey that cannot be made."
            )
        return costs.reshape(shape)
