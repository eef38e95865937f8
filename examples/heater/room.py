"""A heated room: its simulator, the reward, and the thermostat that runs it today."""

import gymnasium as gym
import numpy as np

SET_POINT, MOST_POWER = 21.0, 4.0


def reward(row, following):
    """Comfort at the next reading, less the cost of power. It works on numbers and on whole columns alike."""
    return 1 - np.abs(following["inside"] - SET_POINT) / 2 - 0.02 * row["power"]


def thermostat(observation):
    return [MOST_POWER if observation[0] < SET_POINT else 0.0]


class Room(gym.Env):
    """Observes the temperature inside and outside in °C, and sets the heater in kW, every 15 minutes."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (2,), np.float64)
    action_space = gym.spaces.Box(0.0, MOST_POWER, (1,))

    def __init__(self, leak=0.05):
        self.leak = leak

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.set_simulator_state(self.np_random.uniform([16, -5], [23, 15])), {}

    def step(self, action):
        power = float(action[0])
        self.inside += 0.5 * power - self.leak * (self.inside - self.outside)
        return self.get_simulator_state(), reward({"power": power}, {"inside": self.inside}), False, False, {}

    # The rest is optional. It lets spa-ray check the log against the simulator, and plan where rollouts start.

    position_columns = (0,)

    def get_simulator_state(self):
        return np.array([self.inside, self.outside])

    def set_simulator_state(self, state):
        self.inside, self.outside = state
        return self.get_simulator_state()

    def state_from_observation(self, observation):
        return observation

    def sample_start(self, rng):
        return rng.uniform([10, -10], [28, 20])


gym.register("Room-v0", "room:Room", max_episode_steps=48)
