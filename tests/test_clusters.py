"""Jobs on a head and further nodes, with token authentication on."""

import json
import shutil
import subprocess
from contextlib import closing

import numpy as np
import psutil
import pytest
import ray
import requests
from clusters import ROOT, Cluster, alive, family, free_port, kill, s3_server, until
from helpers import SMALL, flags
from ray.autoscaler._private.util import validate_config
from ruamel.yaml import YAML

import spa_ray
from spa_ray.runs.folder import Run

PLANNED = SMALL | {
    "env": "lab:OfferingTanks-v0",
    "finetune.env_steps": 800,
    "collect.budget": 1e7,
    "collect.step_cost": 1,
    "resources.workers": 2,
    "learner.precision": "float32",
}


def job_flags(**changes):
    return flags(PLANNED | {"dataset": "log.npz"} | changes)


@pytest.fixture(scope="module")
def calm(tanks_log, tmp_path_factory):
    return spa_ray.train(**PLANNED, dataset=tanks_log, out=tmp_path_factory.mktemp("calm"))


@pytest.fixture
def head(tanks_log, tmp_path):
    with closing(Cluster(tmp_path / "work", tanks_log)) as cluster:
        yield cluster


class Gate:
    """Holds the env's steps back, so that a job is in flight for certain."""

    def __init__(self, folder):
        self.file, self.flags = folder / "gate", {"env_kwargs.gate": folder / "gate"}

    def shut(self):
        self.file.with_suffix(".waiting").unlink(missing_ok=True)
        self.file.touch()
        until(self.file.with_suffix(".waiting").exists)

    def open(self):
        self.file.unlink()


@pytest.mark.usefixtures("cluster")  # Another Ray on the machine must not get in the way.
def test_a_job_outlives_its_learner_planner_worker_and_a_node(head, calm, tmp_path):
    gpu, spot = head.add_node(num_gpus=1), head.add_node()
    gate, run = Gate(tmp_path), Run(tmp_path / "spa-ray/runs/tanks")  # Not in the working directory, which Ray deletes.
    job = head.submit("spa-ray", "train", *job_flags(out="runs/tanks", **gate.flags, **{"env_kwargs.delay": 0.01}))
    until(lambda: run.has_checkpoint or head.get(f"/api/jobs/{job}")["end_time"])
    assert run.has_checkpoint, head.log(job)
    gate.shut()
    (learner,) = head.actors("learner runs/tanks")
    assert learner["node_id"] == gpu
    assert any(name.startswith("GPU") for name in learner["required_resources"])
    victims = [learner, *head.actors("planner"), *(a for a in head.actors("worker") if a["node_id"] != spot)]
    assert len(victims) == 3
    kill([*(psutil.Process(actor["pid"]) for actor in victims), *family(head.nodes[spot].pid)])
    gate.open()

    assert head.ending(job) == "SUCCEEDED", head.log(job)
    np.testing.assert_equal(run.load_checkpoint().learner, calm.load_checkpoint().learner)
    assert run.summary["cost_spent"] == calm.summary["cost_spent"]
    assert run.summary["cost_lost"] > 0
    assert "Traceback" not in head.log(job)
    assert requests.get(f"{head.url}/api/jobs/", timeout=60).status_code == 401

    pids = {process.pid for process in head.processes()}
    sockets = [each for each in psutil.net_connections() if each.pid in pids]
    assert {each.laddr.ip.removeprefix("::ffff:") for each in sockets} == {"127.0.0.1"}


def test_the_launchers_file_fits_rays_schema():
    validate_config(YAML(typ="safe").load(ROOT / "cluster/launcher.yaml"))
    assert ray.__version__ in (ROOT / "cluster/rayjob.yaml").read_text()


@pytest.mark.long
def test_a_request_that_stays_unmet_fails_the_job_with_both_numbers(head):
    unmet = {"resources.for_learner.on_demand": 2, "resources.wait_seconds": 2}
    job = head.submit("spa-ray", "train", *job_flags(**unmet))
    assert head.ending(job) == "FAILED"
    assert "2 on_demand (0 free of 0)" in head.log(job)
    assert "Traceback" not in head.log(job)

    job = head.submit("spa-ray", "train", *job_flags(**unmet | {"resources.wait_seconds": 200}))
    until(lambda: any(group["state"] == "PENDING" for group in head.state("placement_groups")))
    node = head.add_node(resources={"on_demand": 2})
    assert until(lambda: head.actors("learner"))[0]["node_id"] == node
    assert head.ending(job) == "SUCCEEDED", head.log(job)

    processes = family(head.head.pid)
    head.head.terminate()
    until(lambda: not alive(processes), 60)


