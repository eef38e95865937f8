"""`spa-ray report`: one page for a run, several runs or a sweep."""

import os
import warnings
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import numpy as np

from spa_ray.envs.scores import References
from spa_ray.envs.simulators import InMaze
from spa_ray.errors import UserError, note
from spa_ray.files import make_folder, write_atomically
from spa_ray.reports.page import MARK, Picture, render
from spa_ray.reports.records import Record, group
from spa_ray.runs.evaluation import fit_seat, open_seat
from spa_ray.runs.folder import SWEEP_RECORD, Run
from spa_ray.runs.home import Home
from spa_ray.runs.sweeps.record import Sweep
from spa_ray.settings import flatten, make_settings
from spa_ray.storage import fetch, is_address
from spa_ray.task.findings import Findings

File = str | os.PathLike[str]


def report(*runs: Home | File, out: File | None = None) -> Path:
    """Write the page, and return its path: `out`, or else report.html, inside a lone local folder or in this one."""
    names = list(dict.fromkeys(map(str, runs)))
    if not names:
        raise UserError("Name at least one run or sweep to report on.")
    is_lone = len(names) == 1 and not is_address(names[0])
    path = Path(out or Path(names[0] if is_lone else "", "report.html")).expanduser()
    if path.exists() and not (path.is_file() and MARK in path.read_bytes()):
        raise UserError(f"{path} exists, and is not a report. Choose another `out`.")
    found = {run.path.resolve(): (name, run) for given in names for name, run in _find(given)}
    groups = group([_record(name, run) for name, run in found.values()])
    best = max(groups, key=lambda each: each.values("last_return") and [each.mean("last_return")])
    pictures = list(_pictures(best.runs[0], dict(found.values())[best.runs[0].name]))
    title = names[0] if len(names) == 1 else f"{len(found)} runs"
    write_atomically(make_folder(path.parent) / path.name, render(title, groups, pictures))
    return path


def _find(name: str) -> Iterator[tuple[str, Run]]:
    if not ((folder := fetch(name)) / SWEEP_RECORD).is_file():
        if not Run(folder).has_checkpoint:
            raise UserError(f"{name} holds no run with a checkpoint, and no sweep. Give the `out` folder of one.")
        yield name, Run(folder)
        return
    trials = [trial for trial in Sweep(folder).trials if not trial.startswith("pretraining/")]
    begun = [trial for trial in trials if Run(folder / trial).has_checkpoint]
    if not begun:
        raise UserError(f"No trial of {name} has a checkpoint yet. Report on it later.")
    if len(begun) < len(trials):
        note(f"{len(trials) - len(begun)} of the {len(trials)} trials of {name} have no checkpoint, and are left out.")
    yield from ((f"{Path(name).name}/{trial}", Run(folder / trial)) for trial in begun)


def _record(name: str, run: Run) -> Record:
    progress, record, settings = run.load_checkpoint().progress, run.record, run.settings
    so_far = progress.scoreboard.summary(References(**record["references"]) if record["references"] else None)
    so_far |= {"env_steps": progress.ledger.env_steps, "cost_spent": progress.ledger.cost_spent}
    return Record(
        name=name,
        env=settings.env or (record["dataset_env"] or {}).get("id") or "No named env",
        dataset=f"{Path(record['dataset']['name']).name} ({record['dataset']['fingerprint'][:6]})",
        settings=flatten(settings.model_dump(mode="json")),
        figures=run.summary if run.is_finished else so_far,
        is_finished=run.is_finished,
        evaluations=progress.scoreboard.history,
        metrics=run.metrics,
    )


def _pictures(record: Record, run: Run) -> Iterator[Picture]:
    """These need the run's dataset. The env is built only if it is one of the known mazes."""
    name, checkpoint, settings, policy = record.name, run.load_checkpoint(), run.settings, run.policy
    if not checkpoint.progress.trained_steps:
        return
    try:
        with warnings.catch_warnings(action="ignore"):  # They were given when the run began.
            log = Findings.load(make_settings(settings, {"collect.strategy": "reset"})).data
        if (len(log), log.observations.shape[1]) != (run.record["dataset"]["rows"], policy.layout.size):
            raise UserError(f"{log.origin.name} holds other rows than it did.")
    except UserError as error:
        yield Picture(f"No maps of {name}", f"They need its dataset. {error}", None)
        return

    if settings.finetune.method == "spa":
        from spa_ray.reports.proficiency import draw_proficiency

        collected = np.vstack([harvest.rows.observations for harvest in checkpoint.harvests])
        caption = "A t-SNE map of states, by the latest critic's value of the actor's action, and by SPA's mask."
        yield Picture(
            f"Proficiency in {name}", caption, draw_proficiency(checkpoint, policy.scaling, log.observations, collected)
        )
    if record.env.startswith(("PointMaze_", "AntMaze_")):
        from spa_ray.reports.maze import draw_maze_rounds

        with closing(open_seat(run)) as seat:
            fit_seat(seat, policy)
            if isinstance(seat.world.simulator, InMaze):
                caption = (
                    "Above, the uncertainty of starts before each round; dark is high. Below, the log in grey, "
                    "the rows collected before in amber, and each worker's starts in order."
                )
                yield Picture(
                    f"Rounds of {name}", caption, draw_maze_rounds(seat.world, log, checkpoint.harvests, settings)
                )
