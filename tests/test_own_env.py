"""Factories, the state protocol, and envs that fail."""

import gymnasium as gym
import lab
import numpy as np
import pytest
from helpers import SMALL, checked

import spa_ray
from spa_ray import UserError
from spa_ray.errors import EnvError
from spa_ray.runs.folder import Run

pytestmark = pytest.mark.usefixtures("cluster")


@pytest.fixture
def train(tanks_log, tmp_path):
    return lambda **changes: spa_ray.train(**SMALL | {"dataset": tanks_log, "out": tmp_path / "run"} | changes)


@pytest.fixture
def train_faulty(train, tmp_path):
    """Train in an env that is broken until `tmp_path / "broken"` is removed, and check the licence seats."""
    (tmp_path / "seats").mkdir()
    (tmp_path / "broken").touch()

    def run(env, workers=0, **changes):
        files = {name: str(tmp_path / name) for name in ("broken", "seats", "tally")}
        kwargs = files | {"licences": max(workers, 1)} | env
        return train(env="lab:FaultyTanks-v0", env_kwargs=kwargs, **{"resources.workers": workers} | changes)

    yield run
    assert not (tmp_path / "too many").exists()
    assert not list((tmp_path / "seats").iterdir())


def test_a_lambda_builds_the_env_on_remote_workers_and_its_time_limit_is_found(train):
    run = train(env=lambda steps: lab.make_tanks(steps), env_kwargs={"steps": 20}, **{"resources.workers": 1})
    assert (run.summary["env_steps"], run.record["episode_steps"]) == (400, 20)
    with pytest.raises(UserError, match="--env"):
        spa_ray.evaluate(run)
    assert spa_ray.evaluate(run, env="lab:make_tanks")["worst_return"] <= 20


def test_a_named_factory_is_found_again(train):
    run = train(env=lab.make_tanks)
    assert run.settings.env == "lab:make_tanks"
    assert spa_ray.evaluate(run)["episodes"] == 2
    with pytest.raises(UserError, match="live env"):
        train(env=gym.make("Tanks-v0"))


def test_with_its_state_an_env_is_set_to_rows_that_were_collected(train):
    run = train(env="lab:SettableTanks-v0", collect={"budget": 1e5})
    first, *later = (harvest.rows for harvest in run.load_checkpoint().harvests)
    assert {tuple(state) for state in later[0].states[later[0].starts]} <= set(map(tuple, first.states))


def test_an_env_offers_its_own_starts_and_position(train):
    run = train(env="lab:OfferingTanks-v0", collect={"budget": 1e5}, max_env_steps=1000)
    rows = run.load_checkpoint().harvests[0].rows
    assert (rows.states[rows.starts] >= 1.5).all()
    assert len(run.load_checkpoint().progress.fleet.positions[0]) == 1
    assert 0 < run.summary["replay_steps"] <= 1000 - run.summary["env_steps"] - run.summary["eval_steps"]


def test_own_candidates_and_costs_reach_the_workers_and_may_not_change(train, tmp_path, monkeypatch):
    np.save(file := tmp_path / "starts.npy", starts := lab.high_starts(9, np.random.default_rng(0)))
    settings = {"env": "lab:SettableTanks-v0", "collect": {"budget": 1e6, "cost": lab.uphill, "starts": file}}
    settings |= {"pretrain.method": "iql", "resources.workers": 1}
    for harvest in train(**settings).load_checkpoint().harvests:
        assert set(harvest.rows.observations[harvest.rows.starts, 0]) <= set(np.float32(starts[:, 0]))
    np.save(file, starts[1:])
    with pytest.raises(UserError, match="other candidates"):
        train(**settings)


def test_iql_learns_from_random_actions_and_evaluate_keeps_out_of_forbidden_regions(train):
    settings = {
        "pretrain.method": "iql",
        "pretrain.updates": 600,
        "finetune.method": "iql",
        "learner.learning_rate": 0.01,
    }
    collect = {"forbidden": [{"low": [None], "high": [5500]}]}
    run, seen = (
        train(env="lab:SettableTanks-v0", episode_steps=1, collect=collect, **settings | {"finetune.env_steps": 20}),
        [],
    )
    assert lab.mean_return(run.policy, 10) > 10  # The log's is -14.
    spa_ray.evaluate(run, 10, baseline=lambda observation: seen.append(observation[0]) or lab.LOW)
    assert min(seen) > 5500


def test_half_of_the_protocol_is_refused(tanks_log, monkeypatch):
    monkeypatch.delattr(lab.SettableTanks, "set_simulator_state")
    with pytest.raises(UserError, match="get_simulator_state alone"):
        checked(tanks_log, env="lab:SettableTanks-v0")


CAUSES = {
    "raise": r"the valve is stuck \(in step, .*lab\.py",
    "nan": "NaN or infinity",
    "reward": "reward of inf",
    "hang": "no answer",
}


@pytest.mark.parametrize("how", CAUSES)
def test_an_env_that_fails_once_is_rebuilt_and_no_bad_row_is_kept(train_faulty, tmp_path, how):
    with pytest.warns(UserWarning, match=CAUSES[how]):
        run = train_faulty({"how": how, "after": 60, "once": True}, **{"resources.env_timeout": 2})
    summary = run.summary
    assert (summary["env_steps"], summary["steps_lost"]) == (400, 10)
    assert summary["env_steps"] + summary["eval_steps"] + 10 == (tmp_path / "tally").stat().st_size
    for harvest in run.load_checkpoint().harvests:
        assert all(np.isfinite(column).all() for column in harvest.rows.arrays().values())


@pytest.mark.parametrize("workers", [0, 2])
def test_an_env_that_keeps_failing_stops_the_run_with_its_error_and_a_checkpoint(train_faulty, tmp_path, workers):
    with pytest.raises(EnvError, match="the valve is stuck"):
        train_faulty({"how": "raise"}, workers)
    assert (tmp_path / "tally").stat().st_size == (4 + 1) * max(workers, 1)  # Collecting, and evaluating.
    assert Run(tmp_path / "run").load_checkpoint().progress.updates == 40
    (tmp_path / "broken").unlink()
    assert train_faulty({"how": "raise"}, workers).summary["env_steps"] == 400


@pytest.mark.filterwarnings("ignore::spa_ray.errors.Note")
def test_failed_steps_count_against_the_cap_and_the_budget(train_faulty, tmp_path):
    collect = {"strategy": "reset", "budget": 1e4, "step_cost": 1, "coordinates": [2]}
    summary = train_faulty({"how": "nan", "after": 130}, max_env_steps=700, collect=collect).summary
    assert (tmp_path / "tally").stat().st_size <= 700
    assert summary["cost_spent"] == summary["env_steps"] + summary["steps_lost"] > summary["env_steps"]


def test_a_worker_that_hangs_in_native_code_is_replaced(train_faulty):
    run = train_faulty({"how": "native hang", "once": True}, workers=1, **{"resources.env_timeout": 2})
    assert run.summary["env_steps"] == 400
    assert run.summary["steps_lost"] > 0
