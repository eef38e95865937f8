"""Evaluating a policy: whole episodes without noise."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from spa_ray.envs.world import World
from spa_ray.errors import UserError
from spa_ray.policy import Policy


class Episode(NamedTuple):
    total_reward: float
    steps: int
    success: bool | None
    """Whether the goal was reached at any step; None if the env's infos name no goal."""


@dataclass(frozen=True)
class Exam:
    """One episode for each seed."""

    policy: Policy
    seeds: list[int]

    def split(self, workers: int) -> list["Exam"]:
        return [Exam(self.policy, self.seeds[worker::workers]) for worker in range(min(workers, len(self.seeds)))]

    def run(self, world: World) -> list[Episode]:
        return [self._episode(world, seed) for seed in self.seeds]

    def _episode(self, world: World, seed: int) -> Episode:
        observation, total, steps, success, over = world.reset(seed), 0.0, 0, None, False
        while not over:
            observation, reward, terminated, truncated, info = world.step(self.policy.act(observation))
            total, steps, over = total + reward, steps + 1, terminated or truncated
            if (reached := info.get("success", info.get("is_success"))) is not None:
                success = bool(success or reached)
        if not math.isfinite(total):
            raise UserError(f"{world.name} gave a return of {total} from seed {seed}. Make its rewards finite.")
        return Episode(total, steps, success)


def mean_return(episodes: list[Episode]) -> float:
    return math.fsum(episode.total_reward for episode in episodes) / len(episodes)


def success_rate(episodes: list[Episode]) -> float | None:
    if all(episode.success is None for episode in episodes):
        return None
    return sum(bool(episode.success) for episode in episodes) / len(episodes)
