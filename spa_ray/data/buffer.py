"""The mixed replay buffer, on the learner's device."""

from dataclasses import astuple
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from spa_ray.data.scaling import CHUNK, Scaling
from spa_ray.data.transitions import Transitions


class Batch(NamedTuple):
    """Scaled rows. The target is `returns + discounts * Q(next_observations)`."""

    observations: Tensor
    actions: Tensor
    returns: Tensor
    discounts: Tensor
    next_observations: Tensor

    @classmethod
    def of(cls, rows: Tensor, observation_size: int) -> "Batch":
        """View what `ReplayBuffer.sample` returns by column."""
        action_size = rows.shape[-1] - 2 * observation_size - 2
        observations, actions, returns, discounts, following = rows.split(
            [observation_size, action_size, 1, 1, observation_size], dim=-1
        )
        return cls(observations, actions, returns.squeeze(-1), discounts.squeeze(-1), following)


class Table(NamedTuple):
    """Rows in the env's units. On the CPU the first three columns are the dataset's own memory, not a copy."""

    observations: Tensor
    actions: Tensor
    next_observations: Tensor
    targets: Tensor
    """For each row: the multi-step return, the discount after it, and how many rows on it bootstraps."""


class ReplayBuffer:
    """An offline and an online table. Rows arrive in whole rollouts, so their targets are worked out once."""

    def __init__(
        self,
        offline: Transitions,
        scaling: Scaling,
        *,
        gamma: float,
        n_step: int,
        reward_scale: float = 1.0,
        device: torch.device | str = "cpu",
    ) -> None:
        self.gamma, self.n_step, self.reward_scale, self.device = gamma, n_step, reward_scale, torch.device(device)
        self.observation_size, self.action_size = offline.observations.shape[1], scaling.action_size
        self._scaling = Scaling(*map(self._tensor, astuple(scaling)))  # type: ignore[arg-type]
        self.offline = self._table(offline)
        self.clear_online()

    def clear_online(self) -> None:
        self.online = self._room = Table(*(column[:0] for column in self.offline))

    def add(self, rows: Transitions) -> None:
        """Append whole rollouts to the online table."""
        start = len(self.online.targets)
        end = start + len(rows)
        if end > len(self._room.targets):
            self._room = Table(*(column.new_empty(2 * end, column.shape[1]) for column in self.online))
            for room, column in zip(self._room, self.online, strict=True):
                room[:start] = column
        for room, column in zip(self._room, self._table(rows), strict=True):
            room[start:end] = column
        self.online = Table(*(room[:end] for room in self._room))

    def sample(self, batches: int, offline_rows: int, online_rows: int, generator: torch.Generator) -> Tensor:
        """Draw batches by rows by columns. In each batch the offline rows come first."""
        parts = []
        for table, count in ((self.offline, offline_rows), (self.online, online_rows)):
            if count:
                rows = torch.randint(len(table.targets), (batches * count,), generator=generator, device=self.device)
                parts.append(self.gather(table, rows).view(batches, count, -1))
        return parts[0] if len(parts) == 1 else torch.cat(parts, dim=1)

    def gather(self, table: Table, rows: Tensor) -> Tensor:
        """Return scaled rows, with their columns in the order of `Batch`."""
        targets, scaling = table.targets.index_select(0, rows), self._scaling
        columns = (
            scaling.observations_in(table.observations.index_select(0, rows)),
            scaling.actions_in(table.actions.index_select(0, rows)),
            targets[:, :2],
            scaling.observations_in(table.next_observations.index_select(0, rows + targets[:, 2].long())),
        )
        return torch.cat(columns, dim=1)

    def _table(self, data: Transitions) -> Table:
        ends, targets = data.ends, np.empty((len(data), 3), dtype=np.float32)
        for start in range(0, len(data), CHUNK):
            first = np.arange(start, min(start + CHUNK, len(data)))
            last = np.minimum(first + self.n_step - 1, ends[np.searchsorted(ends, first)])
            returns = sum(
                self.gamma**k * (first + k <= last) * data.rewards[np.minimum(first + k, last)]
                for k in range(self.n_step)
            )
            discounts = self.gamma ** (last - first + 1) * ~data.terminals[last]
            targets[start : start + CHUNK] = np.column_stack([self.reward_scale * returns, discounts, last - first])
        return Table(*map(self._tensor, (data.observations, data.actions, data.next_observations, targets)))

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(np.require(array, np.float32, ["C", "W"])).to(self.device)
