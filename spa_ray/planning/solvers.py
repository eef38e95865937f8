"""From a problem and a strategy's name to a plan."""

import math
from numbers import Integral

from spa_ray.errors import UserError
from spa_ray.planning.controls import greedy_routes, random_routes
from spa_ray.planning.effort import Effort
from spa_ray.planning.joint import joint_routes
from spa_ray.planning.knapsack import knapsack_routes
from spa_ray.planning.paths import trim
from spa_ray.planning.problem import Plan, Problem, Routes


def solve(
    problem: Problem, strategy: str = "joint", time_limit: float | None = None, *, work: float = 1.0, seed: int = 0
) -> Plan:
    """Plan one route a worker, never over budget and with no stop twice.

    The search ends after `time_limit` seconds. Without one it ends after `work`, in CP-SAT's deterministic
    seconds, and then the same problem and seed always give the same plan.
    """
    if time_limit is not None and not 0 < time_limit < math.inf:
        raise UserError(f"time_limit is {time_limit}. Pass a positive, finite number of seconds, or None.")
    if not 0 <= work < math.inf:
        raise UserError(f"work is {work}. Pass a finite number from 0.")
    if not (isinstance(seed, Integral) and seed >= 0):
        raise UserError(f"seed is {seed}. Pass a whole number from 0.")
    effort = Effort(time_limit, work, int(seed))
    optimal = False
    match strategy:
        case "reset":  # The env picks its own starts, so no route has a stop.
            routes: Routes = [[] for _ in problem.starts]
        case "random":
            routes = random_routes(problem, effort)
        case "greedy":
            routes = greedy_routes(problem, effort)
        case "knapsack":
            routes = knapsack_routes(problem, effort)
        case "joint":
            routes, optimal = joint_routes(problem, effort)
        case _:
            raise UserError(f"There is no strategy named {strategy}. Choose reset, random, greedy, knapsack or joint.")
    routes = trim(problem, routes)  # A solver's running total may round the other way.
    return Plan(routes, problem.total_cost(routes), problem.total_prize(routes), optimal)