@pytest.mark.long
def test_a_sweep_as_a_job_on_three_nodes(head, calm, tmp_path):
    for _ in range(2):
        head.add_node()
    shared = {"resources.for_workers.CPU": 0.05, "out": tmp_path / "sweep"}
    job = head.submit("spa-ray", "sweep", "--grid", "finetune.eta=0.1,0.3,1", "--seeds", 2, *job_flags(**shared))
    assert head.ending(job, 900) == "SUCCEEDED", head.log(job)
    assert len(list(tmp_path.glob("sweep/pretraining/*/run.json"))) == 2
    assert len(list(tmp_path.glob("sweep/*/summary.json"))) == 6
    assert len({actor["node_id"] for actor in head.state("actors") if actor["name"].startswith("spa-worker")}) > 1
    trial = Run(tmp_path / "sweep/finetune.eta=0.3,seed=0")
    np.testing.assert_equal(trial.load_checkpoint().learner, calm.load_checkpoint().learner)
    assert trial.summary == calm.summary


@pytest.mark.long
def test_a_stopped_job_and_then_a_killed_cluster_resume_from_s3(calm, tanks_log, tmp_path, monkeypatch):
    gate, tally = Gate(tmp_path), tmp_path / "tally"
    slow = {"env_kwargs.delay": 0.02, "env_kwargs.tally": tally, "out": "s3://lab/run"}
    command = ["spa-ray", "train", *job_flags(**gate.flags, **slow)]
    with s3_server(monkeypatch, tmp_path / "cache"):
        with closing(Cluster(tmp_path / "work", tanks_log)) as first:
            job = first.submit(*command)
            until(lambda: tally.exists() and tally.stat().st_size > 350)
            first.ray_job("stop", job)
            assert first.ending(job) == "STOPPED"
            assert "Repeat the command to resume s3://lab/run" in first.log(job)
            assert Run.open("s3://lab/run").load_checkpoint().progress.ledger.env_steps > 0

            before, job = tally.stat().st_size, first.submit(*command)
            until(lambda: tally.stat().st_size > before + 250)
            gate.shut()
        gate.open()
        shutil.rmtree(tmp_path / "cache")
        with closing(Cluster(tmp_path / "work", tanks_log)) as second:
            job = second.submit(*command)
            assert second.ending(job) == "SUCCEEDED", second.log(job)
        run = Run.open("s3://lab/run")
    np.testing.assert_equal(run.load_checkpoint().learner, calm.load_checkpoint().learner)
    counted = sum(run.summary[name] for name in ("env_steps", "eval_steps", "replay_steps"))
    assert counted <= tally.stat().st_size <= counted + run.summary["steps_lost"] <= counted + 200


@pytest.mark.long
def test_the_dashboard_names_the_actors_and_prometheus_answers_every_query(head, tmp_path):
    from playwright.sync_api import sync_playwright

    endless = {"finetune.env_steps": 10**6, "env_kwargs.delay": 0.005, "out": "runs/tanks"}
    head.submit("spa-ray", "train", *job_flags(**endless))
    (tmp_path / "ray-token").write_text(head.token)
    config = (ROOT / "cluster/prometheus.yaml").read_text().replace(":8265", f":{head.port}")
    (tmp_path / "prometheus.yaml").write_text(config)
    address = f"127.0.0.1:{free_port()}"
    command = [
        "prometheus",
        "--config.file=prometheus.yaml",
        "--storage.tsdb.path=data",
        "--web.listen-address",
        address,
    ]
    prometheus = subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL)
    try:
        until(lambda: len(head.actors("")) == 4)
        for panel in json.loads((ROOT / "cluster/grafana.json").read_text())["panels"]:
            for query in (target["expr"] for target in panel["targets"]):
                url = f"http://{address}/api/v1/query"
                series = until(lambda: requests.get(url, {"query": query}, timeout=60).json()["data"]["result"])  # noqa: B023
                assert {each["metric"]["run"] for each in series} == {"runs/tanks"}
    finally:
        prometheus.kill()

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        headers = {"Authorization": f"Bearer {head.token}"}
        page = browser.new_page(viewport={"width": 1300, "height": 720}, extra_http_headers=headers)
        page.goto(f"{head.url}/#/actors")
        for role in ("learner", "planner", "worker-1", "worker-2"):
            page.get_by_text(f"spa-{role} runs/tanks").first.wait_for()
        page.screenshot(path=tmp_path / "dashboard.png")
