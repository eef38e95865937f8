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
from spa_ray.errors import EnvError, UserError
from spa_ray.runs.arguments import gather
from spa_ray.runs.display import Display
from spa_ray.runs.folder import Run
from spa_ray.settings import Settings, flatten, make_settings
from spa_ray.settings.changes import is_extended, refused_changes
from spa_ray.task import Task, prepare


def train(
    config: str | os.PathLike[str] | None = None, *, dry_run: bool = False, quiet: bool = False, **settings: Any
) -> Run:
    """Train a policy into the folder `out`, or go on with the run that is there.

    `settings` override the YAML file `config`. `dataset` may be anything that `load_dataset` takes or returns, and
    `env` a function that builds the env. With `dry_run`, check the inputs, print the bill and write nothing.
    """
    given, data, spec = gather(config, settings)
    wanted = make_settings(given)
    run, display = Run(Path(wanted.out).expanduser()), Display(quiet)
    if data is None and wanted.dataset is None and run.has_checkpoint:  # The folder alone says which run is meant.
        wanted = make_settings(run.settings, {name: value for name, value in given.items() if name != "dataset"})
    task = prepare(wanted, data, spec, replays=not run.has_checkpoint)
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
    if task.loss and not faults and not task.loss.behaves_like(checkpoint.loss_behaviour):
        faults.append(f"{settings.finetune.actor_loss} computes another loss than it did")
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
        try:
            while not algorithm.campaign.is_done and not interrupted.is_set():
                metrics = algorithm.train()["spa"]
                run.log(metrics)
                show(metrics)
                if time.monotonic() - saved >= task.settings.checkpoint.every_seconds:
                    run.save(algorithm.checkpoint(), algorithm.policy())
                    saved = time.monotonic()
        except EnvError as error:
            run.save(algorithm.checkpoint(), algorithm.policy())
            advice = f"{run.path} holds a checkpoint: once the env works, repeat the command to resume."
            raise EnvError(f"{error}\n{advice}") from error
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
