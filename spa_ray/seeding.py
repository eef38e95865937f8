"""Every random draw derives from the run's seed and its place in the run, so no generator has to be stored."""

import zlib

import numpy as np


def derive_seed(seed: int, purpose: str, *place: int) -> int:
    """Return a 31-bit seed, which any library takes, for one purpose at one place (a round, a route)."""
    sequence = np.random.SeedSequence(seed, spawn_key=(zlib.crc32(purpose.encode()), *place))
    return int(sequence.generate_state(1)[0] >> 1)
