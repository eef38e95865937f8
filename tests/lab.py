"""A user's own env: lopsided action bounds, observations of unlike scales, and a known optimum."""

import ctypes
import os
import time
from pathlib import Path

import gymnasium as gym
import numpy as np

STEPS = 50
LOW, HIGH = np.array([0.0, -2.0], dtype=np.float32), np.array([100.0, 0.5], dtype=np.float32)
SCALE, OFFSET = np.array([1000.0, 0.001, 0.0]), np.array([5000.0, 0.0, 7.0])


class Tanks(gym.Env):
    """Bring two levels to 0 and hold them there. A valve at 70 and a pump at -0.5 leave them as they are."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (3,), np.float64)
    action_space = gym.spaces.Box(LOW, HIGH)

    def __init__(self, die_once_at=None, delay=0.0, tally=None, gate=None):
        self.die_once_at, self.delay, self.tally, self.gate = die_once_at, delay, tally, gate and Path(gate)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.levels = self.np_random.uniform(-1, 1, 2)
        return self._observe(), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        if self.die_once_at and _take(self.die_once_at):
            os._exit(1)
        while self.gate and self.gate.exists():
            self.gate.with_suffix(".waiting").touch()
            time.sleep(0.05)
        if self.tally:
            with Path(self.tally).open("ab") as file:
                file.write(b".")
        if self.delay:
            time.sleep(self.delay)
        self.levels = np.clip(self.levels + (action - [70, -0.5]) * [0.004, 0.15], -2, 2)
        return self._observe(), float(1 - np.abs(self.levels).mean()), False, False, {}

    def best_action(self):
        """The optimum: the levels are independent, and each goes straight to 0."""
        return np.clip([70, -0.5] - self.levels / [0.004, 0.15], LOW, HIGH).astype(np.float32)

    def _observe(self):
        return np.append(self.levels, 0) * SCALE + OFFSET


class SettableTanks(Tanks):
    position_columns = (0,)

    def get_simulator_state(self):
        return self.levels

    def set_simulator_state(self, state):
        self.levels = state
        return self._observe()

    def state_from_observation(self, observation):
        return (observation - OFFSET)[:2] / SCALE[:2]


class OfferingTanks(SettableTanks):
    def sample_start(self, rng):
        return rng.uniform(1.5, 2, 2)


class FaultyTanks(Tanks):
    """Fails at its `after`-th step while the file `broken` exists. Each live env holds a file in the folder `seats`."""

    def __init__(self, how, broken, seats, after=1, once=False, licences=1, tally=None):
        super().__init__(tally=tally)
        self.how, self.broken, self.after, self.once, self.steps = how, Path(broken), after, once, 0
        self.seat = Path(seats) / f"{os.getpid()}-{id(self)}"
        self.seat.touch()
        if len(list(Path(seats).iterdir())) > licences:
            Path(seats).with_name("too many").touch()

    def step(self, action):
        observation, reward, *rest = super().step(action)
        self.steps += 1
        if self.steps >= self.after and (_take(self.broken) if self.once else self.broken.exists()):
            if self.how == "raise":
                raise RuntimeError("the valve is stuck")
            if self.how == "native hang":
                self.seat.unlink()
                ctypes.PyDLL(None).pthread_spin_lock(ctypes.byref(ctypes.c_int(0)))
            time.sleep(1000 * (self.how == "hang"))
            return (observation * np.nan, reward, *rest) if self.how == "nan" else (observation, np.inf, *rest)
        return observation, reward, *rest

    def close(self):
        self.seat.unlink()


def make_tanks(steps=STEPS):
    return gym.wrappers.TimeLimit(Tanks(), steps)


def uphill(origin, destination):
    """A cost for one journey at a time. Going up the first coordinate costs three times as much as going down."""
    rise = float(destination[0] - origin[0])
    return 3 * rise if rise > 0 else -rise


def uphill_rows(origins, destinations):
    rise = destinations[..., 0] - origins[..., 0]
    return np.maximum(3 * rise, -rise)


def mixes_rows(origins, destinations):
    """It returns the right shape for many journeys, but not the right costs."""
    return np.abs(destinations - origins).sum(axis=-1) / origins.size


def refund(origin, destination):
    return (destination - origin)[0]


def unknown(origin, destination):
    return np.nan


def high_starts(count, rng):
    """Observations of Tanks with the first level above 1."""
    return np.column_stack([rng.uniform(1, 2, count), rng.uniform(-1, 1, count), np.zeros(count)]) * SCALE + OFFSET


def _take(path):
    try:
        Path(path).unlink()
    except FileNotFoundError:
        return False
    return True


for name in ("Tanks", "SettableTanks", "OfferingTanks", "FaultyTanks"):
    gym.register(f"{name}-v0", f"lab:{name}", max_episode_steps=STEPS)


def random_log(episodes, seed=0):
    from helpers import flat_log

    return flat_log(gym.make("Tanks-v0"), episodes, seed)


def mean_return(policy=None, episodes=50):
    """Run a policy, or else the optimal controller, on fixed seeds."""
    env, total = gym.make("Tanks-v0"), 0.0
    for seed in range(episodes):
        observation, _ = env.reset(seed=10_000 + seed)
        for _ in range(STEPS):
            observation, reward, *_ = env.step(policy(observation) if policy else env.unwrapped.best_action())
            total += reward
    return total / episodes
