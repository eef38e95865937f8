"""Selection, assignment to workers and order, solved together with CP-SAT."""

import math
from itertools import pairwise

import numpy as np
from ortools.sat.python import cp_model

from spa_ray.planning.controls import greedy_routes
from spa_ray.planning.effort import Effort
from spa_ray.planning.knapsack import knapsack_routes
from spa_ray.planning.paths import shortest_paths, trim
from spa_ray.planning.problem import Problem, Routes

SHORTLIST = 200
"""The most stops in a model, summed over workers, beyond those of the plan that it starts from."""
DENSE, NEAREST = 20, 8
"""A model of more than DENSE stops joins each only to its NEAREST."""

Arcs = dict[tuple[int, int], cp_model.IntVar]


def joint_routes(problem: Problem, effort: Effort) -> tuple[Routes, bool]:
    """Improve on the better of `greedy` and `knapsack`. Also return whether the result is proved optimal."""

    def best(*plans: Routes) -> Routes:
        affordable = [routes for routes in plans if problem.affords(routes)]
        return max(affordable, key=lambda routes: (problem.total_prize(routes), -problem.total_cost(routes)))

    def shortened(routes: Routes) -> Routes:
        return best(routes, shortest_paths(problem, [stop for route in routes for stop in route], effort))

    start = best(trim(problem, greedy_routes(problem)), knapsack_routes(problem, effort))
    stops = _shortlist(problem, start)
    found, proved = _search(problem, stops, start, effort)
    complete = len(stops) == len(problem.candidates) <= DENSE
    return shortened(best(start, found)), proved and complete


def _shortlist(problem: Problem, routes: Routes) -> list[int]:
    """Keep the stops of `routes`, and the others with the best prize for their distance from them."""
    taken = [stop for route in routes for stop in route]
    others = np.setdiff1d(problem.candidates, taken)
    distance = problem.cost[[*problem.starts, *taken]][:, others].min(axis=0)
    order = np.argsort(-problem.prize[others] / np.maximum(distance, 1e-12), kind="stable")
    return taken + others[order[: max(SHORTLIST // len(routes), DENSE)]].tolist()


def _search(problem: Problem, stops: list[int], hint: Routes, effort: Effort) -> tuple[Routes, bool]:
    """Model each worker's route as a circuit through its start, which may skip any stop."""
    if not stops or not problem.prize[stops].any():
        return hint, True
    model, legs, prizes = cp_model.CpModel(), [], []
    values = np.rint(problem.prize / problem.prize[stops].max() * 2**24).astype(np.int64)
    neighbours = _neighbours(problem, stops)
    circuits = [_circuit(model, problem, worker, stops, neighbours, route) for worker, route in enumerate(hint)]
    for worker, arcs in enumerate(circuits):
        legs += [(_leg_cost(problem, worker, *arc), used) for arc, used in arcs.items() if arc[0] != arc[1]]
        prizes += [int(values[stop]) * (1 - arcs[stop, stop]) for stop in stops]
    for stop in stops:
        model.add_at_most_one(~arcs[stop, stop] for arcs in circuits)
    if math.isfinite(problem.budget):
        # Costs round up, so the true total is within the budget. A power of two keeps whole costs exact.
        scale = 2.0 ** (24 - math.frexp(problem.budget)[1])
        model.add(sum(math.ceil(cost * scale) * used for cost, used in legs) <= math.floor(problem.budget * scale))
    model.maximize(sum(prizes))

    solver = cp_model.CpSolver()
    solver.parameters.num_workers = 1
    solver.parameters.random_seed = effort.seed
    solver.parameters.linearization_level = 2
    solver.parameters.catch_sigint_signal = False
    if effort.deadline is None:
        solver.parameters.max_deterministic_time = effort.work
    else:
        solver.parameters.max_time_in_seconds = effort.seconds_left
    status = solver.solve(model)
    if status not in (cp_model.OPTIMAL, cp_model.FEASIBLE):
        return hint, False
    routes = [_follow(solver, arcs, start) for arcs, start in zip(circuits, problem.starts, strict=True)]
    return routes, status == cp_model.OPTIMAL


def _neighbours(problem: Problem, stops: list[int]) -> set[tuple[int, int]]:
    order = np.argsort(problem.cost[np.ix_(stops, stops)], axis=1, kind="stable")
    nearest = order if len(stops) <= DENSE else order[:, : NEAREST + 1]
    pairs = {(stops[i], stops[j]) for i, row in enumerate(nearest) for j in row if i != j}
    return pairs | {(b, a) for a, b in pairs}


def _leg_cost(problem: Problem, worker: int, origin: int, destination: int) -> float:
    home = destination == problem.starts[worker]
    return float(problem.homeward[worker, origin] if home else problem.cost[origin, destination])


def _circuit(
    model: cp_model.CpModel,
    problem: Problem,
    worker: int,
    stops: list[int],
    neighbours: set[tuple[int, int]],
    hint: list[int],
) -> Arcs:
    """Add one worker's arcs. An arc from a place to itself means that the place is skipped."""
    start = int(problem.starts[worker])
    hinted = set(pairwise([start, *hint, start])) | {(stop, stop) for stop in stops if stop not in hint}
    journeys = neighbours | hinted | {arc for stop in stops for arc in ((start, stop), (stop, start))}
    possible = {
        arc for arc in journeys if (cost := _leg_cost(problem, worker, *arc)) <= problem.budget and cost < np.inf
    }
    arcs = {arc: model.new_bool_var("") for arc in sorted(possible | {(place, place) for place in [start, *stops]})}
    node = {place: i for i, place in enumerate([start, *stops])}
    model.add_circuit([(node[a], node[b], used) for (a, b), used in arcs.items()])
    for stop in stops:
        model.add_implication(arcs[start, start], arcs[stop, stop])
    model.add(sum(1 - arcs[stop, stop] for stop in stops) <= problem.stop_limit)
    for arc, used in arcs.items():
        model.add_hint(used, arc in hinted)
    return arcs


def _follow(solver: cp_model.CpSolver, arcs: Arcs, start: int) -> list[int]:
    following = {a: b for (a, b), used in arcs.items() if solver.boolean_value(used)}
    route, place = [], start
    while (place := following[place]) != start:
        route.append(place)
    return route
