"""Which worker starts from which candidate state, within a budget. Needs only numpy and OR-Tools."""

from typing import Any

from spa_ray.planning.problem import Plan, Problem

__all__ = ["Plan", "Problem", "solve"]


def __getattr__(name: str) -> Any:
    """OR-Tools takes half a second to load, so it waits until `solve` is wanted."""
    if name != "solve":
        raise AttributeError(f"module 'spa_ray.planning' has no attribute {name!r}")
    from spa_ray.planning.solvers import solve

    return solve
