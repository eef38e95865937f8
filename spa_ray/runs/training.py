"""`spa-ray train` and `spa_ray.train`: start a run or resume it, and see it to its end."""

import os
from collections.abc import Sequence
from contextlib import ExitStack, closing
from typing import Any

from spa_ray.runs.arguments import gather
from spa_ray.runs.display import Display
from spa_ray.runs.folder import Run
from spa_ray.runs.interrupts import sigterm_as_ctrl_c, winding_down
from spa_ray.runs.loggers import logging_to
from spa_ray.runs.starting import Start, find_start


def train(
    config: str | os.PathLike[str] | None = None,
    *,
    dry_run: bool = False,
    quiet: bool = False,
    callbacks: Sequence[Any] = (),
    **settings: Any,
) -> Run:
    """Train a policy into the folder `out`, or go on with the run that is there.

    `settings` override the YAML file `config`. `dataset` may be anything that `load_dataset` takes or returns, and
    `env` a function that builds the env. `callbacks` are Tune's loggers. With `dry_run`, check the inputs, print the
    bill and write nothing.
    """
    display = Display(quiet)
    with ExitStack() as claims, sigterm_as_ctrl_c():
        start = find_start(claims, *gather(config, settings), dry_run=dry_run)
        if start.is_finished:
            display.say(f"{start.run} is finished. Raise finetune.env_steps or collect.budget to go on.")
        else:
            display.bill(start.campaign, str(start.run), resumes=start.run.has_checkpoint)
            if dry_run:
                return start.run
            _carry_out(start, callbacks, display)
    display.summary(start.run)
    return start.run


def _carry_out(start: Start, callbacks: Sequence[Any], display: Display) -> None:
    # Ray and torch take seconds to load, and only now is it certain that they are needed.
    from spa_ray.algorithms.rllib.cluster import connected
    from spa_ray.runs.driver import Driver

    def wind_down() -> None:
        driver.save()
        display.say(f"Stopping once the jobs in flight are back. Repeat the command to resume {start.run}.")
        driver.wait_for_jobs()

    with connected(start.task.settings.resources.address), sigterm_as_ctrl_c(), closing(Driver(start)) as driver:
        driver.begin()
        algorithm = driver.algorithm
        with (
            display.progress(algorithm.campaign, algorithm.settings, algorithm.device) as show,
            logging_to(callbacks, start.run, algorithm.settings) as log,
            winding_down(wind_down),
        ):
            while not algorithm.campaign.is_done:
                result = driver.step()
                show(result["spa"])
                log(result)
        driver.finish()
