"""Random episodes, written in each format, come back as the same rows."""

import tempfile
from pathlib import Path
from typing import NamedTuple

import gymnasium as gym
import h5py
import numpy as np
import pandas as pd
import pytest
from helpers import store_minari
from hypothesis import given, settings
from hypothesis import strategies as st
from minari.data_collector import EpisodeBuffer

from spa_ray import load_dataset


class Episode(NamedTuple):
    path: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    terminated: bool


@st.composite
def episodes(draw):
    rng, width, action_width = (
        np.random.default_rng(draw(st.integers(0, 99))),
        *draw(st.tuples(*[st.integers(1, 3)] * 2)),
    )
    shapes = [(7, draw(st.booleans())), *draw(st.lists(st.tuples(st.integers(1, 6), st.booleans()), max_size=4))]

    def values(*shape):
        return np.float32(rng.standard_normal(shape) * 10.0 ** rng.integers(-6, 6, shape))

    return [Episode(values(n + 1, width), values(n, action_width), values(n), ended) for n, ended in shapes]


def flat(episodes):
    last = np.hstack([np.arange(len(e.rewards))[::-1] == 0 for e in episodes])
    terminated = np.hstack([[e.terminated] * len(e.rewards) for e in episodes])
    return {
        "observations": np.vstack([e.path[:-1] for e in episodes]),
        "actions": np.vstack([e.actions for e in episodes]),
        "rewards": np.hstack([e.rewards for e in episodes]),
        "next_observations": np.vstack([e.path[1:] for e in episodes]),
        "terminals": last & terminated,
        "timeouts": last & ~terminated,
    }


def in_memory(episodes, path):
    return load_dataset({name: column.tolist() for name, column in flat(episodes).items()})


def npz(episodes, path):
    np.savez_compressed(path.with_suffix(".npz"), **{name: np.float64(c) for name, c in flat(episodes).items()})
    return load_dataset(path.with_suffix(".npz"))


def hdf5(arrays, path):
    with h5py.File(path.with_suffix(".h5"), "w") as file:
        file.update(arrays)
    return load_dataset(path.with_suffix(".h5"))


def d4rl(episodes, path):
    return hdf5(flat(episodes), path)


def imitation(episodes, path):
    log, indices = flat(episodes), np.cumsum([len(e.rewards) for e in episodes])[:-1]
    ends, obs = [e.terminated for e in episodes], np.vstack([e.path for e in episodes])
    np.savez(
        path.with_suffix(".npz"), obs=obs, acts=log["actions"], rews=log["rewards"], indices=indices, terminal=ends
    )
    return load_dataset(path.with_suffix(".npz"))


def minari_hdf5(episodes, path, form="hdf5"):
    logs = [flat([episode]) for episode in episodes]
    buffers = [
        EpisodeBuffer(
            observations=e.path,
            actions=e.actions,
            rewards=e.rewards,
            terminations=log["terminals"],
            truncations=log["timeouts"],
        )
        for e, log in zip(episodes, logs, strict=True)
    ]
    store_minari(path, buffers, *(gym.spaces.Box(-1e9, 1e9, array.shape[1:]) for array in episodes[0][:2]), form=form)
    return load_dataset(path)


def minari_arrow(episodes, path):
    return minari_hdf5(episodes, path, "arrow")


def d3rlpy_1(episodes, path):
    log = flat(episodes)
    del log["next_observations"]
    return hdf5(
        log | {"episode_terminals": 1.0 * (log.pop("timeouts") | log["terminals"]), "discrete_action": False}, path
    )


def d3rlpy_2(episodes, path):
    arrays = {
        f"{name}_{i}": value
        for i, e in enumerate(episodes)
        for name, value in zip(("observations", "actions", "rewards", "terminated"), (e.path[:-1], *e[1:]), strict=True)
    }
    return hdf5(arrays | {"num_episodes": len(episodes)}, path)


def table(episodes, write):
    log = flat(episodes)
    ends = log["terminals"] | log["timeouts"]
    seconds = np.arange(len(ends)) + 60 * (np.cumsum(ends) - ends)
    names = {column: [f"{column} {i}" for i in range(log[column].shape[1])] for column in ("observations", "actions")}
    frame = pd.DataFrame(
        np.hstack([log["observations"], log["actions"]]), columns=[*names["observations"], *names["actions"]]
    )
    frame = frame.assign(r=log["rewards"], over=log["terminals"], t=pd.to_datetime(seconds, unit="s"))
    return load_dataset(write(frame), **names, reward="r", terminal="over", time="t")


def csv(episodes, path):
    return table(episodes, lambda frame: frame.to_csv(path.with_suffix(".csv")) or path.with_suffix(".csv"))


def spreadsheet(episodes, path):
    def write(frame):
        frame[::-1].to_csv(
            path.with_suffix(".csv"), sep=";", decimal=",", encoding="utf-8-sig", date_format="%d.%m.%Y %H:%M:%S"
        )
        return path.with_suffix(".csv")

    return table(episodes, write)


def parquet(episodes, path):
    return table(episodes, lambda frame: frame.to_parquet(path.with_suffix(".parquet")) or path.with_suffix(".parquet"))


def data_frame(episodes, path):
    return table(episodes, lambda frame: frame)


PAIRED = [in_memory, npz, d4rl, imitation, minari_hdf5, minari_arrow]
UNPAIRED = [d3rlpy_1, d3rlpy_2, csv, spreadsheet, parquet, data_frame]
"""These cannot hold what followed an episode's last row."""


@pytest.mark.filterwarnings("ignore::spa_ray.errors.Note")
@pytest.mark.parametrize("write_and_load", PAIRED + UNPAIRED)
@settings(max_examples=15)
@given(episodes=episodes())
def test_episodes_come_back_as_the_same_rows(write_and_load, episodes):
    with tempfile.TemporaryDirectory() as folder:
        data = write_and_load(episodes, Path(folder) / "log")
    if write_and_load in UNPAIRED:
        episodes = [
            e._replace(path=np.vstack([e.path[:-1], e.path[-2]]))
            if e.terminated
            else Episode(*(a[:-1] for a in e[:3]), False)
            for e in episodes
            if e.terminated or len(e.rewards) > 1
        ]
    for name, column in flat(episodes).items():
        np.testing.assert_array_equal(getattr(data, name), column, name, strict=True)
