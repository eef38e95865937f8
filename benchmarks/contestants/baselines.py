"""TD3 in Stable-Baselines3 or in SBX, which share an interface. Name the package as the argument."""

import importlib
import sys

import gymnasium as gym
import numpy as np
import torch
from stable_baselines3.common.logger import Logger

from benchmarks.contestants import ACTIONS, BATCH, HIDDEN, OBSERVATIONS, ROWS, make_log, serve

STEPS_A_CALL = 50
"""SBX compiles a call's updates together. It is half as fast at 1, and gains nothing beyond this."""


class Spaces(gym.Env):
    observation_space = gym.spaces.Box(-np.inf, np.inf, (OBSERVATIONS,))
    action_space = gym.spaces.Box(-1, 1, (ACTIONS,))


if __name__ == "__main__":
    torch.set_num_threads(1)
    library = importlib.import_module(sys.argv[1])
    model = library.TD3("MlpPolicy", Spaces(), buffer_size=ROWS, policy_kwargs={"net_arch": HIDDEN}, device="cpu")
    model.set_logger(Logger(None, []))
    log = make_log()
    for name in ("observations", "actions", "rewards", "next_observations"):
        getattr(model.replay_buffer, name)[:, 0] = log[name]
    model.replay_buffer.full = True
    serve(lambda updates: [model.train(STEPS_A_CALL, BATCH) for _ in range(updates // STEPS_A_CALL)])
