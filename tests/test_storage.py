"""Datasets and runs on a local S3 server, and runs of released formats."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from clusters import s3_server
from helpers import SMALL, TESTS

import spa_ray
from spa_ray import UserError
from spa_ray.runs.folder import Run
from spa_ray.storage import Mirror, lasting

pytestmark = pytest.mark.usefixtures("cluster")


@pytest.fixture
def s3(monkeypatch, tmp_path, tanks_log):
    with s3_server(monkeypatch, tmp_path / "cache") as client:
        client.upload_file(tanks_log, "lab", "logs/100% tanks.npz")
        yield client


def train(**changes):
    where = {"dataset": "s3://lab/logs/100% tanks.npz", "env": "lab:Tanks-v0", "out": "s3://lab/my run"}
    return spa_ray.train(**SMALL | where | changes)


def stored(s3):
    return {entry["Key"] for entry in s3.list_objects_v2(Bucket="lab")["Contents"]}


def test_a_run_on_s3_goes_on_from_another_machine(s3, tmp_path):
    train(**{"finetune.env_steps": 200})
    shutil.rmtree(tmp_path / "cache")
    run = train()
    local = [train(**{"finetune.env_steps": steps, "out": tmp_path / "local"}) for steps in (200, 400)][-1]
    assert run.summary == local.summary
    np.testing.assert_equal(spa_ray.load_policy("s3://lab/my run").actor, local.policy.actor)
    assert spa_ray.evaluate("s3://lab/my run") == spa_ray.evaluate(local)
    files = {f"my run/{path.relative_to(run.path)}" for path in run.path.rglob("*.safetensors")}
    assert {key for key in stored(s3) if key.endswith("safetensors")} == files


def test_what_is_on_s3_counts_and_not_an_old_copy(s3):
    train(**{"finetune.env_steps": 0})
    for key in stored(s3) - {"logs/100% tanks.npz"}:
        s3.delete_object(Bucket="lab", Key=key)
    assert train(**{"finetune.env_steps": 0, "seed": 1}).settings.seed == 1


def test_a_minari_folder_is_read_from_s3(s3, minari_home, hopper_log):
    for path in (minari_home / hopper_log / "data").iterdir():
        s3.upload_file(path, "lab", f"hopper/data/{path.name}")
    assert spa_ray.load_dataset("s3://lab/hopper/").fingerprint() == spa_ray.load_dataset(hopper_log).fingerprint()


def test_of_two_writers_the_earlier_one_stops(s3):
    earlier, later = (Mirror("s3://lab/run", machine) for machine in ("one", "another"))
    earlier.take_over()
    later.take_over()
    later.push()
    with pytest.raises(UserError, match="Another process"):
        earlier.push()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"dataset": "s3://lab/none.npz"}, "nothing at s3://lab/none.npz"),
        ({"out": "s3://no-bucket/run"}, "Cannot use s3://no-bucket/run"),
        ({"out": "ftp://lab/run"}, "Cannot use ftp://lab/run"),
        ({"out": "s3://key:secret@lab/run"}, "An address holds a key"),
        ({"out": "s3://lab/mine"}, "holds a settings.yaml that spa-ray would replace"),
    ],
)
def test_a_bad_address_is_refused(s3, changes, message):
    s3.put_object(Bucket="lab", Key="mine/settings.yaml", Body=b"mine")
    before = stored(s3)
    with pytest.raises(UserError, match=message):
        train(**changes)
    assert stored(s3) == before


def test_only_a_jobs_working_directory_is_left():
    job = Path("/scratch/ray/latest/runtime_resources/working_dir_files/_ray_pkg_1")
    assert lasting(job / "configs/../runs/arm") == Path.home() / "spa-ray/runs/arm"
    assert lasting(Path("runs/arm")) == Path("runs/arm")


@pytest.mark.parametrize("fixtures", sorted(TESTS.glob("fixtures/format-*")), ids=lambda path: path.name)
def test_runs_of_every_released_format_open_and_resume(fixtures, tmp_path):
    folder = Path(shutil.copytree(fixtures, tmp_path / "copy"))
    finished, interrupted, log = Run(folder / "finished"), Run(folder / "interrupted"), folder / "log.npz"
    with np.load(folder / "actions.npz") as expected:
        np.testing.assert_allclose(finished.policy(expected["observations"]), expected["actions"], atol=1e-4)
    assert spa_ray.export(finished, tmp_path / "policy.onnx").error < 1e-4
    assert spa_ray.evaluate(finished)["episodes"] == finished.settings.evaluation.episodes

    assert finished.settings.finetune.averaging == finished.load_checkpoint().settings.finetune.averaging == 0

    paid = {path.name for path in interrupted.path.glob("checkpoint/rows/*")}
    assert len(paid) > len(interrupted.load_checkpoint().harvests) > 0
    summary = spa_ray.train(dataset=log, out=interrupted.path, config=interrupted.path / "settings.yaml").summary
    assert paid <= {name for harvest in interrupted.load_checkpoint().harvests for name in harvest.files}
    assert summary["steps_lost"] > 0
    assert summary["last_return"] == pytest.approx(finished.summary["last_return"], rel=0.01)

    more = {"dataset": log, "config": finished.path / "settings.yaml", "finetune.env_steps": 500}
    assert spa_ray.train(**more, start={"run": finished.path}, out=tmp_path / "child").summary["env_steps"] == 500
    assert spa_ray.train(**more).summary["env_steps"] == 500
