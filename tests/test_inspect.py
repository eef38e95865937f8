"""Replaying a log in its env, and what `inspect` shows."""

import gymnasium as gym
import lab
import numpy as np
import pytest
from helpers import checked, flat_log

import spa_ray
from spa_ray import UserError
from spa_ray.cli import main


@pytest.fixture(scope="module")
def swings():
    return flat_log(gym.make("Pendulum-v1"), 3)


@pytest.mark.parametrize("name", ["Pendulum-v1", "Hopper-v5", "Walker2d-v5", "Ant-v5", "lab:SettableTanks-v0"])
def test_a_true_log_agrees_with_its_env(name):
    assert spa_ray.inspect(flat_log(gym.make(name, max_episode_steps=50), 3), env=name).replay.agrees


def test_a_maze_and_logged_states_are_replayed_too(maze_log, hopper_log):
    assert spa_ray.inspect(maze_log).replay.agrees
    assert checked(hopper_log, collect={"budget": 10}).replay_steps == 20


def test_normalised_actions_are_refused_until_a_setting_says_so(swings):
    log = swings | {"actions": swings["actions"] / 2}
    with pytest.raises(UserError, match=r"data\.normalised_actions true"):
        checked(log, env="Pendulum-v1")
    task = checked(log, env="Pendulum-v1", data={"normalised_actions": True})
    assert np.array_equal(task.data.actions, swings["actions"])


def test_actions_are_not_scaled_twice():
    env = gym.make("Pendulum-v1")
    env.action_space = gym.spaces.Box(-1, 1, (1,))
    with pytest.raises(UserError, match=r"Leave data\.normalised_actions out"):
        checked(flat_log(env, 1), env="Pendulum-v1", data={"normalised_actions": True})


@pytest.mark.parametrize(
    ("column", "spoil", "message"),
    [
        ("actions", lambda a: np.roll(a, 1, axis=0), "actions stand one row too late"),
        ("actions", lambda a: np.roll(a, -1, axis=0), "actions stand one row too early"),
        ("rewards", lambda r: np.roll(r, 1), "rewards stand one row too late"),
        ("actions", lambda a: (a + 2) / 4, "shares of their range"),
        ("actions", lambda a: a / 10, "about 10 times"),
        ("actions", lambda a: -a, "about -1 times"),
    ],
)
def test_a_shift_or_a_rescaling_is_refused_by_name(swings, column, spoil, message):
    with pytest.raises(UserError, match=message):
        checked(swings | {column: spoil(swings[column])}, env="Pendulum-v1")


@pytest.mark.parametrize("plant", [{"g": 11.0}, {"m": 1.2}, {"l": 0.9}, {"g": 8.0, "m": 0.7}])
def test_a_plant_that_the_env_follows_roughly_is_reported_and_accepted(plant):
    env = gym.make("Pendulum-v1")
    vars(env.unwrapped).update(plant)
    with pytest.warns(UserWarning, match=r"off by \d+% of a typical step"):
        assert len(checked(flat_log(env, 3), env="Pendulum-v1").data) == 600


def test_inspect_describes_a_log_and_lists_every_dropped_row(tmp_path, capsys):
    log = lab.random_log(12)
    del log["next_observations"]
    np.savez(tmp_path / "log.npz", **log)
    with pytest.warns(UserWarning, match="dropped 12"):
        main(
            [
                "inspect",
                str(tmp_path / "log.npz"),
                "--env",
                "lab:SettableTanks-v0",
                "--dropped",
                str(tmp_path / "d.csv"),
            ]
        )
    out, mean = capsys.readouterr().out, log["rewards"].reshape(12, 50)[:, :-1].sum(axis=1).mean()
    extremes = f"action[1]: {log['actions'][~log['timeouts'], 1].min():.4g} to"
    for text in (
        "588 rows",
        "0 terminal, 12 cut",
        f"mean {mean:.5g}",
        "observation[2]",
        extremes,
        "bounds -2 and 0.5",
        "agree",
    ):
        assert text in out
    listed = (tmp_path / "d.csv").read_text().splitlines()[1:]
    assert [line.partition(",")[0] for line in listed] == [f"row {row}" for row in range(49, 600, 50)]


def test_inspect_shows_what_it_found_before_a_refusal(swings, tmp_path, capsys):
    np.savez(tmp_path / "log.npz", **swings | {"actions": 3 * swings["actions"]})
    assert main(["inspect", str(tmp_path / "log.npz"), "--env", "Pendulum-v1"]) == 2
    out, errors = capsys.readouterr()
    assert "with bounds -2 and 2" in out
    assert "outside the bounds" in errors
