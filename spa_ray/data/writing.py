"""Writing rollouts as a Minari dataset."""

import shutil
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import gymnasium as gym
import minari
import numpy as np
from minari.data_collector import EpisodeBuffer
from minari.storage.datasets_root_dir import get_dataset_path

from spa_ray.data.loading import MINARI_ID
from spa_ray.data.transitions import Transitions
from spa_ray.envs.layout import Layout
from spa_ray.errors import UserError
from spa_ray.files import writing


@contextmanager
def minari_dataset(name: str, env: gym.Env, layout: Layout) -> Iterator[tuple[Path, Callable[[Transitions], None]]]:
    """Yield a new dataset's folder, and a function that adds one rollout to it. If none is added, nothing is left."""
    if not MINARI_ID.fullmatch(name):
        raise UserError(f"{name} is not a Minari id. Give one such as lab/arm-extra-v0.")
    if (folder := get_dataset_path(name)).exists():
        raise UserError(f"The dataset {name} exists already, in {folder}. Choose another id, such as its next version.")
    has_spec = bool(env.spec and isinstance(env.spec.entry_point, str))  # A factory cannot be stored.
    with writing(folder), warnings.catch_warnings(action="ignore"):  # Minari asks for an author, a link and so on.
        dataset = minari.create_dataset_from_buffers(
            name,
            [],
            env=env if has_spec else None,
            observation_space=env.observation_space,
            action_space=env.action_space,
            algorithm_name="spa-ray collect",
        )

    def store(rollout: Transitions) -> None:
        with writing(folder):
            dataset.storage.update_episodes([_episode(rollout, layout, env.action_space)])

    try:
        yield folder, store
    finally:
        if not dataset.storage.total_episodes:
            shutil.rmtree(folder)


def _episode(rollout: Transitions, layout: Layout, action_space: gym.Space) -> EpisodeBuffer:
    states = rollout.states
    assert states is not None
    return EpisodeBuffer(
        observations=layout.unflatten(np.vstack([rollout.observations, rollout.next_observations[-1:]])),
        actions=rollout.actions.reshape(-1, *action_space.shape or ()).astype(action_space.dtype),
        rewards=list(rollout.rewards),
        terminations=list(rollout.terminals),
        truncations=list(rollout.timeouts),
        # Infos have an entry for each observation, but no step was taken from the last.
        infos={"simulator_state": np.vstack([states, np.full_like(states[:1], np.nan)])},
    )
