"""The mixed replay buffer, on the learner's device."""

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
        """View rows of the buffer's table by column."""
        action_size = rows.shape[-1] - 2 * observation_size - 2
        observations, actions, returns, discounts, following = rows.split(
            [observation_size, action_size, 1, 1, observation_size], dim=-1
        )
        return cls(observations, actions, returns.squeeze(-1), discounts.squeeze(-1), following)


class ReplayBuffer:
    """An offline and an online table, whose rows are scaled and carry their multi-step targets.

    Rows arrive in whole rollouts, so all of that is worked out once, and sampling is a plain gather.
    """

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
        self.scaling, self.gamma, self.n_step, self.reward_scale = scaling, gamma, n_step, reward_scale
        self.observation_size = offline.observations.shape[1]
        self.offline = torch.empty(len(offline), 2 * self.observation_size + scaling.action_size + 2, device=device)
        self._fill(self.offline, offline)
        self._room = torch.empty_like(self.offline[:0])
        self.online = self._room

    def add(self, rows: Transitions) -> None:
        """Append whole rollouts to the online table."""
        start, end = len(self.online), len(self.online) + len(rows)
        if end > len(self._room):
            self._room = self._room.new_empty(2 * end, self._room.shape[1])
            self._room[:start] = self.online
        self._fill(self._room[start:end], rows)
        self.online = self._room[:end]

    def clear_online(self) -> None:
        self.online = self._room[:0]

    def sample(self, batches: int, offline_rows: int, online_rows: int, generator: torch.Generator) -> Tensor:
        """Draw batches by rows by columns. In each batch the offline rows come first."""
        parts = [
            table.index_select(
                0, torch.randint(len(table), (batches * rows,), generator=generator, device=table.device)
            ).view(batches, rows, -1)
            for table, rows in ((self.offline, offline_rows), (self.online, online_rows))
            if rows
        ]
        return parts[0] if len(parts) == 1 else torch.cat(parts, dim=1)

    def _fill(self, table: Tensor, data: Transitions) -> None:
        ends = data.ends
        for start in range(0, len(data), CHUNK):
            span = slice(start, min(start + CHUNK, len(data)))
            first = np.arange(span.start, span.stop)
            last = np.minimum(first + self.n_step - 1, ends[np.searchsorted(ends, first)])
            returns = sum(
                self.gamma**k * (first + k <= last) * data.rewards[np.minimum(first + k, last)]
                for k in range(self.n_step)
            )
            columns = (
                self.scaling.observations_in(data.observations[span]),
                self.scaling.actions_in(data.actions[span]),
                self.reward_scale * returns,
                self.gamma ** (last - first + 1) * ~data.terminals[last],
                self.scaling.observations_in(data.next_observations[last]),
            )
            for target, column in zip(Batch.of(table[span], self.observation_size), columns, strict=True):
                target.copy_(torch.as_tensor(column))
