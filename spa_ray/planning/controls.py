"""The two controls, which add one stop at a time for as long as the budget lasts."""

from collections.abc import Callable

import numpy as np

from spa_ray.planning.problem import Problem, Routes

Choice = Callable[[np.ndarray, Routes], tuple[int, int]]
"""From the extra cost of each stop for each worker (infinite where impossible) to a worker and a stop."""


def random_routes(problem: Problem, seed: int) -> Routes:
    """Send the least busy worker to any stop that it can afford, whatever the prize."""
    rng = np.random.default_rng(seed)

    def choose(extra: np.ndarray, routes: Routes) -> tuple[int, int]:
        worker = min(np.flatnonzero(np.isfinite(extra).any(axis=1)).tolist(), key=lambda w: len(routes[w]))
        return worker, int(rng.choice(np.flatnonzero(np.isfinite(extra[worker]))))

    return _grow(problem, choose)


def greedy_routes(problem: Problem) -> Routes:
    """Take the best prize for its cost next."""

    def choose(extra: np.ndarray, _: Routes) -> tuple[int, int]:
        worth = np.where(np.isfinite(extra), problem.prize / np.maximum(extra, 1e-12), -1)
        return divmod(int(worth.argmax()), len(problem.prize))

    return _grow(problem, choose)


def _grow(problem: Problem, choose: Choice) -> Routes:
    routes: Routes = [[] for _ in problem.starts]
    ends, spent = np.array(problem.starts), 0.0
    workers, free = np.arange(len(routes)), np.isin(np.arange(len(problem.prize)), problem.candidates)
    while True:
        extra = problem.cost[ends] + problem.homeward - problem.homeward[workers, ends, None]
        has_room = np.array([len(route) < problem.stop_limit for route in routes])
        extra[~(has_room[:, None] & free & (spent + extra <= problem.budget))] = np.inf
        if not np.isfinite(extra).any():
            return routes
        worker, stop = choose(extra, routes)
        routes[worker].append(stop)
        ends[worker], free[stop], spent = stop, False, spent + extra[worker, stop]
