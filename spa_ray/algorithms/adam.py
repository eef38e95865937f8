"""Adam as a pure function, so that it compiles into the update."""

from typing import NamedTuple

import torch
from torch import Tensor

from spa_ray.algorithms.networks import Params

BETA1, BETA2, EPSILON = 0.9, 0.999, 1e-8


class Trained(NamedTuple):
    """A network's parameters with their optimiser state."""

    params: Params
    mean: Params
    variance: Params
    mean_weight: Tensor
    """1 - β1^t, the total weight of the gradients in `mean`. A power here would be compiled into the inner loop."""
    variance_weight: Tensor

    @classmethod
    def start(cls, params: Params) -> "Trained":
        """Begin training `params`, which are shared, not copied."""
        mean, variance = ({name: torch.zeros_like(p) for name, p in params.items()} for _ in range(2))
        return cls(params, mean, variance, params["bias0"].new_zeros(()), params["bias0"].new_zeros(()))


def adam(network: Trained, gradients: Params, learning_rate: float) -> Trained:
    """Take one step, as `torch.optim.Adam` does with its default constants."""
    mean_weight = network.mean_weight + (1 - BETA1) * (1 - network.mean_weight)
    variance_weight = network.variance_weight + (1 - BETA2) * (1 - network.variance_weight)
    root = variance_weight.sqrt()
    step_size, epsilon = learning_rate * root / mean_weight, EPSILON * root
    mean = {name: BETA1 * m + (1 - BETA1) * gradients[name] for name, m in network.mean.items()}
    variance = {name: BETA2 * v + (1 - BETA2) * gradients[name].square() for name, v in network.variance.items()}
    params = {
        name: p - step_size * mean[name] / (variance[name].sqrt() + epsilon) for name, p in network.params.items()
    }
    return Trained(params, mean, variance, mean_weight, variance_weight)
