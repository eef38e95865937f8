"""Logs of flat arrays."""

import zipfile

import gymnasium as gym
import h5py
import lab
import numpy as np
import pytest
from helpers import checked
from helpers import flat_log as make_log

from spa_ray import Transitions, UserError, load_dataset

pytestmark = pytest.mark.filterwarnings("ignore::spa_ray.errors.Note")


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
        np.savez(tmp_path / "log.npz", **{name: array for name, array in arrays.items() if array is not None})
        return load_dataset(tmp_path / "log.npz")

    return save_and_load


def test_rows_are_never_paired_across_an_episodes_end(load):
    with pytest.warns(UserWarning, match="dropped 1 of 6 rows.*row 5"):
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
        task = checked(log | {"terminals": log["timeouts"]}, env="lab:Tanks-v0")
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
        ({"observations": np.zeros((6, 32, 32))}, "not an image"),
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


def test_no_rewarded_row_is_lost(load):
    data = load(flat_log(rewards=[0.0, 0, 1, 1, 1, 0], terminals=[0, 0, 1, 1, 1, 0]))
    assert data.rewards.tolist() == data.terminals.tolist() == [0, 0, 1, 1, 1]


def test_episodes_of_any_length_are_fine(load):
    data = load(flat_log(terminals=None, timeouts=[0, 0, 1, 1, 0, 1]))
    assert np.hstack([data.observations, data.next_observations]).tolist() == [[0, 1], [1, 2], [4, 5]]
    assert [numbers.tolist() for _, numbers in data.origin.dropped] == [[2, 3, 5]]
    long = make_log(gym.make("Pendulum-v1", max_episode_steps=300), 1)
    assert checked(long, env="Pendulum-v1").data.ends.tolist() == [299]


@pytest.mark.parametrize("witness", ["next_observations", "episode_ids"])
def test_a_flag_one_row_late_is_moved_back(load, witness):
    log = make_log(gym.make("Hopper-v5"), 4)
    log["episode_ids"] = np.cumsum(log["terminals"]) - log["terminals"]
    log.pop("episode_ids" if witness == "next_observations" else "next_observations")
    with pytest.warns(UserWarning, match="3 end flags stand one row late"):
        late = load(log | {"terminals": np.append(np.append(False, log["terminals"][:-2]), True)})
    assert late.fingerprint() == load(log).fingerprint()


@pytest.mark.parametrize("name", ["Pendulum-v1", "MountainCarContinuous-v0", "Tanks-v0"])
def test_a_jump_without_a_flag_is_reported_with_its_row(load, name, recwarn):
    log = make_log(gym.make(name, max_episode_steps=50), 6)
    del log["next_observations"]
    load(log)
    assert not [warning for warning in recwarn if "jumps" in str(warning.message)]
    log["timeouts"][149] = False
    with pytest.warns(UserWarning, match="jumps after row 149,"):
        load(log)


def test_done_means_either_kind_of_end(load):
    log = lab.random_log(2)
    assert load(log | {"dones": log["timeouts"], "terminals": None}).fingerprint() == load(log).fingerprint()


def test_rows_with_missing_values_are_dropped_on_request_and_cut_their_episode():
    log = lab.random_log(1)
    log["actions"][7, 0], log["rewards"][20] = np.nan, np.inf
    with pytest.warns(UserWarning, match=r"dropped 2 of 50 rows.*\(row 7, row 20\)"):
        data = load_dataset(log, drop_missing=True)
    assert data.numbers[data.ends].tolist() == [6, 19, 49]
    assert not data.terminals.any()


def test_a_refusal_names_the_row_of_the_file_although_others_were_dropped(tmp_path):
    log = lab.random_log(3)
    del log["next_observations"]
    log["actions"][120, 0] = 500
    np.savez(tmp_path / "second.npz", **log)
    with pytest.raises(UserError, match=r"row 120 of .*second\.npz: column 0 is 500"):
        checked([lab.random_log(1), tmp_path / "second.npz"], env="lab:Tanks-v0")


def test_dicts_of_arrays_are_joined_whatever_the_order_of_their_keys(maze_log):
    data = load_dataset(maze_log)
    named = {
        column: {
            keys[0]: getattr(data, column)[:, data.origin.layout.columns(*keys)]
            for keys, _ in data.origin.layout.parts[::-1]
        }
        for column in ("observations", "next_observations")
    }
    assert load_dataset([maze_log, data.arrays() | named]).fingerprint() == load_dataset([maze_log] * 2).fingerprint()


def test_constant_columns_and_rewards_divide_nothing_by_zero():
    with pytest.warns(UserWarning, match="Every reward .* is 0"):
        task = checked(lab.random_log(1) | {"rewards": np.zeros(50)}, env="lab:Tanks-v0")
    assert (task.scaling.observations_in(task.data.observations)[:, 2] == 0).all()
    assert task.settings.learner.reward_scale == 1


def test_without_an_env_the_bounds_come_from_the_settings():
    task = checked(lab.random_log(1), finetune={"env_steps": 0}, data={"action_bounds": [[0, -9], [200, 9]]})
    assert task.scaling.action_bounds.tolist() == [[0, -9], [200, 9]]


def test_a_d4rl_file_names_the_env_that_stands_in(tmp_path):
    log = make_log(gym.make(gym.spec("Walker2d-v4")), 3)
    with h5py.File(tmp_path / "walker2d_medium-v2.hdf5", "w") as file:
        file.update(log | {"metadata/algorithm": "SAC"})
    with pytest.warns(UserWarning, match="Walker2d-v4 stands in"):
        task = checked(tmp_path / "walker2d_medium-v2.hdf5")
    assert (task.site.blueprint.spec.id, task.references.source) == ("Walker2d-v4", "D4RL")
    assert task.data.fingerprint() == load_dataset(log).fingerprint()


@pytest.mark.parametrize(
    "damage", [lambda whole: whole[: len(whole) // 2], lambda _: b"<html>404</html>", lambda _: b""]
)
def test_a_file_that_is_no_hdf5_is_refused_in_one_line(tmp_path, damage):
    with h5py.File(path := tmp_path / "log.hdf5", "w") as file:
        file.update(lab.random_log(2))
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(UserError, match=r"^Cannot read .*log\.hdf5 .* again\.$"):
        load_dataset(path)


@pytest.mark.parametrize("suffix", [".hdf5", ".npz"])
def test_a_file_too_large_for_memory_is_refused_unread_with_both_sizes(tmp_path, suffix):
    path, names = tmp_path / f"huge{suffix}", ("observations", "actions", "rewards", "terminals", "next_observations")
    with h5py.File(path, "w") if suffix == ".hdf5" else zipfile.ZipFile(path, "w") as file:
        for name in names:
            if suffix == ".hdf5":
                file.create_dataset(name, (10**12,), "f4", chunks=(1000,))
                continue
            with file.open(f"{name}.npy", "w") as member:
                np.lib.format.write_array_header_1_0(
                    member, {"descr": "<f4", "fortran_order": False, "shape": (10**12,)}
                )
    with pytest.raises(UserError, match=r"needs 20,000\.0 GB of memory, but [\d.,]+ GB are free"):
        load_dataset(path)


def test_transitions_that_are_put_together_by_hand_are_checked_like_a_file():
    log = lab.random_log(2)
    by_hand = Transitions(**log | {"rewards": log["rewards"][:, None], "terminals": np.zeros(100)})
    assert checked(by_hand, env="lab:Tanks-v0").fingerprint == load_dataset(log).fingerprint()
    with pytest.raises(UserError, match="Join the episodes"):
        load_dataset(log | {"rewards": [[0.0], [0.0, 1.0]]})
