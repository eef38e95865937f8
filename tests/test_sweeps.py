"""Sweeps, and runs that start from other runs."""

import json
import re
import signal

import numpy as np
import pytest
from helpers import SMALL, command, flags
from ray.tune.logger import CSVLoggerCallback, JsonLoggerCallback, TBXLoggerCallback
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import spa_ray
from spa_ray import UserError
from spa_ray.cli import main
from spa_ray.runs.folder import Run
from spa_ray.runs.sweeps.grid import plan_trials
from spa_ray.runs.sweeps.record import Sweep
from spa_ray.settings import make_settings
from spa_ray.settings.sources import parse_grid

pytestmark = pytest.mark.usefixtures("cluster")


@pytest.fixture(scope="module")
def base(tanks_log):
    return SMALL | {"dataset": tanks_log, "env": "lab:Tanks-v0", "collect.noise": 0.1}


@pytest.fixture(scope="module")
def parent(base, tmp_path_factory):
    return spa_ray.train(**base, out=tmp_path_factory.mktemp("parent"))


def assert_same(first, second):
    np.testing.assert_equal(first.load_checkpoint().learner, second.load_checkpoint().learner)
    assert first.summary == second.summary


def test_trials_share_a_pretraining_equal_the_run_alone_and_outlive_a_failure(base, parent, tmp_path, capsys):
    arguments = ["sweep", "--grid", "collect.strategy=reset,joint", *flags(base | {"out": tmp_path})]
    assert main(arguments) == 1
    sweep, printed = Sweep(tmp_path), capsys.readouterr().out
    assert_same(trial := Run(tmp_path / "collect.strategy=reset,seed=0"), parent)
    assert {entry["phase"] for entry in trial.metrics} == {"finetune"}
    assert list(sweep.failures) == ["collect.strategy=joint,seed=0"]
    assert f"{parent.summary['last_return']:.5g}" in printed
    assert "cannot be set" in printed
    assert "View detailed results" not in printed  # Tune's own line would name a folder that is gone.

    unsaid = {name: value for name, value in base.items() if name != "collect.noise"}  # As under another default.
    assert spa_ray.train(**unsaid, out=parent.path).settings.collect.noise == 0.1
    again = spa_ray.sweep(**unsaid, grid={"collect.strategy": ["reset"]}, out=tmp_path)
    assert "Finished" not in capsys.readouterr().out
    assert again.table[0]["last_return"] == parent.summary["last_return"]
    with pytest.raises(UserError, match=r"finetune\.eta was auto and is now 2"):
        spa_ray.sweep(**base, grid={"collect.strategy": ["reset"]}, out=tmp_path, finetune={"eta": 2})
    with pytest.raises(UserError, match="holds a single run"):
        spa_ray.sweep(**base, out=parent.path)
    with pytest.raises(UserError, match="holds a sweep"):
        spa_ray.train(**base, out=tmp_path)


def test_only_trials_that_pretrain_alike_share():
    grid = parse_grid(["finetune.eta=1e-1, 1", "network.hidden=[8],[8,8]", "env_kwargs.name=a/b,a b"])
    shared, trials = plan_trials(make_settings({"seed": 5}), grid, seeds=2)
    assert (len(shared), len({trial.name for trial in trials})) == (8, 16)
    assert {trial.settings.seed for trial in trials} == {5, 6}
    assert not any(set(trial.name) & set("/ [") for trial in trials)
    for each in shared:
        first, second = (trial.settings for trial in trials if trial.pretraining == each.name)
        assert make_settings(first, {"finetune.eta": 1}) == second
    assert not plan_trials(make_settings(), {"learner.gamma": [0.9, 0.99]}, seeds=3)[0]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--grid finetune.etta=1,2", "Did you mean finetune.eta"),
        ("--grid finetune.eta=1,-2", "finetune.eta cannot be -2"),
        ("--grid finetune.eta=1,1.0", "the value 1.0 twice"),
        ("--grid finetune.eta=1, 2", "without spaces"),
        ("--grid finetune.eta=", "Give a list of values"),
        ("--grid finetune.eta=1 --grid finetune.eta=2", "gives finetune.eta twice"),
        ("--grid seed=1,2", "Use --seeds"),
        ("--seeds 0", "at least 1"),
        ("--seeds 10001", "10,001 trials"),
        ("--resources.for_workers.robot 1 --resources.workers 2", "2 robot (0 free of 0)"),
    ],
)
def test_a_mistake_in_a_sweep_is_named(base, tmp_path, capsys, arguments, message):
    assert main(["sweep", *flags(base | {"out": tmp_path}), *arguments.split()]) == 2
    assert message in capsys.readouterr().err


