"""Actor, critic and value networks, as pure functions of their parameters."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor
from torch.nn import functional

Params = dict[str, Tensor]
"""Layer i holds `weight{i}` (inputs by outputs) and `bias{i}`, and with LayerNorm `gain{i}` and `shift{i}`."""


def init_mlp(sizes: Sequence[int], generator: torch.Generator, layer_norm: bool = False) -> Params:
    """Draw parameters from the distribution that `torch.nn.Linear` uses."""
    params = {}
    for i, (inputs, outputs) in enumerate(pairwise(sizes)):
        bound = inputs**-0.5
        params[f"weight{i}"] = torch.empty(inputs, outputs).uniform_(-bound, bound, generator=generator)
        params[f"bias{i}"] = torch.empty(outputs).uniform_(-bound, bound, generator=generator)
        if layer_norm and i < len(sizes) - 2:
            params[f"gain{i}"], params[f"shift{i}"] = torch.ones(outputs), torch.zeros(outputs)
    return params


def mlp(params: Params, x: Tensor, precision: torch.dtype | None = None) -> Tensor:
    """Apply a ReLU network. Only the products that feed hidden layers use `precision`; the output keeps its own."""
    last = sum(name.startswith("weight") for name in params) - 1
    for i in range(last):
        dtype = precision or x.dtype
        x = (x.to(dtype) @ params[f"weight{i}"].to(dtype)).to(x.dtype) + params[f"bias{i}"]
        if f"gain{i}" in params:
            x = functional.layer_norm(x, x.shape[-1:], params[f"gain{i}"], params[f"shift{i}"])
        x = x.relu()
    weight, bias = params[f"weight{last}"], params[f"bias{last}"]
    if len(bias) == 1:  # As a sum, this fuses with the layer before it.
        return (x * weight.T).sum(-1, keepdim=True) + bias
    return x @ weight + bias


def act(actor: Params, observations: Tensor, precision: torch.dtype | None = None) -> Tensor:
    """π(s), from -1 to 1."""
    return mlp(actor, observations, precision).tanh()


def q_value(critic: Params, observations: Tensor, actions: Tensor, precision: torch.dtype | None = None) -> Tensor:
    """Q(s, a), one number a row."""
    return mlp(critic, torch.cat([observations, actions], -1), precision).squeeze(-1)


def state_value(value: Params, observations: Tensor, precision: torch.dtype | None = None) -> Tensor:
    """V(s), one number a row."""
    return mlp(value, observations, precision).squeeze(-1)


def value_from_critic(critic: Params, observation_size: int) -> Params:
    """Return the V that equals Q(s, 0): a far better start for Eq. 4 than random weights."""
    params = {**critic, "weight0": critic["weight0"][:observation_size]}
    return {name: tensor.clone() for name, tensor in params.items()}
