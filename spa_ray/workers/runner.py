"""The EnvRunner: one env, and whatever job it is sent."""

import time
from typing import Any

from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.env import INPUT_ENV_SPACES
from ray.rllib.env.env_runner import EnvRunner

from spa_ray.envs.seat import Seat, Trouble
from spa_ray.workers.episodes import Episode, Exam
from spa_ray.workers.rollouts import Route, Trip

Job = Route | Exam


class SPAEnvRunner(EnvRunner):
    """Holds one env, and no weights."""

    def __init__(self, *, config: Any, **kwargs: Any) -> None:
        super().__init__(config=config, **kwargs)
        self._seat: Seat | None = config.make_seat and config.make_seat()

    def make_env(self) -> None:
        if self._seat:
            self._seat.insist(lambda world: world, expendable=self.worker_index > 0)

    def sample(self, *, job: Job) -> tuple[Trip | list[Episode], Trouble, float]:
        """Carry out a job, with the weights that came with it. Also return the seconds that it took."""
        assert self._seat is not None
        with self._seat.watched(expendable=self.worker_index > 0):
            start = time.perf_counter()
            return job.run(self._seat), self._seat.trouble, time.perf_counter() - start

    def get_spaces(self) -> dict[str, Any]:
        spaces = (self.config.observation_space, self.config.action_space)
        return {INPUT_ENV_SPACES: spaces, DEFAULT_MODULE_ID: spaces}

    def assert_healthy(self) -> None:
        """A runner that answers is healthy."""

    def stop(self) -> None:
        if self._seat:
            self._seat.close()

    def __repr__(self) -> str:
        return f"worker {self.worker_index}"
