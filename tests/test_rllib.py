"""SPA as RLlib's and Tune's users meet it."""

import lab
import numpy as np
import psutil
import pytest
import ray
import torch
from helpers import SMALL
from ray import tune
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.callbacks.callbacks import RLlibCallback

from spa_ray import SPA, SPAConfig, UserError
from spa_ray.envs.seat import Seat
from spa_ray.files import group
from spa_ray.workers.episodes import mean_return

pytestmark = pytest.mark.usefixtures("cluster")


@pytest.fixture
def config(tanks_log):
    return SPAConfig().environment("lab:Tanks-v0").offline_data(input_=tanks_log).settings(**SMALL)


@pytest.fixture
def build():
    built = []
    yield lambda config: built.append(config.build_algo()) or built[-1]
    for algorithm in built:
        algorithm.stop()


def finish(algorithm):
    results = [algorithm.train()]
    while not results[-1]["done"]:
        results.append(algorithm.train())
    return results


def assert_same_state(first, second):
    np.testing.assert_equal(first.checkpoint().learner, second.checkpoint().learner)


def test_train_reports_each_phase_and_ends(config, build):
    seen = []

    class Watcher(RLlibCallback):
        def on_train_result(self, *, result, **kwargs):
            seen.append(result["training_iteration"])

    algorithm = build(config.training(eta=0.5, gamma=0.9, lr=1e-3, train_batch_size_per_learner=16).callbacks(Watcher))
    results = finish(algorithm)
    settings = algorithm.settings
    assert isinstance(algorithm, Algorithm)
    assert (settings.finetune.eta, settings.learner.gamma, settings.replay.batch_size) == (0.5, 0.9, 16)
    assert [result["spa"]["phase"] for result in results] == ["pretrain"] + 4 * ["finetune"]
    assert seen == [1, 2, 3, 4, 5]
    for result in results[1:]:
        assert 0 < result["spa"]["constrained_offline"] < 1
        assert 0 < result["spa"]["constrained_online"] < 1
    assert results[-1]["num_env_steps_sampled_lifetime"] == 400
    assert algorithm.train()["spa"]["updates"] == 440


def test_the_module_is_the_actor_that_is_trained(config, build):
    algorithm, observations = build(config), lab.random_log(1)["observations"]
    untrained = algorithm.get_weights()["default_policy"]["actor.weight1"].copy()
    algorithm.train()
    actions = algorithm.get_module().forward_inference({"obs": torch.tensor(observations)})["actions"]
    assert actions.numpy() == pytest.approx(algorithm.policy()(observations), abs=1e-4)
    assert not np.array_equal(algorithm.get_weights()["default_policy"]["actor.weight1"], untrained)
    assert algorithm.evaluate()["env_runners"]["episode_return_mean"] < lab.STEPS


def test_the_best_evaluated_actor_is_the_reference_and_is_delivered(config, build):
    easy_to_beat = config.settings(pretrain={"updates": 2}, finetune={"env_steps": 1000}, evaluation={"every": 100})
    algorithm, actors, done = build(easy_to_beat.training(lr=0.003)), {}, False
    while not done:
        done, checkpoint = algorithm.train()["done"], algorithm.checkpoint()
        evaluated = "average_actor" if checkpoint.progress.trained_steps else "actor.params"
        actors[checkpoint.progress.updates] = checkpoint.learner[f"{evaluated}.weight0"]
    best = algorithm.campaign.scoreboard.best
    assert best.env_steps > 0
    assert np.array_equal(checkpoint.learner["offline_actor.weight0"], actors[2])
    assert np.array_equal(checkpoint.learner["best_actor.weight0"], actors[best.updates])
    assert np.array_equal(algorithm.policy().actor["weight0"], actors[best.updates])
    assert algorithm.campaign.scoreboard.final.mean_return != best.mean_return


@pytest.mark.parametrize("uncertainty", ["neighbours", "contrastive"])
def test_a_checkpoint_goes_on_bit_for_bit(hopper_log, build, tmp_path, uncertainty, monkeypatch):
    monkeypatch.setattr("spa_ray.uncertainty.contrastive.FIRST_UPDATES", 20)
    collect = {"budget": 60, "uncertainty": uncertainty}
    algorithm = build(SPAConfig().settings(**SMALL).settings(dataset=hopper_log, collect=collect))
    for _ in range(2):
        algorithm.train()
    restored = SPA.from_checkpoint(algorithm.save(str(tmp_path)).checkpoint)
    assert finish(restored)[-1]["training_iteration"] == finish(algorithm)[-1]["training_iteration"]
    assert_same_state(algorithm, restored)
    assert restored.campaign.summary() == algorithm.campaign.summary()
    restored.stop()


def test_remote_workers_follow_a_named_planner_and_only_loopback_listens(maze_log, build):
    algorithm = build(
        SPAConfig().settings(**SMALL).settings(dataset=maze_log, collect={"budget": 40}).env_runners(num_env_runners=2)
    )
    result = finish(algorithm)[-1]
    assert algorithm.env_runner_group.num_remote_env_runners() == 2
    assert any(name.startswith("spa-planner") for name in ray.util.list_named_actors())
    assert np.sum([harvest.worker_rows for harvest in algorithm.campaign.harvests], axis=0).all()
    assert 0 < result["spa"]["cost_spent"] <= 40

    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    sockets = [s for s in psutil.net_connections() if s.pid in {process.pid for process in processes}]
    assert {s.laddr.ip.removeprefix("::ffff:") for s in sockets} == {"127.0.0.1"}
    assert not any("dashboard.py" in " ".join(p.cmdline()) for p in processes if p.status() != psutil.STATUS_ZOMBIE)


