"""The two controls, which add one stop at a time for as long as the budget lasts."""

import numpy as np

from spa_ray.planning.effort import Effort
from spa_ray.planning.problem import TINY, Problem, Routes

LEADERS = 32
"""How many stops are rated anew at each step, to set the mark that the others must beat."""


def random_routes(problem: Problem, effort: Effort) -> Routes:
    """Send the least busy worker to any stop that it can afford, whatever the prize."""
    rng, growth = np.random.default_rng(effort.seed), _Growth(problem, problem.candidates, problem.budget)
    workers = list(range(len(problem.starts)))
    while workers and not effort.is_late:
        for worker in workers.copy():
            if len(choices := np.flatnonzero(growth.allows(growth.extra[:, worker], slice(None)))):
                growth.add(worker, int(rng.choice(choices)))
            else:
                workers.remove(worker)
    return growth.routes


def greedy_routes(problem: Problem, effort: Effort) -> Routes:
    """Take next the best prize for the cost of the journey to it."""
    return _best_first(_Growth(problem, problem.candidates, problem.budget), problem.prize[problem.candidates], effort)


def nearest_routes(problem: Problem, stops: list[int], effort: Effort) -> Routes:
    """Take the cheapest of `stops` next. The budget plays no part."""
    return _best_first(_Growth(problem, np.array(stops, dtype=int), np.inf), np.ones(len(stops)), effort)


class _Growth:
    """Routes that grow at their ends. Stops are named by their position in `stops`."""

    def __init__(self, problem: Problem, stops: np.ndarray, budget: float) -> None:
        self._problem, self._stops, self._left = problem, stops, min(budget, np.finfo(float).max)
        self._free = np.ones(len(stops), dtype=bool)
        self.routes: Routes = [[] for _ in problem.starts]
        self.leg = np.empty((len(stops), len(problem.starts)))
        """The cost of the journey to each stop from the end of each worker's route."""
        self.extra = np.empty_like(self.leg)
        """What that stop would add to the plan's cost, the way home included. Infinite for a worker that is full."""
        for worker, start in enumerate(problem.starts):
            self._move(worker, start)

    def allows(self, extra: np.ndarray, stops: np.ndarray | slice) -> np.ndarray:
        """Tell which are free and affordable. The last axis of `extra` runs over `stops`."""
        return (extra <= self._left) & self._free[stops]

    def add(self, worker: int, stop: int) -> None:
        self._left -= self.extra[stop, worker]
        self._free[stop] = False
        self.routes[worker].append(int(self._stops[stop]))
        self._move(worker, self._stops[stop])

    def _move(self, worker: int, place: int) -> None:
        leg, homeward = self._problem.cost[place][self._stops], self._problem.homeward[worker]
        has_room = len(self.routes[worker]) < self._problem.stop_limit
        self.leg[:, worker] = leg
        self.extra[:, worker] = leg + homeward[self._stops] - homeward[place] if has_room else np.inf


def _best_first(growth: _Growth, prize: np.ndarray, effort: Effort) -> Routes:
    def worth(workers: int | slice, stops: np.ndarray | slice) -> np.ndarray:
        allowed = growth.allows(growth.extra[stops, workers].T, stops)
        return np.where(allowed, prize[stops] / np.maximum(growth.leg[stops, workers].T, TINY), -1)

    # Rating every stop for every worker at each step is too slow, so a stop is rated anew only if it might be the best.
    everyone = slice(None)
    at_most = worth(everyone, everyone).max(axis=0)
    while len(prize) and not effort.is_late:
        leaders = np.argpartition(-at_most, min(LEADERS, len(prize) - 1))[:LEADERS]
        at_most[leaders] = worth(everyone, leaders).max(axis=0)
        rivals = np.flatnonzero(at_most > at_most[leaders].max())
        at_most[rivals] = worth(everyone, rivals).max(axis=0)
        rated = np.union1d(leaders, rivals)
        if at_most[stop := rated[at_most[rated].argmax()]] < 0:
            break
        growth.add(worker := int(worth(everyone, stop).argmax()), stop)
        at_most = np.maximum(at_most, worth(worker, everyone))
        at_most[stop] = -1
    return growth.routes
