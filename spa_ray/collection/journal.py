"""The jobs since the last checkpoints, on disk, so that a crash does not make the user pay for one twice.

A run that resumes makes its updates again, and takes each job's result from here.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from spa_ray.collection.harvest import file_name, load_rows, save_rows
from spa_ray.collection.outcomes import Outcome, Send
from spa_ray.envs.seat import Trouble
from spa_ray.errors import DamageError, note
from spa_ray.files import make_folder, pack, unpack, write_atomically
from spa_ray.policy import Policy
from spa_ray.workers.episodes import Episode, Exam
from spa_ray.workers.rollouts import Route, Trip

JOBS = "jobs"


class Journal:
    """Lives in a checkpoint's folder. `mirror` is told of each file that it writes."""

    def __init__(self, folder: Path, mirror: Callable[[Path], None]) -> None:
        self.folder, self.mirror = folder, mirror
        self._changed, self._in_flight, self._is_closed = threading.Condition(), 0, False

    def read(self, name: str) -> dict[str, Any]:
        path = self.folder / JOBS / f"{name}.safetensors"
        try:
            return unpack(path)[1] if path.exists() else {}
        except DamageError:
            note(f"{path} is damaged, so its job counts as lost.")
            return {"attempts": 1}

    def write(self, name: str, facts: dict[str, Any]) -> None:
        write_atomically(path := make_folder(self.folder / JOBS) / f"{name}.safetensors", pack({}, facts))
        self.mirror(path)

    def forget(self, before: float) -> None:
        """Remove the rounds that no checkpoint needs."""
        for path in (self.folder / JOBS).glob("round-*"):
            if int(path.stem.split("-")[1]) < before:
                path.unlink()

    @contextmanager
    def flight(self) -> Iterator[None]:
        with self._changed:
            if self._is_closed:
                self.close()
                raise KeyboardInterrupt
            self._in_flight += 1
        try:
            yield
        finally:
            with self._changed:
                self._in_flight -= 1
                self._changed.notify_all()

    def close(self) -> None:
        """Let no more jobs go out, and wait for those in flight."""
        with self._changed:
            self._is_closed = True
            self._changed.wait_for(lambda: not self._in_flight)


@dataclass(frozen=True)
class Page:
    """One round of a journal."""

    journal: Journal
    round: int
    updates: int

    @property
    def workers(self) -> int | None:
        """How many workers the round was planned for, if it was begun before."""
        return self.journal.read(self._name).get("workers")

    def open(
        self, workers: int, routes: list[Route], exams: list[Exam], policy: Policy
    ) -> tuple[list[Route], list[Outcome]]:
        """Record the round's terms, or hold it to those that it was begun with.

        They differ when limits have grown, or on another processor. Also return, as lost, the evaluations that were
        begun and are no longer wanted.
        """
        earlier = self.journal.read(self._name)
        terms = earlier.get("routes") or [(route.allowance, route.max_steps) for route in routes]
        wanted = {self._job_name(worker, exam): (worker, exam.seeds) for worker, exam in enumerate(exams)}
        begun = earlier.get("exams", {})
        self.journal.write(self._name, {"workers": workers, "routes": terms, "exams": begun | wanted})
        abandoned = [
            Outcome(worker, Exam(policy, seeds), None, Trouble(), lost_attempts=attempts)
            for name, (worker, seeds) in begun.items()
            if name not in wanted and (attempts := self.journal.read(name).get("attempts"))
        ]
        held = [replace(route, allowance=a, max_steps=n) for route, (a, n) in zip(routes, terms, strict=False)]
        return held, abandoned

    def send_once(self, send: Send, retry: bool, worker: int, job: Route | Exam) -> Outcome:
        """Return a job's outcome from the journal, or send it and record what comes back."""
        journal, name = self.journal, self._job_name(worker, job)
        entry = journal.read(name)
        attempts = entry.get("attempts", 0)
        if "result" in entry:
            try:
                result, trouble = self._result(job, entry["result"]), Trouble(entry["errors"], entry["wasted_steps"])
                return Outcome(worker, job, result, trouble, lost_attempts=attempts - (result is not None))
            except DamageError:
                note(f"The rows of {name} in {journal.folder} are damaged, so that job counts as lost.")
        if attempts and not retry:
            return Outcome(worker, job, None, Trouble(), lost_attempts=attempts)

        with journal.flight():
            journal.write(name, {"attempts": attempts + 1})
            outcome = send(worker, job)
            lost, trouble = attempts + outcome.lost_attempts, outcome.trouble
            entry = {"attempts": lost + (outcome.result is not None), "result": self._record(worker, outcome.result)}
            journal.write(name, entry | {"errors": trouble.errors, "wasted_steps": trouble.wasted_steps})
        return outcome._replace(lost_attempts=lost)

    @property
    def _name(self) -> str:
        return f"round-{self.round:06d}"

    def _job_name(self, worker: int, job: Route | Exam) -> str:
        if isinstance(job, Route):
            return f"{self._name}-route-{worker}"
        return f"{self._name}-exam-{worker}-{self.updates}-{job.seeds[0]}"

    def _record(self, worker: int, result: Trip | list[Episode] | None) -> Any:
        if not isinstance(result, Trip):
            return result
        name = None
        if result.rows is not None:
            name = file_name(self.round, worker, result.rows)
            self.journal.mirror(save_rows(self.journal.folder, name, result.rows))
        return {"rows": name, "cost": result.cost, "position": result.position.tolist()}

    def _result(self, job: Route | Exam, record: Any) -> Trip | list[Episode] | None:
        if record is None:
            return None
        if isinstance(job, Exam):
            return [Episode(*episode) for episode in record]
        rows = load_rows(self.journal.folder, record["rows"]) if record["rows"] else None
        return Trip(rows, record["cost"], np.array(record["position"]))
