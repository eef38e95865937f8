"""The planning problem and its answer."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral

import numpy as np

from spa_ray.errors import UserError

Routes = list[list[int]]

MOST_PLACES, MOST_WORKERS = 10_000, 2048
TINY = 1e-12
"""Stands in for a cost of 0 where a prize is divided by it."""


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
        if (size := np.size(self.prize)) > MOST_PLACES:
            raise UserError(f"There are {size:,} places. The limit is {MOST_PLACES:,}: pass fewer candidates.")
        if len(self.starts) > MOST_WORKERS:
            raise UserError(
                f"There are {len(self.starts):,} workers. The limit is {MOST_WORKERS:,}: pass fewer starts."
            )
        for name in ("cost", "prize"):
            object.__setattr__(self, name, np.asarray(getattr(self, name), dtype=np.float64))
        if self.prize.ndim != 1 or self.cost.shape != (size, size):
            raise UserError(f"cost has shape {self.cost.shape} and prize {self.prize.shape}. Pass (n, n) and (n,).")
        if not (valid := self.cost >= 0).all():
            row, column = divmod(int(valid.argmin()), size)
            raise UserError(f"cost[{row}, {column}] is {self.cost[row, column]}. Costs must be 0 or more.")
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

    @cached_property
    def within_reach(self) -> np.ndarray:
        """The candidates that some worker can afford as its only stop."""
        alone = (self.cost[list(self.starts)] + self.homeward).min(axis=0)[self.candidates]
        return self.candidates[np.isfinite(alone) & (alone <= self.budget)]

    @property
    def stop_limit(self) -> int:
        return len(self.candidates) if self.max_stops is None else min(int(self.max_stops), len(self.candidates))

    def route_cost(self, worker: int, route: list[int]) -> float:
        path = np.array([self.starts[worker], *route])
        return math.fsum([*self.cost[path[:-1], path[1:]].tolist(), self.homeward[worker, path[-1]]])

    def total_cost(self, routes: Routes) -> float:
        return math.fsum(self.route_cost(worker, route) for worker, route in enumerate(routes) if route)

    def total_prize(self, routes: Routes) -> float:
        return math.fsum(self.prize[[stop for route in routes for stop in route]].tolist())

    def affords(self, routes: Routes) -> bool:
        cost = self.total_cost(routes)
        return cost <= self.budget and math.isfinite(cost)

    def best(self, *plans: Routes) -> Routes:
        """Return the affordable plan with the most prize; of equals, the cheapest."""
        return max(filter(self.affords, plans), key=lambda routes: (self.total_prize(routes), -self.total_cost(routes)))


@dataclass(frozen=True)
class Plan:
    routes: Routes
    """For each worker, the places that it visits in order, its start left out."""
    cost: float
    prize: float
    optimal: bool = False
    """Whether the solver proved that no plan gathers more."""
