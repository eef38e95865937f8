"""Joining a Ray cluster, or starting a private one."""

import logging
import os
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import ray
from ray._private import parameter, ray_constants, worker
from ray._private.node import Node
from ray.exceptions import AuthenticationError
from ray.job_config import JobConfig

from spa_ray.errors import UserError

_start_api_server = Node.start_api_server


def start_ray(address: str | None = None) -> bool:
    """Make sure that Ray runs, and tell whether this call connected to it.

    With no address here or in `RAY_ADDRESS`, it starts a Ray that listens on loopback only and contacts nothing.
    """
    if ray.is_initialized():
        return False
    address = address or os.environ.get("RAY_ADDRESS")
    if not address or address == "local":
        start_head(dashboard=False)
        return True
    try:
        with nodes_arriving():
            ray.init(address, job_config=JobConfig(_py_driver_sys_path=_own_folders()), logging_level=logging.ERROR)
    except (AuthenticationError, ConnectionError, ValueError) as error:
        raise UserError(
            f"Cannot join the Ray cluster at {address} ({error}). Correct resources.address or RAY_ADDRESS, "
            "or unset both to run on this machine."
        ) from error
    return True


@contextmanager
def connected(address: str | None) -> Iterator[None]:
    """Have Ray for a while, and leave things as they were."""
    is_ours = start_ray(address)
    try:
        yield
    finally:
        if is_ours:
            ray.shutdown()


def start_head(dashboard: bool, **options: Any) -> Any:
    """Start a Ray that listens on loopback only and contacts nothing outside. `options` go to `ray.init`."""
    for_ray_processes = {
        ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR: "0",  # Or Ray swaps 127.0.0.1 for an address that others can reach.
        "RAY_USAGE_STATS_ENABLED": "0",
    }
    if not dashboard:  # This Ray serves one program, and its workers find the user's env as that does.
        for_ray_processes["PYTHONPATH"] = os.pathsep.join(path or os.curdir for path in sys.path)
    with (
        patch.dict(os.environ, for_ray_processes),
        patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),
        patch.object(Node, "start_api_server", _start_quiet_api_server if dashboard else lambda *_, **__: None),
        # With Ray's one fixed port for the agent that starts jobs, only the first Ray on a machine could take any.
        patch.object(parameter, "RayParams", partial(parameter.RayParams, dashboard_agent_listen_port=0)),
    ):
        head = ray.init("local", include_dashboard=dashboard, logging_level=logging.ERROR, **options)
    (raylet,) = worker._global_node.all_processes[ray_constants.PROCESS_TYPE_RAYLET]
    subprocess.Popen([sys.executable, Path(__file__).with_name("agents.py"), str(raylet.process.pid)], process_group=0)
    return head


def log_errors_only() -> None:
    """Make an actor as quiet as the driver. RLlib's warnings are about its own internals."""
    logging.getLogger("ray").setLevel(logging.ERROR)


def is_joined() -> bool:
    """Tell whether another process started this Ray, which may then have other nodes, or get them."""
    return not (worker._global_node and worker._global_node.head)


def _start_quiet_api_server(node: Node, **options: Any) -> None:
    """Even with usage statistics off, this server asks cloud metadata addresses where it runs, unless its home says."""
    home = Path(node.get_session_dir_path())
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    token = os.environ.get("RAY_AUTH_TOKEN_PATH", str(Path.home() / ".ray/auth_token"))
    with patch.dict(os.environ, HOME=str(home), RAY_AUTH_TOKEN_PATH=token, PYTHONPATH=os.pathsep.join(sys.path)):
        _start_api_server(node, **options)


@contextmanager
def nodes_arriving() -> Iterator[None]:
    """Each node on this machine deletes a job's working directory and unpacks it anew. Let them, and enter it again."""
    folder = Path.cwd()
    yield
    nodes = [node for node in ray.nodes() if node["Alive"] and node["NodeManagerHostname"] == socket.gethostname()]
    if len(nodes) > 1 and ray.get_runtime_context().runtime_env.get("working_dir"):
        for node in nodes:
            ray.get(ray.remote(num_cpus=0, label_selector={"ray.io/node-id": node["NodeID"]})(lambda: None).remote())
        os.chdir(folder)


def _own_folders() -> list[str]:
    """Return where the user's modules are. On another node, a job's working directory has another path."""
    folders = [Path(entry).absolute() for entry in sys.path]
    own = [path for path in folders if not any(path.is_relative_to(top) for top in (sys.prefix, sys.base_prefix))]
    return [*map(str, own), *(os.path.relpath(path) for path in own if path.is_relative_to(Path.cwd()))]
