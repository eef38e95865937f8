"""Uncertainty as the disagreement of contrastive encoders.

The method of "Active Reinforcement Learning Strategies for Offline Policy Improvement with Cost-Aware Optimization".
"""

from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import logsigmoid

from spa_ray.algorithms.networks import Params, init_mlp, mlp
from spa_ray.algorithms.trainer import cpu_mode
from spa_ray.data.transitions import Transitions
from spa_ray.files import Arrays
from spa_ray.seeding import derive_seed
from spa_ray.uncertainty.estimator import Estimator
from spa_ray.uncertainty.guide import PROBES, Guide, Score

MEMBERS, HIDDEN, LATENT, BATCH, LEARNING_RATE = 5, (64, 64), 16, 128, 1e-3
FIRST_UPDATES, REFRESH_UPDATES = 2000, 50


def contrastive_loss(v: Tensor, positive: Tensor, negative: Tensor, predicted: Tensor, weight: float = 1.0) -> Tensor:
    """Negate the slides' objective, log σ(v·v⁺) + log(1 - σ(v·v⁻)) - λ‖v̂⁺ - v⁺‖²."""
    contrast = logsigmoid((v * positive).sum(-1)) + logsigmoid(-(v * negative).sum(-1))
    return (weight * (predicted - positive).square().sum(-1) - contrast).mean()


def disagreement(embeddings: Tensor) -> Tensor:
    """Return the largest distance between two members' embeddings, given members by rows by latents."""
    return (embeddings[:, None] - embeddings[None]).norm(dim=-1).amax(dim=(0, 1))


def _disagreements(members: Params, rows: np.ndarray) -> np.ndarray:
    with cpu_mode(threads=1):
        chunks = torch.tensor(rows, dtype=torch.float32).split(4096)
        return torch.cat([disagreement(torch.vmap(mlp, (0, None))(members, x)) for x in chunks]).double().numpy()


class Contrastive(Estimator):
    """Trains when it is asked for scores and has seen new rows since it last did."""

    def __init__(self, data: Transitions, seed: int) -> None:
        super().__init__(data)
        self._seed = seed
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
        table = np.hstack(
            [self._pairs(rows.observations, rows.actions), self._standardise(rows.next_observations)], dtype=np.float32
        )
        self._table = torch.cat([self._table, torch.from_numpy(table)])

    def guide(self, seed: int) -> Guide:
        probes = np.random.default_rng(seed).integers(len(self._table), size=PROBES)
        return self._guide(self._scorer("state"), self._scorer("pair"), self._table.numpy()[probes, : self._sizes[0]])

    def _refresh(self) -> None:
        if (seen := self._encoders.get_buffer("rows_seen")) < len(self._table):
            with cpu_mode(threads=1):
                self._train(REFRESH_UPDATES if seen else FIRST_UPDATES)
            seen.fill_(len(self._table))

    def get_state(self) -> Arrays:
        return {name: tensor.numpy().copy() for name, tensor in self._encoders.state_dict().items()}

    def set_state(self, state: Arrays) -> None:
        self._encoders.load_state_dict({name: torch.tensor(array) for name, array in state.items()})

    def _score(self, rows: np.ndarray, episodes: np.ndarray | None) -> np.ndarray:
        return self._scorer("state")(rows)

    def _scorer(self, encoder: str) -> Score:
        self._refresh()
        return partial(
            _disagreements, {name: p.detach().clone() for name, p in self._encoders[encoder].named_parameters()}
        )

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
