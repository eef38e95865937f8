"""Which worker starts from which candidate state, within a budget. Needs only numpy and OR-Tools."""

from spa_ray.planning.problem import Plan, Problem
from spa_ray.planning.solvers import solve

__all__ = ["Plan", "Problem", "solve"]
