"""Real Ray nodes and an S3 server, as local processes."""

import json
import logging
import os
import re
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import requests
from helpers import TESTS

ROOT, BIN = TESTS.parent, Path(sys.executable).parent
NODE = """
import json, signal, sys
from ray._private.node import Node
from ray._private.parameter import RayParams
options = dict(object_store_memory=2 * 10**8, dashboard_agent_listen_port=0, include_log_monitor=False)
print(Node(RayParams(**options, **json.loads(sys.argv[1])), head=False).node_id, flush=True)
signal.pause()
"""


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def until(condition, seconds=120):
    """Return the first true value of a function."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.1)
    return value


def family(pid):
    with suppress(psutil.NoSuchProcess):
        return [process := psutil.Process(pid), *process.children(recursive=True)]
    return []


def kill(processes):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()


def alive(processes):
    def lives(process):
        with suppress(psutil.NoSuchProcess):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE

    return list(filter(lives, processes))


class Cluster:
    """A head from cluster/head.py, and further nodes. Jobs see only `folder`, as their working directory."""

    def __init__(self, folder, log, cpus=1):
        self.folder, self.port, self.nodes = folder, free_port(), {}
        folder.mkdir(exist_ok=True)
        shutil.copy(TESTS / "lab.py", folder)
        shutil.copy(log, folder / "log.npz")
        self.env = os.environ | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}", "HOME": str(folder.parent)}
        command = [sys.executable, ROOT / "cluster/head.py", "--port", str(self.port), "--cpus", str(cpus)]
        self.head = subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=self.env, cwd=folder.parent)
        self.address = next(line for line in self.head.stdout if "RAY_ADDRESS=" in line).split("=")[-1].strip()
        self.env |= {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}
        self.url, self.token = f"http://127.0.0.1:{self.port}", (folder.parent / ".ray/auth_token").read_text().strip()

    def add_node(self, **options):
        """`ray start` would refuse to join a head on loopback."""
        command = [sys.executable, "-c", NODE, json.dumps({"gcs_address": self.address, "num_cpus": 1} | options)]
        process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=self.env, cwd="/")
        node = process.stdout.readline().strip()
        self.nodes[node] = process
        return node

    def get(self, path, **query):
        reply = requests.get(self.url + path, query, headers={"Authorization": f"Bearer {self.token}"}, timeout=60)
        reply.raise_for_status()
        return reply.json()

    def state(self, kind):
        return self.get(f"/api/v0/{kind}", detail=1, limit=1000)["data"]["result"]["result"]

    def actors(self, role):
        return [a for a in self.state("actors") if a["name"].startswith(f"spa-{role}") and a["state"] == "ALIVE"]

    def ray_job(self, verb, *arguments):
        command = [BIN / "ray", "job", verb, "--address", self.url, *map(str, arguments)]
        process = subprocess.run(command, capture_output=True, text=True, env=self.env, cwd=self.folder)
        assert process.returncode == 0, process.stdout + process.stderr
        return process.stdout

    def submit(self, *arguments):
        said = self.ray_job("submit", "--no-wait", "--runtime-env", ROOT / "cluster/runtime-env.yaml", "--", *arguments)
        return re.search(r"raysubmit_\w+", said)[0]

    def log(self, job):
        return self.get(f"/api/jobs/{job}/logs")["logs"]

    def ending(self, job, seconds=300):
        until(lambda: self.get(f"/api/jobs/{job}")["end_time"], seconds)
        return self.get(f"/api/jobs/{job}")["status"]

    def processes(self):
        return [each for process in (self.head, *self.nodes.values()) for each in family(process.pid)]

    def close(self):
        kill(self.processes())


@contextmanager
def s3_server(monkeypatch, cache):
    """Yield a client of a server with one bucket, `lab`."""
    import boto3
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", port := free_port(), verbose=False)
    for name, value in {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "test",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "XDG_CACHE_HOME": str(cache),
    }.items():
        monkeypatch.setenv(name, value)
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server.start()
    try:
        client = boto3.client("s3")
        client.create_bucket(Bucket="lab")
        yield client
    finally:
        requests.post(f"http://127.0.0.1:{port}/moto-api/reset", timeout=60)
        server.stop()
