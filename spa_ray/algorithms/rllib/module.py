"""The RLModule."""

from typing import Any

import torch
from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module.torch import TorchRLModule
from torch import Tensor, nn

from spa_ray.algorithms.networks import Params, act
from spa_ray.algorithms.state import Networks


class SPAModule(TorchRLModule):
    """Holds the very tensors that the update changes. It maps flat observations to actions, both in env units."""

    def setup(self) -> None:
        def held(params: Params) -> nn.ParameterDict:
            return nn.ParameterDict({name: nn.Parameter(p, requires_grad=False) for name, p in params.items()})

        size, space = self.observation_space.shape[0], self.action_space
        networks = Networks.create(size, space.low.size, **self.model_config["networks"])
        self.actor, self.value = held(networks.actor), held(networks.value)
        self.critics = nn.ModuleList(map(held, networks.critics))
        self.register_buffer("observation_mean", torch.zeros(size))
        self.register_buffer("observation_spread", torch.ones(size))

    def networks(self) -> Networks:
        def shared(module: nn.Module) -> Params:
            return {name: p.data for name, p in module.named_parameters()}

        return Networks(shared(self.actor), [shared(critic) for critic in self.critics], shared(self.value))

    def _forward(self, batch: dict[str, Any], **kwargs: Any) -> dict[str, Tensor]:
        observations = (batch[Columns.OBS].float() - self.observation_mean) / self.observation_spread
        actions = act(self.networks().actor, observations).unflatten(-1, self.action_space.shape or (1,))
        low, high = actions.new_tensor(self.action_space.low), actions.new_tensor(self.action_space.high)
        return {Columns.ACTIONS: low.lerp(high, (actions + 1) / 2)}
