"""Crashes, signals, damage and full disks."""

import random
import signal
import time
from pathlib import Path

import numpy as np
import pytest
from clusters import alive, family, until
from helpers import SMALL, command, flags

import spa_ray
from spa_ray import UserError, files
from spa_ray.runs.folder import Run

pytestmark = pytest.mark.usefixtures("cluster")
PAID = SMALL | {"env": "lab:OfferingTanks-v0", "collect.budget": 1e7, "collect.step_cost": 1}


class Crash(BaseException):
    pass


@pytest.fixture
def train(tanks_log, tmp_path):
    base = PAID | {"dataset": tanks_log, "out": tmp_path / "run", "env_kwargs.tally": str(tmp_path / "tally")}
    return lambda **changes: spa_ray.train(**base | changes, quiet=True)


@pytest.fixture(scope="module")
def calm(tanks_log, tmp_path_factory):
    return spa_ray.train(**PAID, dataset=tanks_log, out=tmp_path_factory.mktemp("calm"))


def crash(monkeypatch, train, at, **changes):
    """End a run at its `at`-th rename, after which it writes nothing more."""
    renames, rename = iter(range(at - 1, -(10**6), -1)), Path.replace

    def fail(path, target):
        if next(renames) <= 0:
            raise Crash
        return rename(path, target)

    with monkeypatch.context() as patch, pytest.raises(Crash):  # noqa: PT012
        patch.setattr(Path, "replace", fail)
        train(**changes)


def assert_same(run, calm):
    np.testing.assert_equal(run.load_checkpoint().learner, calm.load_checkpoint().learner)
    np.testing.assert_equal(run.policy.actor, calm.policy.actor)
    assert run.summary | {"cost_lost": 0, "steps_lost": 0} == calm.summary


def unbilled(run, tmp_path):
    """Return the env's steps that the run does not count among those that it used."""
    used = sum(run.summary[name] for name in ("env_steps", "eval_steps", "replay_steps"))
    return (tmp_path / "tally").stat().st_size - used


@pytest.mark.parametrize("at", [at if at % 7 == 0 else pytest.param(at, marks=pytest.mark.long) for at in range(8, 36)])
def test_after_a_crash_no_job_that_came_back_is_paid_for_again(train, calm, monkeypatch, tmp_path, at):
    crash(monkeypatch, train, at, checkpoint={"every_seconds": 60 * (at % 2)})
    run = train()
    assert_same(run, calm)
    assert unbilled(run, tmp_path) <= run.summary["steps_lost"] <= 100
    assert len(list(run.path.glob("checkpoint/rows/*"))) == len(run.load_checkpoint().harvests)


def test_a_cap_holds_across_crashes(train, monkeypatch, tmp_path):
    for at in (12, 14, 17):
        crash(monkeypatch, train, at, max_env_steps=800)
    assert train(max_env_steps=800).summary["steps_lost"] > 0
    assert (tmp_path / "tally").stat().st_size <= 800


def test_rounds_of_two_workers_are_taken_up_by_one_and_with_more_steps(train, monkeypatch, tmp_path):
    crash(monkeypatch, train, 40, **{"resources.workers": 2})
    run = train(**{"finetune.env_steps": 600})
    assert [len(harvest.worker_rows) for harvest in run.load_checkpoint().harvests][::5] == [2, 1]
    assert unbilled(run, tmp_path) <= run.summary["steps_lost"] <= 200


@pytest.mark.parametrize("damage", [lambda content: content[:-99], lambda content: content[:-1] + b"?", lambda _: b""])
def test_a_damaged_newest_checkpoint_gives_way_to_the_one_before(train, calm, monkeypatch, tmp_path, damage):
    crash(monkeypatch, train, 34, checkpoint={"every_seconds": 0})
    newest = tmp_path / "run/checkpoint/state.safetensors"
    newest.write_bytes(damage(newest.read_bytes()))
    with pytest.warns(UserWarning, match="newest checkpoint .* is damaged"):
        run = train()
    assert_same(run, calm)
    assert unbilled(run, tmp_path) <= run.summary["steps_lost"] <= 100


def test_damaged_rows_are_named(train):
    run = train(checkpoint={"every_seconds": 0})
    rows = min(run.path.glob("checkpoint/rows/*"))
    rows.write_bytes(rows.read_bytes()[:-1] + b"?")
    with pytest.raises(UserError, match=f"{rows.name} is damaged"):
        train()


def test_a_full_disk_keeps_the_last_state(train, calm, monkeypatch, tmp_path):
    crash(monkeypatch, train, 16)
    state = tmp_path / "run/checkpoint/state.safetensors"
    before, pack = state.read_bytes(), files.pack

    def fill_up(*arguments):
        if not (partial := state.with_name(".state.safetensors.partial")).exists():
            partial.symlink_to("/dev/full")
        return pack(*arguments)

    with monkeypatch.context() as patch, pytest.raises(UserError, match=r"state\.safetensors: No space left"):  # noqa: PT012
        patch.setattr("spa_ray.collection.checkpoints.pack", fill_up)
        train()
    assert state.read_bytes() == before
    assert_same(train(), calm)


def test_ctrl_c_writes_a_checkpoint_while_a_job_is_out_and_then_keeps_its_rows(train, calm, tanks_log, tmp_path):
    gate, run = tmp_path / "gate", Run(tmp_path / "run")
    env = {"env_kwargs.gate": str(gate), "env_kwargs.tally": str(tmp_path / "tally"), "env_kwargs.delay": 0.002}
    process = command("train", *flags(PAID | env | {"dataset": tanks_log, "out": run.path}))
    next(line for line in process.stdout if "finetune," in line)
    gate.touch()
    until(gate.with_suffix(".waiting").exists)
    process.send_signal(signal.SIGINT)
    next(line for line in process.stdout if "Repeat the command" in line)
    assert run.load_checkpoint().progress.ledger.env_steps > 0
    gate.unlink()
    assert process.wait() == 130
    assert train(**env).summary == calm.summary
    assert unbilled(run, tmp_path) == 0


@pytest.mark.parametrize("kills", [1, pytest.param(20, marks=pytest.mark.long)])
def test_sigkill_leaves_no_process_and_the_run_resumes_to_the_same_policy(tanks_log, tmp_path, kills):
    size = {"pretrain.updates": 500 * kills, "finetune.env_steps": 400 * kills, "checkpoint.every_seconds": 0}
    settings = PAID | size | {"dataset": tanks_log, "resources.workers": int(kills > 1)}
    run, rng, phases = Run(tmp_path / "run"), random.Random(0), set()
    partial = run.path / "checkpoint/.state.safetensors.partial"
    for kill in range(kills):
        process = command("train", *flags(settings | {"out": run.path}))
        line = next(line for line in process.stdout if "updates/s" in line)
        phases.add(line.split()[1])
        if kill % 4 == 3:
            partial.unlink(missing_ok=True)
        time.sleep(rng.uniform(0, 1) * (kill % 4 < 3))
        processes = family(process.pid)
        while kill % 4 == 3 and not partial.exists() and process.poll() is None:
            pass
        process.kill()
        assert process.wait() == -signal.SIGKILL
        until(lambda: not alive(processes), 60)  # noqa: B023
    assert len(phases) == min(kills, 2)
    assert_same(spa_ray.train(**settings, out=run.path), spa_ray.train(**settings, out=tmp_path / "calm"))
