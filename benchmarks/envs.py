"""Envs of any width that cost nothing, or a set time, a step."""

import time

import gymnasium as gym
import numpy as np

from benchmarks.contestants import ACTIONS


class Noise(gym.Env):
    def __init__(self, observations: int = 17, delay: float = 0.0) -> None:
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (observations,))
        self.action_space, self.delay = gym.spaces.Box(-1, 1, (ACTIONS,)), delay

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.np_random.standard_normal(self.observation_space.shape), {}

    def step(self, action):
        if self.delay:
            time.sleep(self.delay)
        return self.np_random.standard_normal(self.observation_space.shape), float(action[0]), False, False, {}


gym.register("Noise-v0", "benchmarks.envs:Noise", max_episode_steps=125)
