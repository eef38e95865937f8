"""What a run starts from: nothing, its own checkpoint, or another run."""

from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from gymnasium.envs.registration import EnvSpec

from spa_ray.collection.campaign import Campaign, Progress
from spa_ray.collection.checkpoints import Checkpoint
from spa_ray.collection.ledger import Ledger
from spa_ray.errors import UserError
from spa_ray.files import group, prefixed
from spa_ray.runs.folder import SWEEP_RECORD, Run
from spa_ray.settings import Settings, flatten, make_settings
from spa_ray.settings.changes import is_extended, refused_changes
from spa_ray.settings.sources import Values
from spa_ray.storage import exists
from spa_ray.task import Task, prepare

_IN_THE_NETWORKS = ("pretrain.", "network.", "learner.gamma", "learner.reward_scale")
"""The settings that trained networks stand for, so that a run which starts from them takes these too."""
KEPT_UNLESS_GIVEN = ("collect.noise", "collect.uncertainty", "finetune.eta", "finetune.averaging")
"""The settings whose default a stored run may not share."""


@dataclass(frozen=True)
class Start:
    run: Run
    task: Task
    checkpoint: Checkpoint | None
    is_finished: bool = False

    @property
    def campaign(self) -> Campaign:
        return Campaign(self.task, self.checkpoint.progress if self.checkpoint else None)


def find_start(
    claims: ExitStack,
    given: Values,
    data: Any = None,
    spec: EnvSpec | None = None,
    *,
    dry_run: bool = False,
    pretraining: str | None = None,
) -> Start:
    """Check the inputs, and claim the run's folder. `pretraining` names a run that made this one's own for it."""
    run = Run.at(make_settings(given).out)
    if exists(f"{run}/{SWEEP_RECORD}"):
        raise UserError(f"{run} holds a sweep. Resume it with `spa-ray sweep`, or choose another `out`.")
    if run.mirror:
        claims.enter_context(run.claim())
    task = prepare(wanted := complete(given, data is not None, run), data, spec, replays=not run.has_checkpoint)
    start = Start(run, task, None)
    start.campaign  # noqa: B018 - it refuses limits that cannot be met
    if (origin := wanted.start.run or pretraining) and not run.has_checkpoint:
        start = Start(run, task, _inherit(Run.open(origin), task))
    if not (dry_run or run.mirror):
        claims.enter_context(run.claim())
    if not run.has_checkpoint:
        return start
    checkpoint = run.load_checkpoint()
    task = _continuing(task, checkpoint, run)
    return Start(run, task, checkpoint, run.is_finished and not is_extended(checkpoint.settings, task.settings))


def complete(given: Values, has_data: bool, run: Run | None = None) -> Settings:
    """Fill in what goes without saying, from the run itself or from the one that it starts from."""
    wanted, stored, kept = make_settings(given), {}, {}
    if run and run.has_checkpoint:
        stored = flatten(run.settings)
        kept = {name: stored[name] for name in KEPT_UNLESS_GIVEN}
    elif wanted.start.run:
        stored = flatten(Run.open(wanted.start.run).settings)
        stored = {name: v for name, v in stored.items() if not name.startswith(("start.", "out"))}
        stored |= {f"learner.{name}": "auto" for name in ("precision", "threads")}
        if wanted.collect.budget is not None and stored["collect.budget"] is None:
            del stored["collect.strategy"]
    if not has_data and wanted.dataset is None:  # Then the folder alone says which run is meant.
        return make_settings(stored, {name: value for name, value in given.items() if name != "dataset"})
    if wanted.start.run:
        kept |= {name: v for name, v in stored.items() if name.startswith(_IN_THE_NETWORKS)}
    return make_settings(kept, given)


def _inherit(origin: Run, task: Task) -> Checkpoint:
    """Begin with another run's networks and, at its end, its rows. The ledger starts afresh."""
    at_end = task.settings.start.at == "end"
    source = origin.load_checkpoint() if at_end else origin.load_pretraining()
    theirs, ours, policy = flatten(source.settings), flatten(task.settings), origin.policy
    binding = [name for name in ours if name.startswith(_IN_THE_NETWORKS) or (at_end and name in ("env", "env_kwargs"))]
    faults = [f"{name} is {theirs[name]} there and {ours[name]} here" for name in binding if theirs[name] != ours[name]]
    if source.data_fingerprint != task.fingerprint:
        faults.insert(0, f"it was trained on other rows than {task.data.origin.name} holds")
    elif policy.layout != task.layout or not np.array_equal(policy.scaling.action_bounds, task.scaling.action_bounds):
        faults.append("its env has other observations or action bounds")
    if faults:
        raise UserError(f"Cannot start from {origin}:{listed(faults)}\nUndo that, or train without `--from`.")
    rounds, ledger = source.progress.rounds if at_end else 0, Ledger(replay_steps=task.replay_steps)
    progress = Progress(rounds, source.progress.updates, divergences=source.progress.divergences, ledger=ledger)
    learner = source.learner
    if source.progress.trained_steps and source.settings.finetune.averaging:  # Go on from the actor that was evaluated.
        learner = learner | prefixed("actor.params", group("average_actor", learner))
    return replace(source, iteration=0, progress=progress, learner=learner, estimator={})


def _continuing(task: Task, checkpoint: Checkpoint, run: Run) -> Task:
    """Keep the choices of the run's first start, and refuse what would make it another run."""
    stored = flatten(checkpoint.settings)
    chosen = {name: stored[name] for name, value in flatten(task.settings).items() if _is_left_to_us(name, value)}
    settings = make_settings(task.settings, chosen)
    finetuning = bool(checkpoint.harvests or settings.start.run)
    faults = refused_changes(checkpoint.settings, settings, finetuning)
    if checkpoint.data_fingerprint != task.fingerprint:
        faults.insert(0, f"the dataset, {task.data.origin.name}, holds other rows than it did")
    if task.loss and not faults and not task.loss.behaves_like(checkpoint.loss_behaviour):
        faults.append(f"{settings.finetune.actor_loss} computes another loss than it did")
    if (
        task.site
        and not faults
        and checkpoint.settings.finetune.env_steps
        and task.site.ground.fingerprint != checkpoint.ground_fingerprint
    ):
        faults.append("collect.cost gives other costs than it did, or collect.starts other candidates")
    if faults:
        raise UserError(
            f"{run} holds a different run:{listed(faults)}\nUndo that to resume it, or choose another `out`."
        )
    return replace(task, settings=settings)


def _is_left_to_us(name: str, value: Any) -> bool:
    return name.startswith("learner.") and value == "auto"


def listed(faults: list[str]) -> str:
    return "".join(f"\n  - {fault}" for fault in faults)
