"""Putting chosen stops in order, and cutting routes down to the budget."""

import math

import numpy as np
from ortools.constraint_solver import pywrapcp

from spa_ray.planning.controls import nearest_routes
from spa_ray.planning.effort import Effort
from spa_ray.planning.problem import TINY, Problem, Routes

WHOLE, STRETCH = 64, 32
"""The router takes up to WHOLE starts and stops at once. Of more, it takes STRETCH stops of one route at a time."""
WORK_PER_PAIR = 1e-5
"""The router's time for each pair of places, in units of work."""


def shortest_paths(problem: Problem, stops: list[int], effort: Effort) -> Routes:
    """Share out and order `stops` at a low cost, with OR-Tools' router. The budget plays no part."""
    routes = nearest_routes(problem, stops, effort)
    if len(problem.starts) + len(stops) <= WHOLE:
        return _reorder(problem, list(problem.starts), routes, problem.homeward, effort)
    for worker, route in enumerate(routes):
        for first in range(0, len(route) - 1, STRETCH):
            if effort.progress >= 1:
                return routes
            last, origin = first + STRETCH, route[first - 1] if first else problem.starts[worker]
            onward = problem.cost[:, route[last]] if last < len(route) else problem.homeward[worker]
            [route[first:last]] = _reorder(problem, [origin], [route[first:last]], onward[None], effort)
    return routes


def _reorder(problem: Problem, origins: list[int], routes: Routes, onward: np.ndarray, effort: Effort) -> Routes:
    """Shorten paths from `origins`. `onward` is what it costs each to end at each place."""
    workers, places = len(origins), [*origins, *(stop for route in routes for stop in route)]
    if len(places) == workers:
        return routes
    effort.charge(WORK_PER_PAIR * len(places) ** 2)
    cost = np.zeros((len(places) + workers,) * 2)  # Each worker has a node to end at, after the places.
    cost[: len(places)] = np.hstack([problem.cost[np.ix_(places, places)], onward[:, places].T])
    longest = cost[np.isfinite(cost)].max() or 1.0
    units = np.rint(np.minimum(cost / longest, len(cost)) * 2**24).astype(np.int64)

    manager = pywrapcp.RoutingIndexManager(len(cost), workers, [*range(workers)], [*range(len(places), len(cost))])
    router = pywrapcp.RoutingModel(manager)
    router.SetArcCostEvaluatorOfAllVehicles(router.RegisterTransitMatrix(units.tolist()))
    if problem.stop_limit < len(places) - workers:
        router.AddConstantDimension(1, problem.stop_limit + 1, True, "legs")
    search = pywrapcp.DefaultRoutingSearchParameters()
    if math.isfinite(seconds := effort.seconds_until(1)):
        search.time_limit.FromMilliseconds(math.ceil(1000 * min(seconds, 3600)))
    router.CloseModelWithParameters(search)
    indices = [[manager.NodeToIndex(places.index(stop, workers)) for stop in route] for route in routes]
    given = router.ReadAssignmentFromRoutes(indices, True)
    if not (solution := given and router.SolveFromAssignmentWithParameters(given, search)):
        return routes

    shorter: Routes = [[] for _ in origins]
    for worker, route in enumerate(shorter):
        index = router.Start(worker)
        while not router.IsEnd(index := solution.Value(router.NextVar(index))):
            route.append(places[manager.IndexToNode(index)])
    return shorter


def trim(problem: Problem, routes: Routes) -> Routes:
    """Drop the stop with the least prize for the cost that it adds, until the routes are affordable."""
    if problem.affords(routes):
        return routes
    kept = [np.array(route, dtype=int) for route in routes]
    costs, worths = map(list, zip(*(_appraise(problem, w, route) for w, route in enumerate(kept)), strict=True))
    least = np.array([worth.min(initial=np.inf) for worth in worths])
    # The quick sum finds the last few drops, and the exact one has the last word.
    while sum(costs) > problem.budget * (1 + 1e-9) or not problem.affords(routes := [r.tolist() for r in kept]):
        worker = int(least.argmin())
        kept[worker] = np.delete(kept[worker], worths[worker].argmin())
        costs[worker], worths[worker] = _appraise(problem, worker, kept[worker])
        least[worker] = worths[worker].min(initial=np.inf)
    return routes


def _appraise(problem: Problem, worker: int, route: np.ndarray) -> tuple[float, np.ndarray]:
    """Return a route's cost, and each stop's prize for the cost that it adds."""
    if not len(route):
        return 0.0, np.empty(0)
    path, homeward = np.append(problem.starts[worker], route), problem.homeward[worker]
    legs = np.append(problem.cost[path[:-1], route], homeward[path[-1]])
    through, past = legs[:-1] + legs[1:], np.append(problem.cost[path[:-2], path[2:]], homeward[path[-2]])
    saving = np.subtract(through, past, out=through.copy(), where=np.isfinite(through))
    return float(legs.sum()), np.nan_to_num(problem.prize[route] / np.maximum(saving, TINY))
