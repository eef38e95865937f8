import numpy as np

from spa_ray.data.transitions import Transitions


def random_rows(rng, rows, observation_size=3, action_size=2, end_rate=0.1):
    def normal(*shape):
        return rng.standard_normal(shape, dtype=np.float32)

    terminals = rng.random(rows) < end_rate
    timeouts = ~terminals & (rng.random(rows) < end_rate)
    timeouts[-1] = not terminals[-1]
    observations, following = normal(2, rows, observation_size)
    return Transitions(
        observations, normal(rows, action_size).clip(-1, 1), normal(rows), following, terminals, timeouts
    )
