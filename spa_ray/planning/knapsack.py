"""Select stops with a knapsack, then order them.

The method of "Active Reinforcement Learning Strategies for Offline Policy Improvement with Cost-Aware Optimization".
"""

import numpy as np
from ortools.algorithms.python import knapsack_solver

from spa_ray.planning.effort import Effort
from spa_ray.planning.paths import shortest_paths, trim
from spa_ray.planning.problem import Problem, Routes

RESOLUTION = 10_000
"""About how many units of weight the knapsack holds."""


def knapsack_routes(problem: Problem, effort: Effort, to_match: float = 0) -> Routes:
    """A selection with less prize than `to_match` is not worth ordering, and gives empty routes."""
    stops = [] if effort.is_late else _select(problem)
    return trim(problem, shortest_paths(problem, stops if problem.total_prize([stops]) >= to_match else [], effort))


def _select(problem: Problem) -> list[int]:
    # The slides weigh a candidate by its summed cost from all others, which soon outweighs any budget. We average.
    usable = np.isfinite(problem.cost)
    np.fill_diagonal(usable, False)
    mean_cost = problem.cost.sum(axis=0, where=usable) / np.maximum(usable.sum(axis=0), 1)
    fits = usable.any(axis=0) & (mean_cost <= problem.budget) & (problem.prize > 0)
    stops = problem.candidates[fits[problem.candidates]]
    slots = min(len(problem.starts) * problem.stop_limit, len(stops))
    if not slots:
        return []

    # Where `max_stops` binds, each stop weighs at least one slot, so that no more are chosen than can be visited.
    slot = -(-RESOLUTION // slots)
    shares = mean_cost[stops] / problem.budget if problem.budget else np.zeros(len(stops))
    weights = np.maximum(np.rint(shares * slot * slots), slot if slots < len(stops) else 0).astype(np.int64)
    values = np.ceil(problem.prize[stops] / problem.prize[stops].max() * 2**40).astype(np.int64)
    solver = knapsack_solver.KnapsackSolver(knapsack_solver.SolverType.KNAPSACK_DIVIDE_AND_CONQUER_SOLVER, "starts")
    solver.init(values.tolist(), [weights.tolist()], [slot * slots])
    solver.solve()
    return [stop for i, stop in enumerate(stops.tolist()) if solver.best_solution_contains(i)]
