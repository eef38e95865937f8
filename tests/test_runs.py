"""Run folders, through `spa_ray.train`."""

import shutil
from dataclasses import replace
from pathlib import Path

import lab
import numpy as np
import pytest
from helpers import SMALL

import spa_ray
from spa_ray import UserError, files
from spa_ray.algorithms.rllib.algorithm import SPA
from spa_ray.runs.folder import Run

pytestmark = pytest.mark.usefixtures("cluster")


@pytest.fixture
def train(tanks_log, tmp_path):
    base = SMALL | {"dataset": tanks_log, "env": "lab:Tanks-v0", "out": tmp_path / "run"}
    return lambda **changes: spa_ray.train(**base | changes)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_from_random_actions_to_near_the_optimum(tanks_log, tmp_path):
    run = spa_ray.train(
        dataset=tanks_log,
        env="lab:Tanks-v0",
        out=tmp_path / "run",
        pretrain={"updates": 1000},
        finetune={"env_steps": 5000},
        network={"hidden": [64, 64]},
    )
    moved = run.path.rename(tmp_path / "moved")
    assert lab.mean_return(spa_ray.load_policy(moved)) > 0.9 * lab.mean_return()
    result = spa_ray.evaluate(moved, episodes=5)
    assert result["interval"][0] < result["mean_return"] < result["interval"][1]
    assert result["worst_return"] > 0.8 * lab.mean_return()


def test_files_of_a_later_format_are_refused(train):
    run = train()
    for name, open_it in (
        ("policy.safetensors", lambda: spa_ray.load_policy(run.path)),
        ("checkpoint/state.safetensors", run.load_checkpoint),
    ):
        arrays, facts = files.unpack(run.path / name)
        (run.path / name).write_bytes(files.pack(arrays, facts | {"format": files.FORMAT + 1}))
        with pytest.raises(UserError, match="A later version"):
            open_it()


def test_a_finished_run_holds_what_the_docs_say(train, tmp_path):
    run = train(env_kwargs={"tally": str(tmp_path / "tally")}, max_env_steps=700)
    summary = run.summary
    assert (summary["updates"], summary["env_steps"], summary["budget"]) == (440, 400, None)
    assert summary["env_steps"] + summary["eval_steps"] == (tmp_path / "tally").stat().st_size <= 700
    assert summary["worst_return"] <= summary["last_return"]
    assert summary["constrained_online"] == pytest.approx(np.mean([m["constrained_online"] for m in run.metrics[1:]]))
    assert run.settings.collect.strategy == "reset"
    assert run.settings.learner.precision != "auto"
    assert run.record["versions"]["numpy"] == np.__version__
    assert run.policy(np.zeros((7, 3))).shape == (7, 2)


def test_a_critic_that_diverges_is_replaced_and_a_healthy_one_is_not(tanks_log, tmp_path, monkeypatch):
    monkeypatch.setattr("spa_ray.algorithms.rllib.algorithm.PRETRAIN_BLOCK", 100)
    settings = SMALL | {"dataset": tanks_log, "env": "lab:Tanks-v0", "pretrain.updates": 400, "finetune.env_steps": 0}
    settings |= {"learner.gamma": 0.9, "learner.tau": 1, "learner.learning_rate": 0.01}
    assert spa_ray.train(**settings, out=tmp_path / "healthy").summary["divergences"] == 0

    log = dict(np.load(tanks_log))
    log["next_observations"] = lab.OFFSET + 30 * (log["observations"] - lab.OFFSET)  # Where no critic has data.
    with pytest.warns(UserWarning, match="The critic diverged by update"):
        run = spa_ray.train(**settings | {"dataset": log, "pretrain.updates": 200}, out=tmp_path / "wild")
    assert run.summary["divergences"] >= 1
    assert run.summary["updates"] == 200


