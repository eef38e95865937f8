"""Joining a Ray cluster, or starting a private one."""

import logging
import os
import sys
from unittest.mock import patch

import ray
from ray._private import ray_constants
from ray._private.node import Node

from spa_ray.errors import UserError


def start_ray(address: str | None = None) -> bool:
    """Make sure that Ray runs, and tell whether this call connected to it.

    With no address here or in `RAY_ADDRESS`, it starts a Ray that listens on loopback only and contacts nothing.
    """
    if ray.is_initialized():
        return False
    address = address or os.environ.get("RAY_ADDRESS")
    if address and address != "local":
        try:
            ray.init(address, logging_level=logging.ERROR)
        except (ConnectionError, ValueError) as error:
            raise UserError(
                f"Cannot join the Ray cluster at {address} ({error}). Correct resources.address or RAY_ADDRESS, "
                "or unset both to run on this machine."
            ) from error
        return True

    for_ray_processes = {
        ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR: "0",  # Or Ray swaps 127.0.0.1 for an address that others can reach.
        "RAY_USAGE_STATS_ENABLED": "0",
        "PYTHONPATH": os.pathsep.join(path or os.curdir for path in sys.path),  # Workers find the user's env as we do.
    }
    with (
        patch.dict(os.environ, for_ray_processes),
        patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),
        # Even with no dashboard and no usage statistics, this server asks cloud metadata addresses where it runs.
        patch.object(Node, "start_api_server"),
    ):
        ray.init("local", include_dashboard=False, logging_level=logging.ERROR)
    return True
