"""Each module here times one library's updates, in that library's own environment, on the same work."""

import sys
import time
from collections.abc import Callable

import numpy as np

ROWS, OBSERVATIONS, ACTIONS, HIDDEN, BATCH, EPISODE = 1_000_000, 17, 6, [256, 256], 256, 1000


def make_log(rows: int = ROWS, observations: int = OBSERVATIONS) -> dict[str, np.ndarray]:
    """Return random episodes, as the arrays of an .npz log."""
    rng = np.random.default_rng(0)
    path = rng.standard_normal((rows + 1, observations), dtype=np.float32)
    return {
        "observations": path[:-1],
        "actions": 2 * rng.random((rows, ACTIONS), dtype=np.float32) - 1,
        "rewards": rng.random(rows, dtype=np.float32),
        "next_observations": path[1:],
        "terminals": np.zeros(rows, dtype=bool),
        "timeouts": np.arange(rows) % EPISODE == EPISODE - 1,
    }


def serve(update: Callable[[int], object]) -> None:
    """For each count on standard input, make that many updates and print how many a second that was."""
    for line in sys.stdin:
        start = time.perf_counter()
        update(int(line))
        print("rate", int(line) / (time.perf_counter() - start), flush=True)
