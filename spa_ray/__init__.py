"""Turn logged data and a limited budget of new interaction into a better control policy."""

from importlib import import_module
from typing import Any

# Each name is imported on first use, so that `import spa_ray` loads neither torch nor Ray.
_HOMES = {
    "SPA": "algorithms.rllib.algorithm",
    "SPAConfig": "algorithms.rllib.config",
    "Transitions": "data.transitions",
    "UserError": "errors",
    "collect": "runs.plans.carrying_out",
    "evaluate": "runs.evaluation",
    "export": "runs.export",
    "fit_uncertainty": "uncertainty",
    "inspect": "runs.inspection",
    "load_dataset": "data.loading",
    "load_policy": "policy",
    "plan": "runs.plans.drafting",
    "report": "runs.reporting",
    "start_ray": "algorithms.rllib.cluster",
    "sweep": "runs.sweeps.sweeping",
    "train": "runs.training",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'spa_ray' has no attribute {name!r}")
    return getattr(import_module(f"spa_ray.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
