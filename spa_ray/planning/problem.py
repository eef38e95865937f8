"""The planning problem and its answer."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral

import numpy as np

from spa_ray.errors import UserError

Routes = list[list[int]]


@dataclass(frozen=True, eq=False)
class Problem:
    """Gather the most prize with one route a worker, at a total cost within the shared budget.

    A place's prize counts once. The places in `starts` are never stops.
    """

    cost: np.ndarray
    """From the row's place to the column's. It may be asymmetric; infinity forbids a journey."""
    prize: np.ndarray
    budget: float
    starts: Sequence[int] = (0,)
    """Each worker's place."""
    round_trip: bool = False
    max_stops: int | None = None
    """For each worker."""

    def __post_init__(self) -> None:
        for name in ("cost", "prize"):
            object.__setattr__(self, name, np.asarray(getattr(self, name), dtype=np.float64))
        size = self.prize.size
        if self.prize.ndim != 1 or self.cost.shape != (size, size):
            raise UserError(f"cost has shape {self.cost.shape} and prize {self.prize.shape}. Pass (n, n) and (n,).")
        if len(bad := np.argwhere(~(self.cost >= 0))):
            raise UserError(f"cost{bad[0].tolist()} is {self.cost[tuple(bad[0])]}. Costs must be 0 or more.")
        if len(odd := np.flatnonzero(~(np.isfinite(self.prize) & (self.prize >= 0)))):
            raise UserError(f"prize[{odd[0]}] is {self.prize[odd[0]]}. Prizes must be finite, and 0 or more.")
        if not self.budget >= 0:
            raise UserError(f"The budget is {self.budget}. It must be 0 or more.")
        if not len(self.starts) or not all(isinstance(s, Integral) and 0 <= s < size for s in self.starts):
            raise UserError(f"starts is {self.starts}. Give each worker one index from 0 to {size - 1}.")
        if self.max_stops is not None and not (isinstance(self.max_stops, Integral) and self.max_stops >= 0):
            raise UserError(f"max_stops is {self.max_stops}. Pass None, or a whole number from 0.")

    @cached_property
    def candidates(self) -> np.ndarray:
        """The places that may be stops."""
        return np.setdiff1d(np.arange(len(self.prize)), self.starts)

    @cached_property
    def homeward(self) -> np.ndarray:
        """What ending a route at a place costs: workers by places. It is 0 unless routes are round trips."""
        cost = self.cost[:, list(self.starts)].T if self.round_trip else np.zeros((len(self.starts), len(self.prize)))
        cost[np.arange(len(self.starts)), list(self.starts)] = 0
        return cost

    @property
    def stop_limit(self) -> int:
        return len(self.candidates) if self.max_stops is None else min(self.max_stops, len(self.candidates))

    def route_cost(self, worker: int, route: list[int]) -> float:
        path = [self.starts[worker], *route]
        return math.fsum([*self.cost[path[:-1], path[1:]], self.homeward[worker, path[-1]]])

    def total_cost(self, routes: Routes) -> float:
        return math.fsum(self.route_cost(worker, route) for worker, route in enumerate(routes))

    def total_prize(self, routes: Routes) -> float:
        return math.fsum(self.prize[stop] for route in routes for stop in route)

    def affords(self, routes: Routes) -> bool:
        cost = self.total_cost(routes)
        return cost <= self.budget and math.isfinite(cost)


@dataclass(frozen=True)
class Plan:
    routes: Routes
    """For each worker, the places that it visits in order, its start left out."""
    cost: float
    prize: float
    optimal: bool = False
    """Whether the solver proved that no plan gathers more."""
