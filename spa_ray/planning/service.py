"""The planner as a named Ray actor."""

from typing import Any

import ray

from spa_ray.planning.problem import Plan, Problem
from spa_ray.planning.solvers import solve


class Planner:
    """It keeps no state, so Ray can restart it and repeat the call."""

    def solve(self, problem: Problem, strategy: str, work: float, seed: int) -> Plan:
        return solve(problem, strategy, work=work, seed=seed)


def start_planner(options: dict[str, Any]) -> ray.actor.ActorHandle:
    return ray.remote(Planner).options(**options, max_restarts=-1, max_task_retries=3).remote()
