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
    steps: Tensor

    @classmethod
    def start(cls, params: Params) -> "Trained":
        """Begin training `params`, which are shared, not copied."""
        mean, variance = ({name: torch.zeros_like(p) for name, p in params.items()} for _ in range(2))
        return cls(params, mean, variance, torch.zeros((), dtype=torch.int64, device=params["bias0"].device))


def adam(network: Trained, gradients: Params, learning_rate: float) -> Trained:
    """Take one step, as `torch.optim.Adam` does with its default constants."""
    steps = network.steps + 1
    dtype = network.params["bias0"].dtype
    step_size = (learning_rate / (1 - BETA1 ** steps.double())).to(dtype)
    unbias = (1 - BETA2 ** steps.double()).rsqrt().to(dtype)
    mean = {name: BETA1 * m + (1 - BETA1) * gradients[name] for name, m in network.mean.items()}
    variance = {name: BETA2 * v + (1 - BETA2) * gradients[name].square() for name, v in network.variance.items()}
    params = {
        name: p - step_size * mean[name] / (variance[name].sqrt() * unbias + EPSILON)
        for name, p in network.params.items()
    }
    return Trained(params, mean, variance, steps)
