"""Uncertainty as the disagreement of contrastive encoders.

The method of "Active Reinforcement Learning Strategies for Offline Policy Improvement with Cost-Aware Optimization".
"""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import logsigmoid

from spa_ray.algorithms.networks import init_mlp, mlp
from spa_ray.algorithms.trainer import cpu_mode
from spa_ray.data.scaling import standardiser
from spa_ray.data.transitions import Transitions
from spa_ray.files import Arrays
from spa_ray.seeding import derive_seed
from spa_ray.uncertainty.estimator import Estimator

MEMBERS, HIDDEN, LATENT, BATCH, LEARNING_RATE = 5, (64, 64), 16, 128, 1e-3
FIRST_UPDATES, REFRESH_UPDATES = 2000, 50


def contrastive_loss(v: Tensor, positive: Tensor, negative: Tensor, predicted: Tensor, weight: float = 1.0) -> Tensor:
    """Negate the slides' objective, log σ(v·v⁺) + log(1 - σ(v·v⁻)) - λ‖v̂⁺ - v⁺‖²."""
    contrast = logsigmoid((v * positive).sum(-1)) + logsigmoid(-(v * negative).sum(-1))
    return (weight * (predicted - positive).square().sum(-1) - contrast).mean()


def disagreement(embeddings: Tensor) -> Tensor:
    """Return the largest distance between two members' embeddings, given members by rows by latents."""
    return (embeddings[:, None] - embeddings[None]).norm(dim=-1).amax(dim=(0, 1))


class Contrastive(Estimator):
    """Trains when it is asked for scores and has seen new rows since it last did."""

    def __init__(self, data: Transitions, seed: int) -> None:
        super().__init__(data)
        self._seed, self._action_standard = seed, standardiser(data.actions)
        self._sizes = [data.observations.shape[1], data.actions.shape[1], data.observations.shape[1]]
        generator = torch.Generator().manual_seed(derive_seed(seed, "encoders"))

        def ensemble(inputs: int) -> nn.ParameterDict:
            members = [init_mlp([inputs, *HIDDEN, LATENT], generator) for _ in range(MEMBERS)]
            return nn.ParameterDict({name: torch.stack([member[name] for member in members]) for name in members[0]})

        self._encoders = nn.ModuleDict({"state": ensemble(self._sizes[0]), "pair": ensemble(sum(self._sizes[:2]))})
        self._encoders.register_buffer("rows_seen", torch.tensor(0))
        self._table = torch.empty(0, sum(self._sizes))
        self.add(data)

    def add(self, rows: Transitions) -> None:
        mean, spread = self._action_standard
        columns = self._standardise(rows.observations), (rows.actions - mean) / spread
        table = np.hstack([*columns, self._standardise(rows.next_observations)], dtype=np.float32)
        self._table = torch.cat([self._table, torch.from_numpy(table)])

    def get_state(self) -> Arrays:
        return {name: tensor.numpy().copy() for name, tensor in self._encoders.state_dict().items()}

    def set_state(self, state: Arrays) -> None:
        self._encoders.load_state_dict({name: torch.tensor(array) for name, array in state.items()})

    def _score(self, rows: np.ndarray, episodes: np.ndarray | None) -> np.ndarray:
        with cpu_mode(threads=1):
            if (seen := self._encoders.get_buffer("rows_seen")) < len(self._table):
                self._train(REFRESH_UPDATES if seen else FIRST_UPDATES)
                seen.fill_(len(self._table))
            with torch.no_grad():
                chunks = torch.from_numpy(rows).split(4096)
                scores = [disagreement(self._encode("state", x.expand(MEMBERS, -1, -1))) for x in chunks]
        return torch.cat(scores).double().numpy()

    def _encode(self, encoder: str, inputs: Tensor) -> Tensor:
        return torch.vmap(mlp)(dict(self._encoders[encoder].named_parameters()), inputs)

    def _train(self, updates: int) -> None:
        generator = torch.Generator().manual_seed(derive_seed(self._seed, "contrastive", len(self._table)))
        optimiser = torch.optim.Adam(self._encoders.parameters(), LEARNING_RATE, fused=True)
        for _ in range(updates):
            batch = self._table[torch.randint(len(self._table), (MEMBERS, BATCH), generator=generator)]
            states, actions, following = batch.split(self._sizes, dim=-1)
            v, positive = self._encode("state", torch.cat([states, following], dim=1)).chunk(2, dim=1)
            predicted = self._encode("pair", torch.cat([states, actions], dim=-1))
            optimiser.zero_grad()
            # The batch is drawn at random, so each row's neighbour in it is a random state.
            contrastive_loss(v, positive, v.roll(1, dims=1), predicted).backward()
            optimiser.step()
