"""A user's own env: lopsided action bounds, observations of unlike scales, and a known optimum."""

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

    def __init__(self, die_once_at=None, delay=0.0, tally=None):
        self.die_once_at, self.delay, self.tally = die_once_at, delay, tally

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.levels = self.np_random.uniform(-1, 1, 2)
        return self._observe(), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        if self.die_once_at and _take(self.die_once_at):
            os._exit(1)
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


def _take(path):
    try:
        Path(path).unlink()
    except FileNotFoundError:
        return False
    return True


gym.register("Tanks-v0", "lab:Tanks", max_episode_steps=STEPS)


def random_log(episodes, seed=0):
    """Return the arrays of an .npz log of uniformly random actions."""
    env, rows = gym.make("Tanks-v0"), []
    env.action_space.seed(seed)
    for episode in range(episodes):
        observation, _ = env.reset(seed=seed + episode)
        for _ in range(STEPS):
            action = env.action_space.sample()
            following, reward, terminated, truncated, _ = env.step(action)
            rows.append((observation, action, reward, following, terminated, truncated))
            observation = following
    names = ("observations", "actions", "rewards", "next_observations", "terminals", "timeouts")
    return {name: np.array(column) for name, column in zip(names, zip(*rows, strict=True), strict=True)}


def mean_return(policy=None, episodes=50):
    """Run a policy, or else the optimal controller, on fixed seeds."""
    env, total = gym.make("Tanks-v0"), 0.0
    for seed in range(episodes):
        observation, _ = env.reset(seed=10_000 + seed)
        for _ in range(STEPS):
            observation, reward, *_ = env.step(policy(observation) if policy else env.unwrapped.best_action())
            total += reward
    return total / episodes
