"""Evaluating a policy: whole episodes without noise."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from spa_ray.envs.seat import Seat
from spa_ray.envs.world import World

Controller = Callable[[Any], np.ndarray]
"""From an observation as the env gives it to an action as the env takes it."""


class Episode(NamedTuple):
    total_reward: float
    steps: int
    success: bool | None
    """Whether the goal was reached at any step; None if the env's infos name no goal."""


@dataclass(frozen=True)
class Exam:
    """One episode for each seed."""

    policy: Controller
    seeds: list[int]
    repeats: bool = True
    """Whether the limits have room to repeat an episode in which the env failed."""

    def split(self, workers: int) -> list[Exam]:
        return [replace(self, seeds=self.seeds[worker::workers]) for worker in range(min(workers, len(self.seeds)))]

    def run(self, seat: Seat) -> list[Episode]:
        """Return the episodes that came to their end."""
        episodes: list[Episode] = []
        while len(episodes) < len(self.seeds) and not seat.trouble.is_fatal:
            if episode := seat.attempt(partial(play, controller=self.policy, seed=self.seeds[len(episodes)])):
                episodes.append(episode)
            elif not self.repeats:
                break
        return episodes


def play(world: World, controller: Controller, seed: int) -> Episode:
    world.reset(seed)
    total, steps, success, over = 0.0, 0, None, False
    while not over:
        _, reward, terminated, truncated, info = world.step(controller(world.observation))
        total, steps, over = total + reward, steps + 1, terminated or truncated
        if (reached := info.get("success", info.get("is_success"))) is not None:
            success = bool(success or reached)
    return Episode(total, steps, success)


def mean_return(episodes: list[Episode]) -> float:
    return math.fsum(episode.total_reward for episode in episodes) / len(episodes)


def success_rate(episodes: list[Episode]) -> float | None:
    if all(episode.success is None for episode in episodes):
        return None
    return sum(bool(episode.success) for episode in episodes) / len(episodes)
