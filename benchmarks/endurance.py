"""A million steps on a cheap env: whether rounds, checkpoints or memory grow with the run."""

import statistics
import tempfile
from contextlib import ExitStack, closing

import psutil

from benchmarks.contestants import make_log
from benchmarks.timing import print_table, timed
from spa_ray.runs.driver import Driver
from spa_ray.runs.starting import find_start

STEPS, WINDOW = 1_000_000, 30
SETTINGS = {
    "env": "benchmarks.envs:Noise-v0",
    "pretrain.updates": 0,
    "finetune.env_steps": STEPS,
    "evaluation.episodes": 1,
    "network.hidden": [16],
    "replay.batch_size": 16,
    "resources.workers": 0,
}


def measure(driver: Driver, steps: int) -> list[str]:
    """Go on to that many steps, and time the last rounds, each with a checkpoint."""
    campaign = driver.algorithm.campaign
    while campaign.ledger.env_steps < steps - (WINDOW + 1) * campaign.settings.collect.round_steps:
        driver.step()
    rounds, saves = zip(*((timed(driver.step), timed(driver.save)) for _ in range(WINDOW)), strict=True)
    rows = sum(array.nbytes for harvest in campaign.harvests for array in harvest.rows.arrays().values())
    milliseconds = (f"{1000 * statistics.median(seconds):,.0f}" for seconds in (rounds, saves))
    return [f"{steps:,}", *milliseconds, f"{psutil.Process().memory_info().rss / 1e6:,.0f}", f"{rows / 1e6:,.0f}"]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as out, ExitStack() as stack:
        driver = stack.enter_context(closing(Driver(find_start(stack, SETTINGS | {"out": out}, make_log(10_000)))))
        driver.begin()
        header = ["Steps", "A round, ms", "A checkpoint, ms", "Memory, MB", "Collected rows, MB"]
        print_table(header, [measure(driver, steps) for steps in (STEPS // 10, STEPS)])
