"""Blocks of updates, from the buffer to the networks, without leaving the device."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from spa_ray.algorithms import iql
from spa_ray.algorithms.compiling import InPlace, Step
from spa_ray.algorithms.cuda_graphs import Replayed
from spa_ray.algorithms.losses import spa_actor_loss
from spa_ray.algorithms.networks import Params, act, q_value, value_from_critic
from spa_ray.algorithms.state import Networks, State
from spa_ray.algorithms.update import Method, Recipe, Stats, actor_step, critic_step, value_step
from spa_ray.data.buffer import Batch, ReplayBuffer

BLOCK = 20
"""Updates whose batches are drawn together, and which make one CUDA graph."""


@dataclass(frozen=True)
class Schedule:
    """How updates are put together and run."""

    batch_size: int = 256
    offline_share: float = 0.5
    policy_delay: int = 2
    compiled: bool = True
    threads: int = 1


class Updates:
    """The steps of one recipe, bound to one state."""

    def __init__(self, recipe: Recipe, state: State, size: int, schedule: Schedule) -> None:
        def bind(step: Step) -> InPlace:
            return InPlace(lambda s, rows, x: step(recipe, s, Batch.of(rows, size), x), state, schedule.compiled)

        if recipe.method == "iql":
            self._critic, self._actor, self._delay = bind(iql.critic_step), bind(iql.actor_step), 1
        else:
            self._critic, self._actor, self._delay = bind(critic_step), bind(actor_step), schedule.policy_delay
        self._graphs: dict[int, Callable[..., Tensor]] = {}

    def run(self, done: int, batches: Tensor, noises: Tensor, eta: Tensor) -> Tensor:
        """Update once for each batch, after `done` earlier updates. Return the sums of the stats."""
        phase = done % self._delay
        block = partial(self._block, phase)
        if batches.is_cuda and len(batches) == BLOCK:
            return self._graphs.setdefault(phase, Replayed(block))(batches, noises, eta)
        return block(batches, noises, eta)

    def means(self, sums: list[Tensor], done: int, updates: int) -> dict[str, float]:
        """Average what `run` returned. Only here does the host wait for the device."""
        actor_updates = (done + updates) // self._delay - done // self._delay
        counts = dict.fromkeys(self._critic.stat_names, updates) | dict.fromkeys(self._actor.stat_names, actor_updates)
        totals = pad_sequence(sums, batch_first=True).sum(0).tolist()  # A block may hold no actor update.
        return {name: total / count for (name, count), total in zip(counts.items(), totals, strict=False)}

    def _block(self, phase: int, batches: Tensor, noises: Tensor, eta: Tensor) -> Tensor:
        critic, actor = [], []
        for count, (rows, noise) in enumerate(zip(batches, noises, strict=True), start=phase + 1):
            critic.append(self._critic(rows, noise))
            if count % self._delay == 0:
                actor.append(self._actor(rows, eta))
        return torch.cat([torch.stack(stats).sum(0) for stats in (critic, actor) if stats])


class Trainer:
    """Changes `state` in place. Each call takes a seed, so the state is all that has to be stored.

    The method of `recipe` is the one that pre-trains.
    """

    def __init__(self, state: State, buffer: ReplayBuffer, recipe: Recipe, schedule: Schedule) -> None:
        self.state, self.buffer, self.recipe, self.schedule = state, buffer, recipe, schedule
        self._updates: dict[Recipe, Updates] = {}

    def pretrain(self, updates: int, seed: int, eta: float = 1.0) -> dict[str, float]:
        """Train on the log alone, and return the means of the updates' stats."""
        recipe = replace(self.recipe, offline_rows=self.schedule.batch_size, actor_loss=spa_actor_loss)
        return self._train(recipe, updates, eta, seed)

    def finetune(self, method: Method, updates: int, eta: float, seed: int) -> dict[str, float]:
        """Train on offline and online rows, and return the means of the updates' stats."""
        offline_rows = round(self.schedule.offline_share * self.schedule.batch_size)
        recipe = replace(self.recipe, method=method, offline_rows=offline_rows)
        return self._train(recipe, updates, eta if method == "spa" else 1.0, seed)

    def begin_finetuning(self, value_updates: int, seed: int) -> None:
        """Freeze the actor as π_off and as the first π_opt, and fit V to the pre-trained critic."""
        state, size = self.state, self.buffer.observation_size
        assign(state.offline_actor, state.actor.params)
        assign(state.best_actor, state.actor.params)
        assign(state.average_actor, state.actor.params)
        if self.recipe.method != "iql":  # Only IQL trains V offline.
            assign(state.value.params, value_from_critic(state.critics[0].params, size))

        def fit(state: State, rows: Tensor) -> tuple[State, Stats]:
            batch = Batch.of(rows, size)
            q = q_value(state.critics[0].params, batch.observations, batch.actions, self.recipe.precision)
            return value_step(self.recipe, state, batch.observations, q)

        step = InPlace(fit, state, compiled=False)  # It runs too briefly to repay compiling.
        with cpu_mode(self.schedule.threads):
            for batches, _ in self.draw(value_updates, self.schedule.batch_size, seed):
                for rows in batches:
                    step(rows)

    def distance_from_log(self) -> float:
        """Return the actor's mean squared distance from the logged actions, over evenly spaced rows."""
        buffer, size = self.buffer, len(self.buffer.offline.targets)
        rows = torch.arange(0, size, size // 4096 + 1, device=buffer.device)
        log = Batch.of(buffer.gather(buffer.offline, rows), buffer.observation_size)
        with cpu_mode(self.schedule.threads):
            return float((act(self.state.actor.params, log.observations) - log.actions).square().mean())

    def average(self, weight: float) -> None:
        """Move the average toward the target actor, which has smoothed the latest updates already."""
        for name, tensor in self.state.average_actor.items():
            tensor.lerp_(self.state.target_actor[name], weight)

    def replace_critics(self, networks: Networks) -> None:
        """Take the critics and V of `networks`, with new optimisers and targets. The actor stays."""
        fresh = State.start(networks).named_tensors()
        tensors = self.state.named_tensors()
        assign(
            {name: t for name, t in tensors.items() if name.startswith(("critics", "target_critics", "value"))}, fresh
        )

    def draw(self, updates: int, offline_rows: int, seed: int) -> Iterator[tuple[Tensor, Tensor]]:
        """Yield each block's batches, and standard normal noise for their target actions."""
        buffer, size = self.buffer, self.schedule.batch_size
        generator = torch.Generator(buffer.device).manual_seed(seed)
        for start in range(0, updates, BLOCK):
            count = min(BLOCK, updates - start)
            batches = buffer.sample(count, offline_rows, size - offline_rows, generator)
            yield batches, torch.randn(count, size, buffer.action_size, generator=generator, device=buffer.device)

    def _train(self, recipe: Recipe, updates: int, eta: float, seed: int) -> dict[str, float]:
        if recipe not in self._updates:
            self._updates[recipe] = Updates(recipe, self.state, self.buffer.observation_size, self.schedule)
        steps, done = self._updates[recipe], int(self.state.updates)
        weight = torch.tensor(float(eta), device=self.buffer.device)  # An input, so that a sweep over η compiles once.
        with cpu_mode(self.schedule.threads):
            blocks = enumerate(self.draw(updates, recipe.offline_rows, seed))
            sums = [steps.run(done + i * BLOCK, batches, noises, weight) for i, (batches, noises) in blocks]
        return steps.means(sums, done, updates)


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
