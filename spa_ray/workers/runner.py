"""The EnvRunner: one env, and whatever job it is sent."""

from typing import Any

from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.env import INPUT_ENV_SPACES
from ray.rllib.env.env_runner import EnvRunner

from spa_ray.envs.world import World
from spa_ray.workers.episodes import Episode, Exam
from spa_ray.workers.rollouts import Route, Trip

Job = Route | Exam


class SPAEnvRunner(EnvRunner):
    """Holds one env, and no weights."""

    def __init__(self, *, config: Any, **kwargs: Any) -> None:
        super().__init__(config=config, **kwargs)
        self._world: World | None = None

    def make_env(self) -> None:
        if self._world is None and self.config.runner_env:
            self._world = World(*self.config.runner_env)
            self.env = self._world.env

    def sample(self, *, job: Job) -> Trip | list[Episode]:
        """Carry out a job, with the weights that came with it."""
        self.make_env()
        assert self._world is not None
        return job.run(self._world)

    def get_spaces(self) -> dict[str, Any]:
        spaces = (self.config.observation_space, self.config.action_space)
        return {INPUT_ENV_SPACES: spaces, DEFAULT_MODULE_ID: spaces}

    def assert_healthy(self) -> None:
        """A runner that answers is healthy."""

    def stop(self) -> None:
        if self._world is not None:
            self._world.close()
            self._world = None

    def __repr__(self) -> str:
        return f"worker {self.worker_index}"
