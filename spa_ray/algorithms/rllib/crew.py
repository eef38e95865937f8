"""The planner and the EnvRunners, in Ray actors or in this process."""

import uuid
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import ray
from ray.exceptions import RayActorError, RayTaskError
from ray.rllib.env.env_runner_group import EnvRunnerGroup

from spa_ray.collection.fieldwork import Fieldwork, Outcome
from spa_ray.collection.stopwatch import Stopwatch
from spa_ray.envs.seat import Trouble
from spa_ray.errors import UserError
from spa_ray.planning import Plan, Problem
from spa_ray.planning.service import Planner, start_planner
from spa_ray.workers.runner import Job, SPAEnvRunner

MOST_DEATHS = 3
"""A worker that dies this often in a row ends the run."""


class Runners(EnvRunnerGroup):
    """RLlib's group, with the handles of its actors at hand."""

    def __init__(self, **kwargs: Any) -> None:
        self.actors: list[Any] = []
        super().__init__(**kwargs)

    def _make_worker(self, *, worker_index: int, **kwargs: Any) -> Any:
        # RLlib would pass a reference to the config, and Ray prints an error for each restartable actor that gets one.
        runner = super()._make_worker(worker_index=worker_index, **kwargs | {"config": self._remote_config})
        if worker_index:
            self.actors.append(runner)
        return runner


class LocalCrew(Planner):
    """With no remote workers, fieldwork waits its turn after the updates."""

    size = 1

    def __init__(self, runner: SPAEnvRunner) -> None:
        self._runner = runner

    def check_started(self) -> None:
        """The env was built in this process when the inputs were checked."""

    def begin(self, work: Fieldwork, watch: Stopwatch) -> Callable[[], list[Outcome]]:
        return lambda: work.carry_out(self, watch)

    def run(self, jobs: list[tuple[int, Job]], retry: bool) -> list[Outcome]:
        return [Outcome(worker, job, *self._runner.sample(job=job)) for worker, job in jobs]

    def close(self) -> None:
        """RLlib stops the runner."""


class RemoteCrew:
    """Calls the runners directly, because RLlib's group only logs their errors and drops a dead one's data."""

    def __init__(self, runners: list[Any], plans: bool) -> None:
        self._runners, self.size = runners, len(runners)
        self._starting = [runner.make_env.remote() for runner in runners]
        self._planner = start_planner(f"spa-planner-{uuid.uuid4().hex[:8]}") if plans else None
        self._deaths = [0] * self.size
        self._thread = ThreadPoolExecutor(1)

    def check_started(self) -> None:
        """Wait for the workers, which start while the learner compiles, so that a failure shows early."""
        try:
            ray.get(self._starting)
        except (RayActorError, RayTaskError) as error:
            reason = getattr(error, "cause", None) or error
            raise UserError(
                f"A worker cannot build the env: {reason} Its module must be importable on every node."
            ) from error
        self._starting = []

    def begin(self, work: Fieldwork, watch: Stopwatch) -> Callable[[], list[Outcome]]:
        """Set the work going, and return a function that waits for it."""
        return self._thread.submit(work.carry_out, self, watch).result

    def solve(self, problem: Problem, strategy: str, work: float, seed: int) -> Plan:
        assert self._planner is not None
        return ray.get(self._planner.solve.remote(problem, strategy, work, seed))

    def run(self, jobs: list[tuple[int, Job]], retry: bool) -> list[Outcome]:
        sent = [self._send(worker, job) for worker, job in jobs]
        return [self._receive(worker, job, reply, retry) for (worker, job), reply in zip(jobs, sent, strict=True)]

    def close(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)
        if self._planner is not None:
            ray.kill(self._planner)

    def _send(self, worker: int, job: Job) -> "ray.ObjectRef":
        return self._runners[worker].sample.options(name=type(job).__name__.lower()).remote(job=job)

    def _receive(self, worker: int, job: Job, reply: "ray.ObjectRef", retry: bool) -> Outcome:
        lost = 0
        while True:
            try:
                result, trouble = ray.get(reply)
            except RayTaskError as error:
                if isinstance(error.cause, UserError):
                    raise error.cause from None
                raise
            except RayActorError:
                lost += 1
                self._deaths[worker] += 1
                if self._deaths[worker] >= MOST_DEATHS:
                    cause = f"Worker {worker + 1} died {MOST_DEATHS} times in a row, by a crash or a hang."
                    return Outcome(worker, job, None, Trouble([cause], is_fatal=True), lost)
                ray.get(self._runners[worker].ping.options(max_task_retries=-1).remote())  # Until Ray has restarted it.
                if not retry:
                    return Outcome(worker, job, None, Trouble(), lost)
                reply = self._send(worker, job)
            else:
                self._deaths[worker] = 0
                return Outcome(worker, job, result, trouble, lost)
