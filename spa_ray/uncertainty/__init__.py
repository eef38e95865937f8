"""Estimators that score observations by how little data there is around them."""

from spa_ray.data.transitions import Transitions
from spa_ray.errors import UserError
from spa_ray.uncertainty.estimator import Estimator

__all__ = ["Estimator", "fit_uncertainty"]


def fit_uncertainty(data: Transitions, method: str = "gaps", seed: int = 0) -> Estimator:
    """Return a function from observations to scores, which are higher where `data` is thinner."""
    if method == "gaps":
        from spa_ray.uncertainty.gaps import Gaps

        return Gaps(data)
    if method == "neighbours":
        from spa_ray.uncertainty.neighbours import Neighbours

        return Neighbours(data)
    if method == "contrastive":
        from spa_ray.uncertainty.contrastive import Contrastive

        return Contrastive(data, seed)
    raise UserError(f"There is no uncertainty method named {method}. Choose gaps, neighbours or contrastive.")
