"""`export` and `evaluate`."""

import json
import os

import gymnasium as gym
import imageio.v2 as imageio
import lab
import numpy as np
import onnxruntime
import pytest
from helpers import SMALL, command, flat_log, random_policy

import spa_ray
from spa_ray import UserError
from spa_ray.data.scaling import Scaling
from spa_ray.envs.spaces import layout_of

pytestmark = pytest.mark.usefixtures("cluster")


def offline_run(folder, **settings):
    return spa_ray.train(**SMALL | {"out": folder, "finetune.env_steps": 0} | settings)


@pytest.fixture(scope="module")
def tanks_run(tanks_log, tmp_path_factory):
    return offline_run(tmp_path_factory.mktemp("run"), dataset=tanks_log, env="lab:Tanks-v0")


@pytest.mark.parametrize("batch", [1, 7])
def test_the_export_acts_as_the_policy_on_float64_observations_and_lopsided_bounds(tanks_run, tmp_path, batch):
    spa_ray.export(tanks_run, tmp_path / "policy.onnx")
    observations = lab.random_log(1, seed=999)["observations"][:batch]
    (actions,) = onnxruntime.InferenceSession(tmp_path / "policy.onnx").run(
        None, {"observation": np.float32(observations)}
    )
    assert (np.abs(actions - tanks_run.policy(observations)) <= 1e-4 * (lab.HIGH - lab.LOW)).all()


def test_a_dict_has_one_input_for_each_key_and_actions_keep_their_shape_and_bounds(tmp_path):
    box = gym.spaces.Box
    space = gym.spaces.Dict(
        [("z", box(-9, 9, (2, 2), np.float64)), ("arm", gym.spaces.Dict(angle=box(-9, 9, ())))], seed=0
    )
    bounds = np.float32([[[0, -2], [0.1, 5]], [[100, 2], [0.3, 5]]])
    policy = random_policy(Scaling(np.float32(range(5)), np.full(5, 0.1, np.float32), bounds), layout_of(space, ""), 1)
    policy.save(tmp_path / "policy.safetensors")
    spa_ray.export(tmp_path, tmp_path / "policy.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "policy.onnx")
    assert json.loads(session.get_modelmeta().custom_metadata_map["observation_names"])[-1] == "arm.angle[0]"
    for observation in (space.sample() for _ in range(20)):
        ((action,),) = session.run(
            None, {"z": np.float32([observation["z"]]), "arm.angle": observation["arm"]["angle"][None]}
        )
        assert (np.abs(action - policy(observation)) <= 1e-4 * (bounds[1] - bounds[0])).all()
        assert box(*bounds).contains(action)


def test_an_export_that_acts_differently_is_not_written(tanks_run, tmp_path, monkeypatch):
    monkeypatch.setattr(Scaling, "observations_in", lambda self, rows: rows)
    with pytest.raises(UserError, match="not written"):
        spa_ray.export(tanks_run, tmp_path / "policy.onnx")
    assert not list(tmp_path.iterdir())


def test_a_policy_refuses_to_act_on_nan(tanks_run):
    with pytest.raises(UserError, match="NaN"):
        tanks_run.policy([5000, np.nan, 7])


def test_a_baseline_runs_on_the_same_seeds(tanks_run):
    result = spa_ray.evaluate(tanks_run, 5, baseline=tanks_run.policy)
    assert (result["gain"], result["gain_interval"], result["wins"]) == (0, (0, 0), 0)
    assert result["baseline"]["returns"] == result["returns"]


def test_a_baseline_class_starts_afresh_in_each_episode_and_is_clipped(tanks_run):
    class Ramp:
        def __init__(self):
            self.valve = 0
            built.append(self)

        def __call__(self, observation):
            self.valve += 10
            return [self.valve, 0]

    built = []
    result = spa_ray.evaluate(tanks_run, 3, baseline=Ramp)
    assert [ramp.valve for ramp in built] == [500] * 3
    assert result["gain"] == pytest.approx(result["mean_return"] - result["baseline"]["mean_return"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"baseline": lambda _: [1, 2, 3]}, r"action of shape \(2,\)"),
        ({"baseline": "lab:make_tank"}, "Did you mean make_tanks"),
        ({"env": "Pendulum-v1"}, "trained for"),
        ({"video": "clip.txt"}, "mp4"),
    ],
)
def test_a_mistake_in_evaluate_is_named(tanks_run, arguments, message):
    with pytest.raises(UserError, match=message):
        spa_ray.evaluate(tanks_run, **arguments)


@pytest.mark.parametrize(("env", "name"), [("Pendulum-v1", "clip.gif"), ("Hopper-v5", "clip.mp4")])
def test_a_video_is_filmed_without_a_display(tmp_path, env, name):
    run = offline_run(tmp_path, dataset=flat_log(gym.make(env), 1), env=env, episode_steps=15)
    bare = {key: value for key, value in os.environ.items() if key not in ("DISPLAY", "MUJOCO_GL")}
    process = command("evaluate", run.path, "--video", tmp_path / name, env=bare)
    assert (process.communicate()[1], process.returncode) == ("", 0)
    first, *_, last = imageio.mimread(tmp_path / name)
    assert first.std() > 10
    assert not np.array_equal(first, last)