@pytest.mark.long
def test_a_sweep_resumes_after_sigterm_and_asha_stops_the_poor_trial(base, tmp_path):
    settings = base | {"out": tmp_path, "finetune.env_steps": 4000, "pretrain.updates": 0, "finetune.eta": 0}
    arguments = ["sweep", "--grid", "learner.learning_rate=3e-3,1e-9", "--asha", "--parallel", 1, *flags(settings)]
    process = command(*arguments)
    next(line for line in process.stdout if line.startswith("Running"))
    process.send_signal(signal.SIGTERM)
    assert "Repeat the command" in process.communicate()[1]
    assert process.returncode == 130
    good, poor = (Run(tmp_path / name) for name in Sweep(tmp_path).trials)
    assert good.load_checkpoint().progress.ledger.env_steps > 0

    out, errors = command(*arguments).communicate()
    assert "0, 1 stopped" in out, errors
    assert 1000 < poor.load_checkpoint().progress.ledger.env_steps < 2000
    assert_same(good, spa_ray.train(**settings | {"out": tmp_path / "alone", "learner.learning_rate": 3e-3}))


def test_a_run_from_anothers_pretraining_equals_the_run_alone(base, parent, tmp_path, capsys):
    assert main(["train", "--from", str(parent.path), "--finetune.eta", "2", "--out", str(tmp_path / "child")]) == 0
    assert f"From         {parent.path}, after" in capsys.readouterr().out
    assert_same(Run(tmp_path / "child"), spa_ray.train(**base, finetune={"eta": 2}, out=tmp_path / "alone"))
    assert Run(tmp_path / "child").metrics[0]["phase"] == "finetune"


def test_a_run_from_anothers_end_has_its_rows_and_a_ledger_of_its_own(base, parent, tmp_path):
    own = {name: value for name, value in base.items() if not name.startswith(("pretrain", "network"))}
    settings = own | {"start.run": parent.path, "start.at": "end", "finetune.env_steps": 100, "out": tmp_path}
    run = spa_ray.train(**settings)
    harvests, theirs = run.load_checkpoint().harvests, parent.load_checkpoint().harvests
    assert [harvest.files for harvest in harvests[:-1]] == [harvest.files for harvest in theirs]
    assert (run.summary["env_steps"], run.summary["updates"]) == (100, 540)
    assert run.summary["offline_return"] == parent.metrics[-1]["return"]

    del settings["collect.noise"]  # As if 0.1 had been the default when the run began.
    longer = spa_ray.train(**settings | {"finetune.env_steps": 200})
    assert (longer.summary["updates"], longer.settings.collect.noise) == (640, 0.1)
    with pytest.raises(UserError, match=re.escape(f"took its pre-training from {parent.path}")):
        spa_ray.train(start={"run": run.path}, out=tmp_path / "grandchild")


def test_a_start_that_does_not_fit_is_refused(base, parent, tanks_log, tmp_path):
    settings = base | {"start.run": parent.path, "out": tmp_path / "run"}
    with pytest.raises(UserError, match=r"learner\.gamma is 0\.99 there and 0\.5 here"):
        spa_ray.train(**settings, learner={"gamma": 0.5})
    with pytest.raises(UserError, match="other rows"):
        spa_ray.train(**settings | {"dataset": [tanks_log, tanks_log]})
    assert not (tmp_path / "run").exists()


def test_tensorboard_and_tunes_loggers_see_every_iteration_once(base, tmp_path):
    loggers = [CSVLoggerCallback(), JsonLoggerCallback(), TBXLoggerCallback()]
    run = spa_ray.train(**base, out=tmp_path, callbacks=loggers)
    lines = (tmp_path / "logs/result.json").read_text().splitlines()
    assert [json.loads(line)["spa"]["updates"] for line in lines] == [entry["updates"] for entry in run.metrics]
    assert "spa/return" in (tmp_path / "logs/progress.csv").read_text()

    spa_ray.train(out=tmp_path, finetune={"env_steps": 500})
    shown = EventAccumulator(str(tmp_path)).Reload().Scalars("spa/critic_loss")
    assert [event.step for event in shown] == [entry["updates"] for entry in run.metrics]
    assert [event.value for event in shown] == pytest.approx([entry["critic_loss"] for entry in run.metrics])
