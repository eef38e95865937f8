"""Following a route: travel to a start, act with noise, pay, and go on."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import count

import numpy as np

from spa_ray.data.transitions import Transitions
from spa_ray.envs.seat import Seat
from spa_ray.envs.world import World
from spa_ray.planning.costs import Tariff
from spa_ray.policy import Policy
from spa_ray.workers.exploration import Exploration, Lookout


@dataclass(frozen=True)
class Stop:
    position: np.ndarray
    state: np.ndarray


@dataclass(frozen=True)
class Trip:
    """What came of a route."""

    rows: Transitions | None
    cost: float
    position: np.ndarray
    """Where the worker now is."""


class _Record:
    """A route's rollouts. They become arrays once, at the end, since episodes can be a few steps long."""

    def __init__(self) -> None:
        self._steps: list[tuple] = []
        self._ends: dict[int, bool] = {}

    def add(self, steps: list[tuple], terminated: bool) -> None:
        self._steps += steps
        self._ends[len(self._steps) - 1] = terminated

    def rows(self) -> Transitions | None:
        if not self._steps:
            return None
        observations, actions, rewards, following, states = zip(*self._steps, strict=True)
        terminals, timeouts = np.zeros((2, len(rewards)), dtype=bool)
        for row, terminated in self._ends.items():
            terminals[row], timeouts[row] = terminated, not terminated
        return Transitions(
            observations=np.array(observations),
            actions=np.array(actions, dtype=np.float32).reshape(len(actions), -1),
            rewards=np.array(rewards, dtype=np.float32),
            next_observations=np.array(following),
            terminals=terminals,
            timeouts=timeouts,
            states=None if states[0] is None else np.array(states),
        )


@dataclass(frozen=True)
class Route:
    """One worker's share of a round."""

    policy: Policy
    tariff: Tariff
    position: np.ndarray
    """Where the worker sets out from."""
    stops: list[Stop] | None
    """None leaves the starts to the env's `reset`."""
    rollout_steps: int
    """The most steps from one start."""
    target_steps: int
    """No rollout begins once this many steps are taken."""
    max_steps: int
    allowance: float
    exploration: Exploration
    seed: int

    def run(self, seat: Seat) -> Trip:
        """Collect from each stop in turn, passing over those that the allowance no longer covers.

        A rollout in which the env fails is paid for, but none of its rows is kept.
        """
        rng, record = np.random.default_rng(self.seed), _Record()
        position, spent, first_step = self.position, 0.0, seat.steps
        for stop in self._itinerary():
            steps = seat.steps - first_step
            if steps >= min(self.target_steps, self.max_steps) or seat.trouble.is_fatal:
                break
            begin = partial(World.reset, seed=int(rng.integers(2**31)), state=stop.state if stop else None)
            # Where `reset` leads is known only afterwards. A planned stop is priced before the env is touched.
            if stop is None and (start := seat.attempt(begin)) is None:
                continue
            destination = stop.position if stop else self.tariff.position(np.asarray(start))
            fare = float(self.tariff.travel(position, destination))
            wanted = min(self.rollout_steps, self.max_steps - steps)
            length = self.tariff.affordable_steps(self.allowance - spent - fare, wanted)
            if not length and stop is None:
                break
            if not length or (stop and (start := seat.attempt(begin)) is None):
                continue
            if seat.world.is_forbidden(np.asarray(start)):  # The state is not where its candidate said.
                continue
            end = seat.attempt(partial(self._roll_out, start=np.asarray(start), length=length, rng=rng, record=record))
            position = destination if end is None else self.tariff.position(end)
            spent += fare + (seat.steps - first_step - steps) * self.tariff.step_cost
        return Trip(record.rows(), spent, position)

    def _itinerary(self) -> Iterator[Stop | None]:
        return (None for _ in count()) if self.stops is None else iter(self.stops)

    def _roll_out(
        self, world: World, start: np.ndarray, length: int, rng: np.random.Generator, record: _Record
    ) -> np.ndarray:
        """Return the last observation."""
        steps, observation, lookout = [], start, Lookout(self.exploration)
        for step in range(length):
            if step % self.exploration.settings.noise_hold == 0:
                noise = self.exploration.draw_noise(self.policy, observation, rng)
            state, action = world.state() if world.simulator else None, self.policy.act(observation, noise)
            following, reward, terminated, truncated, _ = world.step(action.copy())  # An env may change its argument.
            steps.append((observation, action, reward, following, state))
            observation = following
            if terminated or truncated or lookout.is_back(observation):
                break
        record.add(steps, terminated)
        return observation
