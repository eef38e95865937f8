"""An Algorithm at work on a run folder."""

import math
import threading
import time
from contextlib import suppress
from typing import Any

from spa_ray.algorithms.rllib.algorithm import SPA
from spa_ray.algorithms.rllib.placement import Placement
from spa_ray.collection.checkpoints import Checkpoint
from spa_ray.errors import EnvError, UserError
from spa_ray.policy import Policy
from spa_ray.runs.starting import Start


class Driver:
    """Holds the state after the last whole iteration, so that a checkpoint can be written at any moment."""

    def __init__(self, start: Start, place: Placement | None = None) -> None:
        self.run, self.algorithm = start.run, SPA(task=start.task, place=place)
        self._start, self._journal = start, start.run.journal()
        self._unsaved: tuple[Checkpoint, Policy] | None = None
        self._saving, self._saved_at, self._saved_rounds = threading.Lock(), time.monotonic(), 0

    def begin(self) -> None:
        algorithm = self.algorithm
        if self._start.checkpoint:
            algorithm.resume(self._start.checkpoint)
        if not self.run.has_checkpoint:
            self._journal.forget(before=math.inf)
        self.run.begin(algorithm.task, algorithm.settings, algorithm.device, algorithm.iteration)
        if not self.run.has_checkpoint and not algorithm.campaign.pretraining_left:
            self._hold()
            self.save()

    def step(self) -> dict[str, Any]:
        """Make one iteration, and return its result."""
        algorithm, was_pretraining = self.algorithm, self.algorithm.campaign.pretraining_left
        # A checkpoint ties the journal to its settings, and one is written before any row is collected.
        algorithm.journal = self._journal if self.run.has_checkpoint else None
        try:
            result = algorithm.train()
        except EnvError as error:
            self._hold()
            self.save()
            advice = f"{self.run} holds a checkpoint: once the env works, repeat the command to resume."
            raise EnvError(f"{error}\n{advice}") from error
        self.run.log(result["spa"])
        checkpoint = self._hold()
        if ends_pretraining := was_pretraining and not algorithm.campaign.pretraining_left:
            self.run.save_pretraining(checkpoint)
        is_due = time.monotonic() - self._saved_at >= algorithm.settings.checkpoint.every_seconds
        if ends_pretraining or is_due:
            self.save()
        return result

    def save(self) -> None:
        """Write the last whole iteration. Any thread may call this."""
        with self._saving:
            if held := self._unsaved:
                self.run.save(*held)
                self._journal.forget(before=self._saved_rounds)  # The previous checkpoint still needs the rest.
                self._saved_at, self._saved_rounds = time.monotonic(), held[0].progress.rounds
                self._unsaved = None if self._unsaved is held else self._unsaved

    def wait_for_jobs(self) -> None:
        """Let the jobs in flight come back and be recorded, and send no more."""
        self._journal.close()

    def finish(self) -> None:
        campaign = self.algorithm.campaign
        tuning = campaign.progress.trained_steps * campaign.settings.finetune.updates_per_step
        self._hold()
        self.save()
        self.run.finish(campaign.summary() | _constrained_shares(self.run.metrics, campaign.progress.updates - tuning))

    def close(self) -> None:
        try:
            with suppress(UserError):  # If the disk is why the run stops, that error is on its way already.
                self.save()
        finally:
            self.algorithm.stop()

    def _hold(self) -> Checkpoint:
        self._unsaved = held = self.algorithm.checkpoint(), self.algorithm.policy()
        return held[0]


def _constrained_shares(metrics: list[dict[str, Any]], before: int) -> dict[str, float]:
    """Average the shares over all updates of fine-tuning, which began after `before` updates."""
    totals, weight = {"constrained_offline": 0.0, "constrained_online": 0.0}, 0
    for entry in metrics:
        if entry["phase"] == "finetune" and entry["constrained_online"] is not None:
            updates, before = entry["updates"] - before, entry["updates"]
            totals = {name: total + updates * entry[name] for name, total in totals.items()}
            weight += updates
    return {name: total / weight for name, total in totals.items() if weight}
