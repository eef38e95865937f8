"""A million steps on a cheap env: whether rounds, checkpoints or memory grow with the run."""

import tempfile
from contextlib import ExitStack, closing
from functools import partial

import psutil

from benchmarks.contestants import make_log
from benchmarks.timing import interleave, print_table, ratio, spread, timed
from spa_ray.runs.driver import Driver
from spa_ray.runs.starting import find_start

STEPS, WINDOW = 1_000_000, 30
SETTINGS = {
    "env": "benchmarks.envs:Noise-v0",
    "pretrain.updates": 0,
    "finetune.env_steps": STEPS,
    "evaluation.episodes": 1,
    "checkpoint.every_seconds": 1e6,
    "network.hidden": [16],
    "replay.batch_size": 16,
    "resources.workers": 0,
}


def begin(stack: ExitStack) -> Driver:
    settings = SETTINGS | {"out": stack.enter_context(tempfile.TemporaryDirectory())}
    driver = stack.enter_context(closing(Driver(find_start(stack, settings, make_log(10_000)))))
    driver.begin()
    return driver


def approach(driver: Driver, steps: int) -> tuple[int, int]:
    """Go on until WINDOW rounds before that many steps. Return the bytes of the process and of the collected rows."""
    campaign = driver.algorithm.campaign
    while campaign.ledger.env_steps < steps - (WINDOW + 1) * campaign.settings.collect.round_steps:
        driver.step()
    rows = sum(array.nbytes for harvest in campaign.harvests for array in harvest.rows.arrays().values())
    memory = psutil.Process().memory_info()
    return memory.rss - memory.shared, rows  # The pages of libraries come and go.


if __name__ == "__main__":
    with ExitStack() as stack:
        runs = {"short": begin(stack), "long": begin(stack)}
        approach(runs["short"], STEPS // 10)
        (memory, rows), (later_memory, later_rows) = (approach(runs["long"], n) for n in (STEPS // 10, STEPS))
        acts = {"A round": Driver.step, "A checkpoint": Driver.save}
        turns = {f"{act} {name}": partial(timed, partial(acts[act], run)) for name, run in runs.items() for act in acts}
        times = {name: [1000 * seconds for seconds in each] for name, each in interleave(turns, WINDOW).items()}
        pairs = {act: (times[f"{act} short"], times[f"{act} long"]) for act in acts}
        print_table(
            ["", f"At {STEPS // 10:,} steps, ms", f"At {STEPS:,} steps, ms", "Ratio"],
            ([act, spread(short), spread(long), ratio(long, short)] for act, (short, long) in pairs.items()),
        )
        print(f"Memory grew by {(later_memory - memory) / 1e6:.0f} MB, for {(later_rows - rows) / 1e6:.0f} MB of rows.")
