import os

import gymnasium as gym
import lab
import numpy as np
import pytest
from helpers import write_minari
from hypothesis import settings

os.environ["HF_HUB_OFFLINE"] = "1"  # No test downloads anything, except from a server of its own.
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def minari_home(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MINARI_DATASETS_PATH", str(home := tmp_path_factory.mktemp("minari")))
        patch.delenv("RAY_ADDRESS", raising=False)
        yield home


@pytest.fixture(scope="module")
def cluster():
    """One private Ray for a module's tests."""
    import ray

    from spa_ray import start_ray

    start_ray()
    yield
    ray.shutdown()


@pytest.fixture(scope="session")
def tanks_log(tmp_path_factory):
    path = tmp_path_factory.mktemp("logs") / "tanks log.npz"
    np.savez(path, **lab.random_log(episodes=100))
    return str(path)


@pytest.fixture(scope="session")
def hopper_log(minari_home):
    write_minari(minari_home / "test/hopper-v0", gym.make("Hopper-v5"), episodes=60, states=True, action_scale=0.05)
    return "test/hopper-v0"


@pytest.fixture(scope="session")
def maze_log(minari_home):
    from spa_ray.envs.specs import find_spec

    write_minari(minari_home / "test/maze-v0", gym.make(find_spec("PointMaze_UMaze-v3"), max_episode_steps=60), 10)
    return "test/maze-v0"
