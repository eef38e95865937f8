"""Blocks of updates, from the buffer to the networks, without leaving the device."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from spa_ray.algorithms.compiling import InPlace
from spa_ray.algorithms.networks import Params, q_value, value_from_critic
from spa_ray.algorithms.state import State
from spa_ray.algorithms.update import Method, Recipe, Stats, actor_step, critic_step, value_step
from spa_ray.data.buffer import Batch, ReplayBuffer

DRAW = 32
"""Batches drawn at a time."""


@dataclass(frozen=True)
class Schedule:
    """How updates are put together and run."""

    batch_size: int = 256
    offline_share: float = 0.5
    policy_delay: int = 2
    compiled: bool = True
    threads: int = 1


class Trainer:
    """Changes `state` in place. Each block takes a seed, so the state is all that has to be stored."""

    def __init__(self, state: State, buffer: ReplayBuffer, recipe: Recipe, schedule: Schedule) -> None:
        self.state, self.buffer, self.recipe, self.schedule = state, buffer, recipe, schedule
        self.device = buffer.offline.device
        self._steps: dict[Recipe, tuple[InPlace, InPlace]] = {}

    def pretrain(self, updates: int, seed: int) -> dict[str, float]:
        """Run TD3+BC on the log, and return the means of the updates' stats."""
        return self._train(
            replace(self.recipe, method="td3bc", offline_rows=self.schedule.batch_size), updates, 1, seed
        )

    def finetune(self, method: Method, updates: int, eta: float, seed: int) -> dict[str, float]:
        """Train on offline and online rows, and return the means of the updates' stats."""
        offline_rows = round(self.schedule.offline_share * self.schedule.batch_size)
        recipe = replace(self.recipe, method=method, offline_rows=offline_rows)
        return self._train(recipe, updates, eta if method == "spa" else 1, seed)

    def begin_finetuning(self, value_updates: int, seed: int) -> None:
        """Freeze the actor as π_off and as the first π_opt, and fit V to the pre-trained critic."""
        state, size = self.state, self.buffer.observation_size
        assign(state.offline_actor, state.actor.params)
        assign(state.best_actor, state.actor.params)
        assign(state.value.params, value_from_critic(state.critics[0].params, size))

        def fit(state: State, rows: Tensor) -> tuple[State, Stats]:
            batch = Batch.of(rows, size)
            q = q_value(state.critics[0].params, batch.observations, batch.actions, self.recipe.precision)
            return value_step(self.recipe, state, batch.observations, q)

        step = InPlace(fit, state, compiled=False)  # It runs too briefly to repay compiling.
        with cpu_mode(self.schedule.threads):
            for rows, _ in self._batches(value_updates, self.schedule.batch_size, seed):
                step(rows)

    def _train(self, recipe: Recipe, updates: int, eta: float, seed: int) -> dict[str, float]:
        critic, actor = self._steps_for(recipe)
        weight = self.buffer.offline.new_tensor(eta)  # An input, so that a sweep over η compiles once.
        logs: dict[InPlace, list[Tensor]] = {critic: [], actor: []}
        with cpu_mode(self.schedule.threads):
            batches = self._batches(updates, recipe.offline_rows, seed)
            for count, (rows, noise) in enumerate(batches, start=int(self.state.updates) + 1):
                logs[critic].append(critic(rows, noise))
                if count % self.schedule.policy_delay == 0:
                    logs[actor].append(actor(rows, weight))
        return {
            name: mean
            for step, log in logs.items()
            if log
            for name, mean in zip(step.stat_names, torch.stack(log).mean(0).tolist(), strict=True)
        }

    def _steps_for(self, recipe: Recipe) -> tuple[InPlace, InPlace]:
        if recipe not in self._steps:
            size, compiled = self.buffer.observation_size, self.schedule.compiled
            self._steps[recipe] = (
                InPlace(
                    lambda s, rows, noise: critic_step(recipe, s, Batch.of(rows, size), noise), self.state, compiled
                ),
                InPlace(lambda s, rows, eta: actor_step(recipe, s, Batch.of(rows, size), eta), self.state, compiled),
            )
        return self._steps[recipe]

    def _batches(self, count: int, offline_rows: int, seed: int) -> Iterator[tuple[Tensor, Tensor]]:
        """Yield each update's rows, and standard normal noise for its target actions."""
        generator, size = torch.Generator(self.device).manual_seed(seed), self.schedule.batch_size
        for start in range(0, count, DRAW):
            rows = self.buffer.sample(min(DRAW, count - start), offline_rows, size - offline_rows, generator)
            shape = (len(rows), size, self.buffer.scaling.action_size)
            yield from zip(rows, torch.randn(shape, generator=generator, device=self.device), strict=True)


def assign(target: Params, source: Params) -> None:
    """Copy values into existing tensors, which the compiled steps and the RLModule hold too."""
    for name, tensor in target.items():
        tensor.copy_(source[name])


@contextmanager
def cpu_mode(threads: int) -> Iterator[None]:
    """Fix the thread count, on which results depend, and flush the slow denormals that Adam's moments decay to."""
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(before)
