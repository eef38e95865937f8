"""Start a Ray head with the dashboard on this machine. Ctrl-C stops it, and nothing else.

It listens on loopback only, asks for Ray's token, and contacts nothing outside.
"""

import argparse
import signal

import ray
from ray._common.utils import get_default_ray_temp_dir
from ray._private.utils import write_ray_address

from spa_ray.algorithms.rllib.cluster import start_head

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=8265, help="of the dashboard and the jobs API")
    parser.add_argument("--cpus", type=int, help="default: all")
    options = parser.parse_args()
    # Jobs find their head through a file in its folder. Without that, they take any Ray on this machine.
    folder = f"{get_default_ray_temp_dir()}/head-{options.port}"
    head = start_head(dashboard=True, dashboard_port=options.port, num_cpus=options.cpus, _temp_dir=folder)
    write_ray_address(address := head.address_info["gcs_address"], folder)
    try:
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        print(f"The dashboard is at http://{head.dashboard_url}; `ray get-auth-token` prints its token.")
        print(f"To submit: ray job submit --address http://{head.dashboard_url} --working-dir . -- spa-ray train ...")
        print(f"To join: export RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0 RAY_ADDRESS={address}", flush=True)
        while True:
            signal.pause()
    except KeyboardInterrupt:
        ray.shutdown()
