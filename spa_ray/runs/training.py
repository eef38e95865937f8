"""`spa-ray train` and `spa_ray.train`: start a run or resume it, and see it to its end."""

import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from spa_ray.collection.campaign import Campaign
from spa_ray.collection.checkpoints import Checkpoint
from spa_ray.data.transitions import Transitions
from spa_ray.errors import UserError
from spa_ray.runs.display import Display
from spa_ray.runs.folder import Run
from spa_ray.settings import Settings, flatten, make_settings, read_settings_file
from spa_ray.settings.changes import is_extended, refused_changes
from spa_ray.settings.sources import anchor
from spa_ray.task import Task, prepare


def train(
    config: str | os.PathLike[str] | None = None, *, dry_run: bool = False, quiet: bool = False, **settings: Any
) -> Run:
    """Train a policy into the folder `out`, or go on with the run that is there.

    `settings` override the YAML file `config`, and `dataset` may also be `Transitions`. With `dry_run`, check the
    inputs, print the bill and write nothing.
    """
    data = settings.pop("dataset") if isinstance(settings.get("dataset"), Transitions) else None
    given = (read_settings_file(config) if config else {}) | flatten(settings)
    given["dataset"] = None if data is not None else anchor(given.get("dataset"), Path())
    wanted = make_settings(given)
    run, display = Run(Path(wanted.out).expanduser()), Display(quiet)
    if data is None and wanted.dataset is None and run.has_checkpoint:  # The folder alone says which run is meant.
        wanted = make_settings(run.settings, {name: value for name, value in given.items() if name != "dataset"})
    task = prepare(wanted, data)
    campaign = Campaign(task)

    with ExitStack() as stack:
        if not dry_run:
            stack.enter_context(run.claim())
        checkpoint = run.load_checkpoint() if run.has_checkpoint else None
        if checkpoint:
            task = _continuing(task, checkpoint, run)
            campaign = Campaign(task, checkpoint.progress)
        if checkpoint and run.is_finished and not is_extended(checkpoint.settings, task.settings):
            display.say(f"{run.path} is finished. Raise finetune.env_steps or collect.budget to go on.")
        else:
            display.bill(campaign)
            if dry_run:
                return run
            _carry_out(run, task, checkpoint, display)
    display.summary(run)
    return run


def _continuing(task: Task, checkpoint: Checkpoint, run: Run) -> Task:
    """Keep the choices of the run's first start, and refuse what would make it another run."""
    stored = flatten(checkpoint.settings)
    chosen = {name: stored[name] for name, value in flatten(task.settings).items() if _is_left_to_us(name, value)}
    settings = make_settings(task.settings, chosen)
    faults = refused_changes(checkpoint.settings, settings, finetuning=checkpoint.progress.ledger.env_steps > 0)
    if checkpoint.data_fingerprint != task.fingerprint:
        faults.insert(0, f"the dataset, {task.data.origin.name}, holds other rows than it did")
    if faults:
        listed = "".join(f"\n  - {fault}" for fault in faults)
        raise UserError(f"{run.path} holds a different run:{listed}\nUndo that to resume it, or choose another `out`.")
    return replace(task, settings=settings)


def _is_left_to_us(name: str, value: Any) -> bool:
    return name.startswith("learner.") and value == "auto"


def _carry_out(run: Run, task: Task, checkpoint: Checkpoint | None, display: Display) -> None:
    # Ray and torch take seconds to load, and only now is it certain that they are needed.
    import ray

    from spa_ray.algorithms.rllib.algorithm import SPA
    from spa_ray.algorithms.rllib.cluster import start_ray

    with ExitStack() as stack:
        if start_ray(task.settings.resources.address):
            stack.callback(ray.shutdown)
        algorithm = SPA(task=task)
        stack.callback(algorithm.stop)
        if checkpoint:
            algorithm.resume(checkpoint)
        run.begin(task, algorithm.settings, algorithm.device, algorithm.iteration)
        show = stack.enter_context(display.progress(algorithm.campaign, algorithm.settings, algorithm.device))
        interrupted, saved = stack.enter_context(_deferred_interrupt()), time.monotonic()
        while not algorithm.campaign.is_done and not interrupted.is_set():
            metrics = algorithm.train()["spa"]
            run.log(metrics)
            show(metrics)
            if time.monotonic() - saved >= task.settings.checkpoint.every_seconds:
                run.save(algorithm.checkpoint(), algorithm.policy())
                saved = time.monotonic()
        run.save(algorithm.checkpoint(), algorithm.policy())
        if not algorithm.campaign.is_done:
            raise KeyboardInterrupt
        run.finish(algorithm.campaign.summary() | _constrained_shares(run.metrics, task.settings))


def _constrained_shares(metrics: list[dict[str, Any]], settings: Settings) -> dict[str, float]:
    """Average the shares over all updates of fine-tuning."""
    totals, weight, before = {"constrained_offline": 0.0, "constrained_online": 0.0}, 0, settings.pretrain.updates
    for entry in metrics:
        if entry["phase"] == "finetune" and entry["constrained_online"] is not None:
            updates, before = entry["updates"] - before, entry["updates"]
            totals = {name: total + updates * entry[name] for name, total in totals.items()}
            weight += updates
    return {name: total / weight for name, total in totals.items() if weight}


@contextmanager
def _deferred_interrupt() -> Iterator[threading.Event]:
    """Let a first Ctrl-C or SIGTERM wait for the end of the round, where a checkpoint is whole."""
    asked = threading.Event()

    def handle(*_: object) -> None:
        if asked.is_set():
            raise KeyboardInterrupt
        asked.set()

    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                stack.callback(signal.signal, number, signal.signal(number, handle))
        yield asked
