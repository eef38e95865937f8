"""Following a route: travel to a start, act with noise, pay, and go on."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count

import numpy as np

from spa_ray.data.checks import check_finite
from spa_ray.data.transitions import Origin, Transitions, concatenate
from spa_ray.envs.world import World
from spa_ray.planning.costs import Tariff
from spa_ray.policy import Policy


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
    noise: float
    noise_hold: int
    seed: int

    def run(self, world: World) -> Trip:
        """Collect from each stop in turn, passing over those that the allowance no longer covers."""
        rng = np.random.default_rng(self.seed)
        rollouts, position, spent, steps = [], self.position, 0.0, 0
        for stop in self._itinerary():
            if steps >= min(self.target_steps, self.max_steps):
                break
            seed = int(rng.integers(2**31))
            # Where `reset` leads is known only afterwards. A planned stop is priced before the env is touched.
            start = None if stop else world.reset(seed)
            destination = stop.position if stop else self.tariff.position(np.asarray(start))
            fare = float(self.tariff.travel(position, destination))
            wanted = min(self.rollout_steps, self.max_steps - steps)
            length = self.tariff.affordable_steps(self.allowance - spent - fare, wanted)
            if not length and stop:
                continue
            if not length:
                break
            rollout = self._roll_out(world, world.reset(seed, stop.state) if stop else np.asarray(start), length, rng)
            rollouts.append(rollout)
            position = self.tariff.position(rollout.next_observations[-1])
            spent += fare + len(rollout) * self.tariff.step_cost
            steps += len(rollout)
        return Trip(concatenate(rollouts) if rollouts else None, spent, position)

    def _itinerary(self) -> Iterator[Stop | None]:
        return (None for _ in count()) if self.stops is None else iter(self.stops)

    def _roll_out(self, world: World, start: np.ndarray, length: int, rng: np.random.Generator) -> Transitions:
        draws = rng.standard_normal((-(-length // self.noise_hold), self.policy.scaling.action_size), dtype=np.float32)
        noise = self.noise * draws
        observations, actions, rewards, states = [start], [], [], []
        for step in range(length):
            if world.simulator:
                states.append(world.simulator.get_state())
            action = self.policy.act(observations[-1], noise[step // self.noise_hold])
            actions.append(action.flatten())  # A copy, since an env may change its argument.
            observation, reward, terminated, truncated, _ = world.step(action)
            observations.append(observation)
            rewards.append(reward)
            if terminated or truncated:
                break
        path, last = np.stack(observations), np.arange(len(rewards)) == len(rewards) - 1
        rollout = Transitions(
            observations=path[:-1],
            actions=np.array(actions, dtype=np.float32),
            rewards=np.array(rewards, dtype=np.float32),
            next_observations=path[1:],
            terminals=last & terminated,
            timeouts=last & (not terminated),
            states=np.stack(states) if states else None,
            origin=Origin(f"A rollout in {world.name}"),
        )
        check_finite(rollout)
        return rollout
