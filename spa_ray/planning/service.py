"""The planner as a named Ray actor."""

import ray

from spa_ray.planning.problem import Plan, Problem
from spa_ray.planning.solvers import solve


class Planner:
    """It keeps no state, so Ray can restart it and repeat the call."""

    def solve(self, problem: Problem, strategy: str, work: float, seed: int) -> Plan:
        return solve(problem, strategy, work=work, seed=seed)


def start_planner(name: str) -> "ray.actor.ActorHandle":
    # It reserves no CPU, since it runs only while the workers wait for it.
    return ray.remote(Planner).options(name=name, num_cpus=0, max_restarts=-1, max_task_retries=3).remote()
