"""First plans from a coarse map: CP-SAT chooses the regions to visit, which no neighbourhood of a route can do."""

import math

import numpy as np

from spa_ray.planning.circuits import Part, replan
from spa_ray.planning.controls import greedy_routes
from spa_ray.planning.effort import Effort
from spa_ray.planning.paths import trim
from spa_ray.planning.problem import Problem, Routes

REGIONS = 24
"""For one worker. Each worker has its own copy of the map's arcs, so several share a coarser map."""
MOST_WORKERS, MOST_CANDIDATES = 4, 1000
WORK, SHARE = 0.15, 0.25
"""The most that one sketch gets, and its largest share of the effort."""
DISCOUNT = 0.1, 0.45
"""A good route passes over a region's poor stops, so a map charges only a share, in this range, of walking it all."""


def can_sketch(problem: Problem) -> bool:
    return len(problem.starts) <= MOST_WORKERS and 0 < problem.budget < math.inf and len(problem.within_reach) > 0


def sketch(problem: Problem, effort: Effort, rng: np.random.Generator) -> Routes:
    """Plan over regions as if each were one stop, visit all that is in them, and trim. Each call draws another map."""
    workers = len(problem.starts)
    count = min(int(workers * problem.stop_limit * 2 ** rng.uniform(1, 4)), MOST_CANDIDATES)
    stops = problem.within_reach[np.argsort(-problem.prize[problem.within_reach], kind="stable")[:count]]
    cost = np.minimum(problem.cost[np.ix_(stops, stops)], 2 * problem.budget)
    np.fill_diagonal(cost, 0)
    centres, regions = _divide(cost, problem.prize[stops], int(REGIONS / workers**0.4), rng)

    gathering = [_walk(cost, centre, region)[1] for centre, region in zip(centres, regions, strict=True)]
    places = [*problem.starts, *stops[centres]]
    coarse = Problem(
        problem.cost[np.ix_(places, places)] + np.append([0] * workers, gathering) * rng.uniform(*DISCOUNT),
        np.append([0] * workers, [problem.prize[stops[region]].sum() for region in regions]),
        problem.budget,
        range(workers),
        problem.round_trip,
        math.ceil(problem.stop_limit * len(regions) / len(stops)),
    )
    first, until = trim(coarse, greedy_routes(coarse, effort)), min(effort.progress + SHARE, 1)
    tours, _ = replan(coarse, first, Part.whole(coarse), effort, budget=coarse.budget, price=0, work=WORK, until=until)

    routes: Routes = []
    for start, tour in zip(problem.starts, tours, strict=True):
        route: list[int] = []
        for region in (regions[place - workers] for place in tour):
            entry = region[problem.cost[route[-1] if route else start, stops[region]].argmin()]
            route += stops[_walk(cost, entry, region)[0]].tolist()
        richest = set(sorted(route, key=lambda stop: -problem.prize[stop])[: problem.stop_limit])
        routes.append([stop for stop in route if stop in richest])
    return trim(problem, routes)


def _divide(
    cost: np.ndarray, prize: np.ndarray, count: int, rng: np.random.Generator
) -> tuple[list[int], list[np.ndarray]]:
    """Return the centres and members of regions: k-medoids, from places as far apart as can be."""
    centres = [int(rng.integers(len(cost)))]
    while len(centres) < min(count, len(cost)):
        distance = cost[centres].min(axis=0)
        distance[centres] = -1
        centres.append(int(distance.argmax()))
    for _ in range(3):
        owners = cost[centres].argmin(axis=0)
        owners[centres] = range(len(centres))
        regions = [np.flatnonzero(owners == i) for i in range(len(centres))]
        centres = [
            int(region[(cost[np.ix_(region, region)] * prize[region]).sum(axis=1).argmin()]) for region in regions
        ]
    return centres, regions


def _walk(cost: np.ndarray, entry: int, region: np.ndarray) -> tuple[list[int], float]:
    """Return an order of the region, nearest next, and its cost."""
    path, left = [entry], region[region != entry]
    while len(left):
        path.append(left[cost[path[-1], left].argmin()])
        left = left[left != path[-1]]
    return path, cost[path[:-1], path[1:]].sum()
