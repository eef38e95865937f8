"""Putting chosen stops in order, and cutting routes down to the budget."""

import numpy as np
from ortools.constraint_solver import pywrapcp, routing_enums_pb2

from spa_ray.planning.effort import Effort
from spa_ray.planning.problem import Problem, Routes


def shortest_paths(problem: Problem, stops: list[int], effort: Effort) -> Routes:
    """Share out and order all of `stops` at the least cost, with OR-Tools' router. The budget plays no part."""
    workers, places = len(problem.starts), [*problem.starts, *stops]
    if not stops:
        return [[] for _ in range(workers)]
    cost = np.zeros((len(places) + workers,) * 2)  # Each worker has a node to end at, after the places.
    cost[: len(places)] = np.hstack([problem.cost[np.ix_(places, places)], problem.homeward[:, places].T])
    longest = cost[np.isfinite(cost)].max() or 1.0
    units = np.rint(np.minimum(cost / longest, len(cost)) * 2**24).astype(np.int64)

    manager = pywrapcp.RoutingIndexManager(len(cost), workers, [*range(workers)], [*range(len(places), len(cost))])
    router = pywrapcp.RoutingModel(manager)
    router.SetArcCostEvaluatorOfAllVehicles(router.RegisterTransitMatrix(units.tolist()))
    router.AddConstantDimension(1, problem.stop_limit + 1, True, "legs")
    search = pywrapcp.DefaultRoutingSearchParameters()
    search.first_solution_strategy = routing_enums_pb2.FirstSolutionStrategy.LOCAL_CHEAPEST_INSERTION
    if effort.deadline is not None:
        search.time_limit.FromMilliseconds(max(int(1000 * effort.seconds_left / 2), 50))
    solution = router.SolveWithParameters(search)

    routes: Routes = [[] for _ in range(workers)]
    for worker, route in enumerate(routes if solution else []):
        index = router.Start(worker)
        while not router.IsEnd(index := solution.Value(router.NextVar(index))):
            route.append(int(places[manager.IndexToNode(index)]))
    return routes


def trim(problem: Problem, routes: Routes) -> Routes:
    """Drop the stop with the least prize for the cost that it adds, until the routes are affordable."""
    routes = [list(route) for route in routes]
    while not problem.affords(routes):
        worths = {w: _worth(problem, w, route) for w, route in enumerate(routes) if route}
        worker = min(worths, key=lambda w: worths[w].min())
        del routes[worker][worths[worker].argmin()]
    return routes


def _worth(problem: Problem, worker: int, route: list[int]) -> np.ndarray:
    before, homeward = [problem.starts[worker], *route[:-1]], problem.homeward[worker]
    through = problem.cost[before, route] + np.append(problem.cost[route[:-1], route[1:]], homeward[route[-1]])
    past = np.append(problem.cost[before[:-1], route[1:]], homeward[before[-1]])
    saving = np.subtract(through, past, out=through.copy(), where=np.isfinite(through))
    return problem.prize[route] / np.maximum(saving, 1e-12)
