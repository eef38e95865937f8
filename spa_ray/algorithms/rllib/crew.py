"""The planner and the EnvRunners, in Ray actors or in this process."""

import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import ray
from ray.exceptions import RayActorError, RayTaskError
from ray.rllib.env.env_runner_group import EnvRunnerGroup

from spa_ray.algorithms.rllib.placement import Reservation
from spa_ray.collection.outcomes import Jobs, Outcome, Send
from spa_ray.envs.seat import Trouble
from spa_ray.errors import UserError
from spa_ray.planning import Plan, Problem
from spa_ray.planning.service import Planner, start_planner
from spa_ray.workers.runner import Job, SPAEnvRunner

MOST_DEATHS = 3
"""An actor that dies this often in a row ends the run."""
START_SECONDS = 30
"""What an actor is given to start again, once there is room for it."""


def answer(reply: ray.ObjectRef) -> Any:
    """Wait for an actor's answer. A user's mistake comes as it was raised."""
    try:
        return ray.get(reply)
    except RayTaskError as error:
        if isinstance(error.cause, UserError):
            raise error.cause from None
        raise


class Runners(EnvRunnerGroup):
    """RLlib's group, with the handles of its actors at hand."""

    def __init__(self, reservation: Reservation, **kwargs: Any) -> None:
        self.actors: list[Any] = []
        self._reservation = reservation
        super().__init__(**kwargs)

    def _make_worker(self, *, worker_index: int, **kwargs: Any) -> Any:
        self._remote_args |= self._reservation.options(f"worker-{worker_index}") | {"max_restarts": -1}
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

    def begin(self, work: Callable[[], list[Outcome]]) -> Callable[[], list[Outcome]]:
        return work

    def send(self, worker: int, job: Job, retry: bool) -> Outcome:
        return Outcome(worker, job, *self._runner.sample(job=job))

    def run(self, jobs: Jobs, send: Send) -> list[Outcome]:
        return [send(worker, job) for worker, job in jobs]

    def close(self) -> None:
        """RLlib stops the runner."""


class RemoteCrew:
    """Calls the runners directly, because RLlib's group only logs their errors and drops a dead one's data."""

    def __init__(self, runners: list[Any], reservation: Reservation, plans: bool) -> None:
        self._runners, self.size, self._place = runners, len(runners), reservation.place
        self._starting = [runner.make_env.remote() for runner in runners]
        self._planner = start_planner(reservation.options("planner")) if plans else None
        self._ready = [self._ping(runner) for runner in range(self.size)]
        self._died_at = [time.monotonic()] * self.size
        self._deaths = [0] * self.size
        self._thread, self._lines = ThreadPoolExecutor(1), ThreadPoolExecutor(self.size)
        self._work: Future[list[Outcome]] | None = None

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

    def begin(self, work: Callable[[], list[Outcome]]) -> Callable[[], list[Outcome]]:
        """Set the work going, and return a function that waits for it."""
        self._work = self._thread.submit(work)
        return self._work.result

    def solve(self, problem: Problem, strategy: str, work: float, seed: int) -> Plan:
        assert self._planner is not None
        return answer(self._planner.solve.remote(problem, strategy, work, seed))

    def send(self, worker: int, job: Job, retry: bool) -> Outcome:
        own, lost = worker % self.size, 0
        while True:
            runner = self._choose(own, may_stand_in=retry)
            try:
                reply = answer(self._runners[runner].sample.options(name=type(job).__name__.lower()).remote(job=job))
            except RayActorError:
                lost += 1
                self._deaths[own] += 1
                self._ready[runner], self._died_at[runner] = self._ping(runner), time.monotonic()
                if self._deaths[own] >= MOST_DEATHS:
                    cause = f"Worker {own + 1} died {MOST_DEATHS} times in a row, by a crash or a hang."
                    return Outcome(worker, job, None, Trouble([cause], is_fatal=True), lost_attempts=lost)
                if not retry:
                    return Outcome(worker, job, None, Trouble(), lost_attempts=lost)
            else:
                self._deaths[own] = 0
                return Outcome(worker, job, *reply)._replace(lost_attempts=lost)

    def run(self, jobs: Jobs, send: Send) -> list[Outcome]:
        def serve(runner: int) -> dict[int, Outcome]:
            return {i: send(worker, job) for i, (worker, job) in enumerate(jobs) if worker % self.size == runner}

        outcomes = {i: outcome for line in self._lines.map(serve, range(self.size)) for i, outcome in line.items()}
        return [outcomes[i] for i in range(len(jobs))]

    def close(self) -> None:
        abandoned = self._runners if self._work and not self._work.done() else []
        for threads in (self._thread, self._lines):
            threads.shutdown(wait=False, cancel_futures=True)
        for actor in filter(None, (self._planner, *abandoned)):
            ray.kill(actor)

    def _ping(self, runner: int) -> ray.ObjectRef:
        return (
            self._runners[runner].ping.options(max_task_retries=-1).remote()
        )  # It waits for Ray to restart the actor.

    def _choose(self, own: int, may_stand_in: bool) -> int:
        """Return a live runner. Another stands in while one's node is gone, since a job gives the same anywhere."""
        patience = max(self._died_at[own] + START_SECONDS - time.monotonic(), 0)
        for runners, seconds in (
            ([own], patience),
            (range(self.size) if may_stand_in else [own], self._place.wait_seconds + START_SECONDS),
        ):
            pings = {self._ready[runner]: runner for runner in runners}
            if ready := ray.wait(list(pings), timeout=seconds)[0]:
                ray.get(ready)  # It raises if the crew is closed.
                return pings[ready[0]]
        raise self._place.unmet(f"Worker {own + 1}", [self._place.worker])
