"""Selection, assignment to workers and order, solved together with CP-SAT."""

import math

import numpy as np

from spa_ray.planning.circuits import prove
from spa_ray.planning.controls import greedy_routes
from spa_ray.planning.effort import Effort
from spa_ray.planning.knapsack import knapsack_routes
from spa_ray.planning.neighbourhoods import Neighbourhoods
from spa_ray.planning.paths import trim
from spa_ray.planning.problem import Problem, Routes
from spa_ray.planning.sketches import can_sketch, sketch

PROVABLE = 2000
"""The most arcs, summed over workers, for which one model of the whole problem is tried."""
PROVING, EXPLORING = 0.5, 0.75
"""The progress at which a proof is given up, and after which only the best plan is worked on."""


def joint_routes(problem: Problem, effort: Effort) -> tuple[Routes, bool]:
    """Improve on the better of `greedy` and `knapsack`. Also return whether the result is proved optimal."""
    idle: Routes = [[] for _ in problem.starts]
    # No plan gathers more than the largest prizes that there is room for.
    ceiling = math.fsum(np.sort(problem.prize[problem.candidates])[::-1][: len(idle) * problem.stop_limit])
    if not ceiling or problem.cost[list(problem.starts)].min(axis=0)[problem.candidates].min() > problem.budget:
        return idle, True

    best = trim(problem, greedy_routes(problem, effort))
    best = problem.best(idle, best, knapsack_routes(problem, effort, to_match=problem.total_prize(best)))
    if len(idle) * len(problem.candidates) ** 2 <= PROVABLE:
        found, proved = prove(problem, best, effort, until=PROVING)
        best = problem.best(best, found)
        if proved:
            return best, True
    best = _search(problem, best, ceiling, effort)
    return best, problem.total_prize(best) >= ceiling


def _search(problem: Problem, best: Routes, ceiling: float, effort: Effort) -> Routes:
    """Descend from one sketch after another, and last from the best plan."""
    rng = np.random.default_rng(effort.seed)
    neighbourhoods, is_first = Neighbourhoods(problem, effort, rng), True
    while effort.progress < 1:
        if problem.total_prize(best) >= ceiling:  # Only the cost can still improve.
            return neighbourhoods.descend(best)
        start = best
        if effort.progress < EXPLORING and can_sketch(problem):
            start = sketch(problem, effort, rng)
            if is_first:
                start = problem.best(best, start)
        best, is_first = problem.best(best, neighbourhoods.descend(start)), False
    return best
