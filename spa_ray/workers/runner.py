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
    """Builds its env at the first job, so a runner that gets none holds none."""

    def __init__(self, *, config: Any, **kwargs: Any) -> None:
        super().__init__(config=config, **kwargs)
        self._world: World | None = None

    def sample(self, *, job: Job) -> Trip | list[Episode]:
        """Carry out a job, with the weights that came with it."""
        if self._world is None:
            self._world = World(self.config.blueprint, job.policy.layout)
            self.env = self._world.env
        return job.run(self._world)

    def get_spaces(self) -> dict[str, Any]:
        spaces = (self.config.observation_space, self.config.action_space)
        return {INPUT_ENV_SPACES: spaces, DEFAULT_MODULE_ID: spaces}

    def get_state(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        return {}

    def set_state(self, state: dict[str, Any]) -> None:
        """Ignore RLlib's broadcasts, which can be lost: weights come with each job."""

    def assert_healthy(self) -> None:
        """A runner that answers is healthy."""

    def stop(self) -> None:
        if self._world is not None:
            self._world.close()
            self._world = self.env = None

    def __repr__(self) -> str:
        return f"worker {self.worker_index}"
