import subprocess
import sys
from pathlib import Path

import minari
import numpy as np
from minari.data_collector import EpisodeBuffer
from minari.dataset.minari_storage import MinariStorage

from spa_ray.policy import Policy
from spa_ray.settings import make_settings
from spa_ray.task import prepare

TESTS = Path(__file__).parent

SMALL = {
    "pretrain.updates": 40,
    "finetune.env_steps": 400,
    "finetune.value_updates": 10,
    "collect.round_steps": 100,
    "collect.rollout_steps": 25,
    "collect.candidates": 24,
    "evaluation.every": 200,
    "evaluation.episodes": 2,
    "network.hidden": [16],
    "network.layer_norm": False,
    "replay.batch_size": 32,
    "learner.compile": False,
    "resources.workers": 0,
}
"""Settings for a run of a second or two."""


def flags(settings):
    return [text for name, value in settings.items() for text in (f"--{name}", str(value))]


def command(*arguments, **options):
    """Start `spa-ray` from the tests' folder, where it finds the module `lab`."""
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "cwd": TESTS} | options
    return subprocess.Popen([Path(sys.executable).with_name("spa-ray"), *map(str, arguments)], **options)


def random_policy(scaling, layout, gain=0.3):
    rng, sizes = np.random.default_rng(0), (layout.size, 8, scaling.action_size)
    actor = {f"weight{i}": gain * rng.standard_normal(sizes[i : i + 2], dtype=np.float32) for i in range(2)}
    return Policy(actor | {f"bias{i}": np.zeros(sizes[i + 1], np.float32) for i in range(2)}, scaling, layout)


def write_minari(folder, env, episodes, states=False, action_scale=1.0, edit=lambda episode: episode, form="hdf5"):
    """Log random actions as a Minari dataset, and return the episodes."""
    env.action_space.seed(0)
    buffers = []
    for seed in range(episodes):
        observations, steps, infos, over = [env.reset(seed=seed)[0]], [], [], False
        while True:
            if states:
                infos.append((env.unwrapped.data.qpos.copy(), env.unwrapped.data.qvel.copy()))
            if over:
                break
            action = (env.action_space.sample() * action_scale).astype(env.action_space.dtype)
            observation, reward, terminated, truncated, _ = env.step(action)
            observations.append(observation)
            steps.append((action, reward, terminated, truncated))
            over = terminated or truncated
        columns = zip(("actions", "rewards", "terminations", "truncations"), zip(*steps, strict=True), strict=True)
        episode = {name: np.array(column) for name, column in columns}
        if isinstance(observations[0], dict):
            episode["observations"] = {key: np.array([o[key] for o in observations]) for key in observations[0]}
        else:
            episode["observations"] = np.array(observations)
        if states:
            episode["infos"] = {"qpos": np.array([i[0] for i in infos]), "qvel": np.array([i[1] for i in infos])}
        buffers.append(EpisodeBuffer(**edit(episode)))
    store_minari(folder, buffers, env.observation_space, env.action_space, env.spec, form)
    return buffers


def store_minari(folder, buffers, observation_space, action_space, spec=None, form="hdf5", **metadata):
    folder.mkdir(parents=True)
    storage = MinariStorage.new(folder / "data", observation_space, action_space, spec, form)
    storage.update_metadata({"dataset_id": "test/log-v0", "minari_version": minari.__version__} | metadata)
    storage.update_episodes(buffers)


def flat_log(env, episodes, seed=0):
    """Return the arrays of an .npz log of uniformly random actions."""
    rows = []
    env.action_space.seed(seed)
    for episode in range(episodes):
        (observation, _), over = env.reset(seed=seed + episode), False
        while not over:
            action = env.action_space.sample()
            following, reward, terminated, truncated, _ = env.step(action)
            rows.append((observation, action, reward, following, terminated, truncated))
            observation, over = following, terminated or truncated
    names = ("observations", "actions", "rewards", "next_observations", "terminals", "timeouts")
    return {name: np.array(column) for name, column in zip(names, zip(*rows, strict=True), strict=True)}


def checked(dataset, **settings):
    """Run the checks that `train` runs first."""
    return prepare(make_settings(settings), dataset)