def test_a_crashed_run_resumes_to_the_same_policy(train, tmp_path, monkeypatch):
    whole, step = train(out=tmp_path / "whole"), SPA.training_step

    def crash(self):
        if self.iteration == 3:
            raise MemoryError
        step(self)

    with monkeypatch.context() as patch:
        patch.setattr(SPA, "training_step", crash)
        with pytest.raises(MemoryError):
            train(checkpoint={"every_seconds": 0})
    with (tmp_path / "run/metrics.jsonl").open("a") as file:
        file.write('{"half a li')
    resumed = train()
    np.testing.assert_equal(resumed.policy.actor, whole.policy.actor)
    assert resumed.summary == whole.summary
    assert [m["updates"] for m in resumed.metrics] == [m["updates"] for m in whole.metrics]


def test_repeating_a_finished_run_changes_nothing_and_more_steps_go_on(train, tmp_path):
    run = train()
    before = contents(run.path)
    train(resources={"gpus": 0})
    assert contents(run.path) == before
    assert spa_ray.train(out=run.path, finetune={"env_steps": 600}).summary["updates"] == 640


def test_more_budget_lets_a_run_go_on(train):
    def spend(budget):
        return train(collect={"strategy": "reset", "budget": budget, "step_cost": 1, "coordinates": [2]}).summary

    first, second = spend(150.5), spend(1000)
    assert (first["env_steps"], first["cost_spent"], first["stopped_by"]) == (150, 150, "budget")
    assert (second["env_steps"], second["stopped_by"]) == (400, "env_steps")


def test_an_offline_run_can_be_pretrained_further_and_then_finetuned(train):
    offline = train(**{"finetune.env_steps": 0}).summary
    assert offline["final_return"] == offline["offline_return"]
    tuned = train(**{"pretrain.updates": 100}).summary
    assert (tuned["updates"], tuned["env_steps"]) == (500, 400)
    assert tuned["offline_return"] != offline["offline_return"]


def test_without_an_env_a_run_pretrains_within_the_logs_bounds(train):
    run = train(env=None, **{"finetune.env_steps": 0})
    assert run.summary["final_return"] is None
    assert lab.Tanks.action_space.contains(run.policy(np.full(3, 1e9)))


def test_another_run_is_refused_by_name_and_nothing_is_lost(train, tanks_log, tmp_path):
    data = spa_ray.load_dataset(tanks_log)
    before = contents(train(dataset=data).path)
    with pytest.raises(UserError, match=r"finetune\.eta was .* and is now 9"):
        train(finetune={"eta": 9})
    with pytest.raises(UserError, match="holds other rows"):
        train(dataset=replace(data, rewards=-data.rewards))
    train(dataset=shutil.copy(tanks_log, tmp_path))
    assert contents(tmp_path / "run") == before


def test_a_folder_that_is_in_use_or_holds_a_users_files_is_refused(train, tmp_path):
    with Run(tmp_path / "run").claim(), pytest.raises(UserError, match="Another process"):
        train()
    (tmp_path / "run/settings.yaml").write_text("mine")
    with pytest.raises(UserError, match="would replace"):
        train()


def test_a_dry_run_prints_the_bill_and_writes_nothing(train, tmp_path, capsys):
    train(dry_run=True)
    assert "up to 400 steps (4 × 2 episodes × 50 steps)" in capsys.readouterr().out
    assert not (tmp_path / "run").exists()


def test_without_a_compiler_the_run_says_so(train, monkeypatch, capsys):
    monkeypatch.setenv("CXX", "no-such-compiler")
    with pytest.warns(UserWarning, match=r"No C\+\+ compiler"):
        run = train(**{"learner.compile": "auto"})
    assert "uncompiled" in capsys.readouterr().out
    assert run.settings.learner.compile is False


def test_the_metrics_page_names_every_metric(train):
    run, page = train(), (Path(__file__).parent.parent / "docs/metrics.md").read_text(encoding="utf-8")
    assert [name for name in run.metrics[-1] | run.summary if f"`{name}`" not in page] == []