def test_a_job_whose_worker_dies_is_sent_again_with_the_same_result(config, build, tmp_path):
    fuse, config = tmp_path / "fuse", config.settings(collect={"step_cost": 1})
    calm = build(config)
    shaken = build(config.environment(env_config={"die_once_at": str(fuse)}).env_runners(num_env_runners=1))
    for _ in range(2):
        shaken.train()
    fuse.touch()
    assert finish(shaken)[-1]["spa"]["cost_lost"] > 0
    assert finish(calm)[-1]["spa"]["cost_spent"] == shaken.campaign.ledger.cost_spent
    assert_same_state(calm, shaken)


def test_without_retry_a_lost_job_is_charged(config, build, tmp_path):
    config = config.settings(collect={"step_cost": 1, "retry": False, "coordinates": [2]}, resources={"workers": 1})
    algorithm = build(config.environment(env_config={"die_once_at": str(tmp_path / "fuse")}))
    algorithm.train()
    (tmp_path / "fuse").touch()
    result = finish(algorithm)[-1]["spa"]
    assert result["cost_lost"] > 0
    assert result["cost_spent"] == result["env_steps"] + result["cost_lost"]


@pytest.mark.parametrize("way", ["class", "registered"])
def test_an_env_may_be_given_in_rllibs_ways(config, build, way):
    class Configured(lab.Tanks):
        def __init__(self, env_config):
            super().__init__(delay=env_config["pause"])

    tune.register_env("my-tanks", Configured)
    config = config.environment(Configured if way == "class" else "my-tanks", env_config={"pause": 0})
    assert finish(build(config.settings(episode_steps=20)))[-1]["spa"]["env_steps"] == 400


@pytest.mark.parametrize("averaging", [0, 5000])
def test_the_average_is_what_is_evaluated_and_eta_follows_the_log(config, averaging):
    algorithm, average, total = config.settings(finetune={"averaging": averaging}).build_algo(), 0, 0
    while not algorithm.campaign.is_done:
        result, state = algorithm.train(), algorithm.checkpoint().learner
        if trained := algorithm.campaign.progress.trained_steps:
            weight, total = min(2 * (trained - total) / trained, 1), trained
            average = (1 - weight) * average + weight * state["target_actor.weight0"]
    actor = group("average_actor" if averaging else "actor.params", state)
    exam = algorithm.campaign._exam(algorithm.task.policy(actor), "evaluation")
    seat = Seat(algorithm.task.site.blueprint, algorithm.task.layout, timeout=60, rebuilds=0)
    assert result["spa"]["return"] == mean_return(exam.run(seat))
    assert not averaging or actor["weight0"] == pytest.approx(average, abs=1e-6)
    data, offline = algorithm.task.data, algorithm.task.policy(group("offline_actor", state))
    gaps = np.subtract(*map(algorithm.task.scaling.actions_in, (offline(data.observations), data.actions)))
    assert algorithm.campaign.summary()["eta"] == pytest.approx(0.05 / np.square(gaps).mean(), rel=0.05)
    algorithm.stop()


def test_a_tuner_sweeps_eta_and_stops_by_itself(config, tmp_path):
    space = config.training(eta=tune.grid_search([0.0, 5.0])).env_runners(num_env_runners=1)
    results = tune.Tuner(SPA, param_space=space, run_config=tune.RunConfig(storage_path=str(tmp_path), verbose=0)).fit()
    assert not results.errors
    assert sorted(result.config["eta"] for result in results) == [0, 5]
    assert [result.metrics["spa"]["env_steps"] for result in results] == [400, 400]
    assert len({result.metrics["spa"]["actor_loss"] for result in results}) == 2
    best = results.get_best_result("env_runners/episode_return_mean", "max")
    restored = SPA.from_checkpoint(best.checkpoint)
    assert restored.campaign.is_done
    restored.stop()


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda config: config.training(etta=1), "no setting named etta"),
        (lambda config: config.settings(finetune={"etta": 1}), "Did you mean finetune.eta"),
        (lambda config: config.update_from_dict({"etta": 1}), "no setting named etta"),
        (lambda config: config.training(grad_clip=1), "does not use RLlib's grad_clip"),
        (lambda config: config.training(eta=-1), "finetune.eta cannot be -1"),
    ],
)
def test_a_mistyped_or_idle_option_is_refused(config, mistake, message):
    with pytest.raises(UserError, match=message):
        mistake(config).build_algo()


def test_a_param_space_may_use_the_settings_own_names(config):
    updated = SPAConfig().update_from_dict(config.to_dict() | {"finetune": {"eta": 2}, "network.critics": 3})
    assert updated.to_settings() == config.training(eta=2).settings(network={"critics": 3}).to_settings()
