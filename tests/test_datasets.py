import gymnasium as gym
import lab
import numpy as np
import pytest
from helpers import write_minari

from spa_ray import UserError, load_dataset
from spa_ray.envs.specs import find_spec
from spa_ray.settings import make_settings
from spa_ray.task import prepare


def flat_log(**changes):
    log = {
        "observations": np.arange(6.0)[:, None],
        "actions": np.zeros((6, 1)),
        "rewards": np.arange(10.0, 16),
        "terminals": [0, 0, 1, 0, 0, 0],
        "timeouts": [0, 0, 0, 0, 0, 1],
    }
    return {name: column for name, column in (log | changes).items() if column is not None}


@pytest.fixture
def load(tmp_path):
    def save_and_load(arrays):
        np.savez(tmp_path / "log.npz", **arrays)
        return load_dataset(tmp_path / "log.npz")

    return save_and_load


def test_minari_episodes_become_rows_without_a_shift(tmp_path):
    episodes = write_minari(tmp_path / "log", gym.make("Hopper-v5", max_episode_steps=25), 12, states=True)
    data = load_dataset(tmp_path / "log")
    assert np.array_equal(data.observations, np.vstack([e.observations[:-1] for e in episodes], dtype=np.float32))
    assert np.array_equal(data.next_observations, np.vstack([e.observations[1:] for e in episodes], dtype=np.float32))
    assert np.array_equal(data.actions, np.vstack([e.actions for e in episodes]))
    assert np.array_equal(data.terminals, np.hstack([e.terminations for e in episodes]))
    assert np.array_equal(data.timeouts, np.hstack([e.truncations & ~e.terminations for e in episodes]))
    assert data.terminals.any()
    assert data.timeouts.any()
    assert np.array_equal(data.states[:, :6], np.vstack([e.infos["qpos"][:-1] for e in episodes]))


def test_a_minari_id_and_its_folders_are_one_dataset(hopper_log, minari_home):
    sources = hopper_log, minari_home / hopper_log, minari_home / hopper_log / "data"
    assert len({load_dataset(source).fingerprint() for source in sources}) == 1


def test_dict_observations_keep_one_order_in_data_and_env(tmp_path):
    env = gym.make(find_spec("PointMaze_UMaze-v3"), max_episode_steps=5)
    (episode,) = write_minari(tmp_path / "log", env, 1)
    task = prepare(make_settings({"dataset": tmp_path / "log"}))
    first = gym.spaces.flatten(env.observation_space, {key: rows[0] for key, rows in episode.observations.items()})
    assert np.array_equal(task.data.observations[0], np.float32(first))
    assert np.array_equal(task.layout.flatten(dict(reversed(env.reset(seed=0)[0].items()))), np.float32(first))


def test_an_episode_without_its_last_observation_loses_one_row(tmp_path):
    def shorten(episode):
        return episode | {"observations": episode["observations"][:-1]}

    write_minari(tmp_path / "log", gym.make("Tanks-v0"), 1, edit=shorten)
    with pytest.warns(UserWarning, match="Episode 0"):
        data = load_dataset(tmp_path / "log")
    assert data.ends.tolist() == [lab.STEPS - 2]


def test_rows_are_never_paired_across_an_episodes_end(load):
    with pytest.warns(UserWarning, match="last rows of 1 cut episodes"):
        data = load(flat_log())
    assert data.rewards.tolist() == [10, 11, 12, 13, 14]
    assert data.next_observations[[0, 1, 3, 4], 0].tolist() == [1, 2, 4, 5]
    assert data.terminals.tolist() == [0, 0, 1, 0, 0]
    assert data.timeouts.tolist() == [0, 0, 0, 0, 1]


def test_an_end_without_a_flag_is_found_from_next_observations(load):
    data = load(flat_log(next_observations=[1.0, 9, 3, 4, 5, 6], terminals=np.zeros(6)))
    assert data.timeouts.tolist() == [0, 1, 0, 0, 0, 1]


def test_other_spellings_and_shapes_give_the_same_rows(load):
    log = lab.random_log(2)
    names = {"obs": "observations", "acts": "actions", "new_obs": "next_observations", "truncations": "timeouts"}
    other = {theirs: log[ours] for theirs, ours in names.items()}
    other |= {"rews": log["rewards"][:, None], "dones": log["terminals"] * 1.0, "infos": np.array([{"pickled": 1}])}
    assert load(other).fingerprint() == load(log).fingerprint()


def test_several_datasets_are_joined_in_order(tanks_log, tmp_path):
    np.savez(tmp_path / "more.npz", **lab.random_log(1, seed=500))
    both = load_dataset([tanks_log, tmp_path / "more.npz"])
    assert np.array_equal(
        both.rewards, np.hstack([load_dataset(p).rewards for p in (tanks_log, tmp_path / "more.npz")])
    )


def test_terminals_at_the_time_limit_count_as_time_limits(load):
    log = lab.random_log(3)
    with pytest.warns(UserWarning, match="time limits"):
        task = prepare(make_settings({"env": "lab:Tanks-v0"}), load(log | {"terminals": log["timeouts"]}))
    assert (task.data.terminals.sum(), task.data.timeouts.sum()) == (0, 3)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"rewards": None}, "no array named rewards"),
        ({"terminals": None, "timeouts": None}, "no array named terminals"),
        ({"observations": np.zeros((7, 1))}, "7 rows of observations but 6 of actions"),
        ({"rewards": [0, 0, 0, np.nan, 0, 0]}, "rewards, first at row 3"),
        ({"actions": np.zeros(6, int)}, "not discrete"),
        ({"observations": np.zeros((6, 8, 8, 3))}, "not an image"),
        ({"terminals": [0, 0, 2, 0, 0, 0]}, "terminals at row 2"),
        ({"observations": np.array([{}] * 6)}, "as plain arrays"),
    ],
)
def test_a_faulty_log_is_refused_with_its_cause(load, changes, message):
    with pytest.raises(UserError, match=message):
        load(flat_log(next_observations=np.arange(1.0, 7), **changes))


@pytest.mark.parametrize("content", [b"", b"<html>Not found</html>", b"PK\x03\x04half"])
def test_a_file_that_is_no_npz_is_refused(tmp_path, content):
    (tmp_path / "log.npz").write_bytes(content)
    with pytest.raises(UserError, match=r"Cannot read .*log\.npz"):
        load_dataset(tmp_path / "log.npz")


def test_discrete_actions_in_minari_are_refused(tmp_path):
    write_minari(tmp_path / "log", gym.make("CartPole-v1"), 1)
    with pytest.raises(UserError, match="continuous actions"):
        load_dataset(tmp_path / "log")
