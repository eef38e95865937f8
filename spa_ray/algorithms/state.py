"""Everything that learning changes, in one value."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.utils._pytree import keystr, tree_leaves_with_path

from spa_ray.algorithms.adam import Trained
from spa_ray.algorithms.networks import Params, init_mlp, value_from_critic


class Networks(NamedTuple):
    """The parameters that gradients train."""

    actor: Params
    critics: list[Params]
    value: Params

    @classmethod
    def create(
        cls,
        observation_size: int,
        action_size: int,
        *,
        hidden: Sequence[int],
        critics: int,
        layer_norm: bool,
        seed: int,
    ) -> "Networks":
        generator = torch.Generator().manual_seed(seed)
        actor = init_mlp([observation_size, *hidden, action_size], generator)
        qs = [init_mlp([observation_size + action_size, *hidden, 1], generator, layer_norm) for _ in range(critics)]
        return cls(actor, qs, value_from_critic(qs[0], observation_size))


class State(NamedTuple):
    """The networks with their optimisers, targets, SPA's two reference policies, and the actor that is evaluated."""

    actor: Trained
    critics: list[Trained]
    value: Trained
    target_actor: Params
    target_critics: list[Params]
    offline_actor: Params
    best_actor: Params
    average_actor: Params
    updates: Tensor

    @classmethod
    def start(cls, networks: Networks) -> "State":
        """Begin training `networks`, whose tensors are shared, not copied."""

        def copy(params: Params) -> Params:
            return {name: tensor.clone() for name, tensor in params.items()}

        return cls(
            actor=Trained.start(networks.actor),
            critics=[Trained.start(critic) for critic in networks.critics],
            value=Trained.start(networks.value),
            target_actor=copy(networks.actor),
            target_critics=[copy(critic) for critic in networks.critics],
            offline_actor=copy(networks.actor),
            best_actor=copy(networks.actor),
            average_actor=copy(networks.actor),
            updates=networks.actor["bias0"].new_zeros((), dtype=torch.int64),
        )

    def named_tensors(self) -> dict[str, Tensor]:
        """Return every tensor under the name that it has in a checkpoint, such as `critics.0.mean.bias1`."""
        return {
            ".".join(keystr((key,)).strip(".[]'") for key in path): tensor
            for path, tensor in tree_leaves_with_path(self)
        }
