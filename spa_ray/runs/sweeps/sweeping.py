"""`spa-ray sweep` and `spa_ray.sweep`."""

import os
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

from spa_ray.collection.campaign import Campaign
from spa_ray.errors import UserError
from spa_ray.runs.arguments import gather
from spa_ray.runs.display import Display
from spa_ray.runs.interrupts import sigterm_as_ctrl_c
from spa_ray.runs.starting import complete
from spa_ray.runs.sweeps.grid import Grid, Trial, label, plan_trials
from spa_ray.runs.sweeps.record import Sweep
from spa_ray.settings import make_settings
from spa_ray.task import prepare


def sweep(
    config: str | os.PathLike[str] | None = None,
    *,
    grid: Grid | None = None,
    seeds: int = 1,
    asha: bool = False,
    parallel: int | None = None,
    dry_run: bool = False,
    quiet: bool = False,
    callbacks: Sequence[Any] = (),
    **settings: Any,
) -> Sweep:
    """Train each combination of the `grid`'s values with each seed, or go on with the sweep in `out`.

    `asha` stops poor trials early, and `parallel` caps how many run at once. The rest is as for `train`.
    """
    given, data, spec = gather(config, settings)
    given = {"out": "runs/sweep"} | given
    home = Sweep.at(make_settings(given).out)
    base = complete(home.kept_settings() | given, data is not None)
    shared, trials = plan_trials(base, grid or {}, seeds)
    if parallel is not None and parallel < 1:
        raise UserError(f"parallel is {parallel}. Ask for at least 1, or leave it out.")
    if (data is not None and "dataset" in trials[0].point) or (spec and "env" in trials[0].point):
        raise UserError("The grid varies a dataset or env that is also given as an object. Leave the object out.")
    task, display = prepare(trials[0].settings, data, spec, replays=False), Display(quiet)
    display.table({"Sweep": f"{len(trials)} trials and {len(shared)} shared pre-trainings. The first trial:"})
    display.bill(Campaign(task), str(home))
    if dry_run:
        return home

    with ExitStack() as stack:
        stack.enter_context(home.claim())
        home.check([*trials, *shared], task.fingerprint)
        left = [trial for trial in trials if not home.is_over(trial, asha)]
        needed = {trial.pretraining for trial in left}
        first = [each for each in shared if each.name in needed and not home.is_over(each, asha)]
        home.begin([*(each for each in shared if each in first or each.name in home.trials), *trials], first + left)
        if left:
            from spa_ray.algorithms.rllib.cluster import connected
            from spa_ray.runs.sweeps.tuning import Tuning

            stack.enter_context(connected(base.resources.address))
            stack.enter_context(sigterm_as_ctrl_c())
            tuning = Tuning(home, (data, spec), sum(a.nbytes for a in task.data.arrays().values()), parallel, display)
            tuning.run(first)
            tuning.run([trial for trial in left if not _fails_with_its_pretraining(trial, home)], asha, callbacks)
    if all(trial.name in home.failures for trial in trials):
        raise UserError(f"Every trial failed. The first, {trials[0].name}: {home.failures[trials[0].name]}")
    display.sweep({label(row["point"]) or "all": row for row in home.table}, home.failures, str(home))
    return home


def _fails_with_its_pretraining(trial: Trial, home: Sweep) -> bool:
    if error := home.failures.get(trial.pretraining or ""):
        home.update(trial.name, status="failed", error=error)
    return bool(error)
