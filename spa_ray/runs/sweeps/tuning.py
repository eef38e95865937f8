"""Carrying trials out on Tune. Each keeps its state in its own run folder, and Tune stores nothing that is needed."""

import math
import os
import tempfile
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

import ray
from ray import tune
from ray.tune.schedulers import ASHAScheduler

from spa_ray.algorithms.rllib.cluster import is_joined, log_errors_only
from spa_ray.algorithms.rllib.placement import Placement
from spa_ray.errors import UserError
from spa_ray.runs.display import LINE_SECONDS, Display
from spa_ray.runs.driver import Driver
from spa_ray.runs.starting import find_start
from spa_ray.runs.sweeps.grid import Trial
from spa_ray.runs.sweeps.record import Sweep
from spa_ray.settings import flatten
from spa_ray.settings.sources import Values

TRIAL_BYTES = 2**30
"""The memory of a trial's own process, beside its data."""
RESTARTS = 2
"""How often a trial whose process died goes on from its checkpoint."""


@dataclass(frozen=True)
class Assignment:
    """All that a trial's process is given."""

    given: Values
    place: Placement
    pretraining: str | None
    only_pretrains: bool


class SPATrial(tune.Trainable):
    """Lives on the sweep's node, where the run folders are. Its learner and workers may be anywhere."""

    def setup(self, config: dict[str, Any], assignments: dict[str, Assignment], inputs: tuple[Any, Any]) -> None:
        log_errors_only()
        self._name, self._inputs = config["trial"]["name"], inputs
        self._assignment = assignments[self._name]
        self._stack = ExitStack()
        self._driver: Driver | None = None

    def step(self) -> dict[str, Any]:
        try:
            return {"return": math.nan, "steps": 0} | self._step()
        except UserError as error:
            return {"return": math.nan, "steps": 0, "done": True, "ending": {"status": "failed", "error": str(error)}}

    def cleanup(self) -> None:
        self._stack.close()

    def __repr__(self) -> str:
        return f"spa-trial {self._name}"

    def _step(self) -> dict[str, Any]:
        own = self._assignment
        if self._driver is None:
            start = find_start(self._stack, own.given, *self._inputs, pretraining=own.pretraining)
            self._fingerprint = start.task.fingerprint
            if start.is_finished:
                return self._end(summary=start.run.summary)
            self._driver = self._stack.enter_context(closing(Driver(start, own.place)))
            self._driver.begin()
        campaign, result = self._driver.algorithm.campaign, {}
        if campaign.pretraining_left if own.only_pretrains else not campaign.is_done:
            spa = self._driver.step()["spa"]
            left = campaign.pretraining_left if own.only_pretrains else campaign.updates_left
            result = {"spa": spa, "share": spa["updates"] / max(spa["updates"] + left, 1)}
        if history := campaign.scoreboard.history:
            result |= {"return": history[-1].mean_return, "steps": history[-1].env_steps}
        if own.only_pretrains and not campaign.pretraining_left:
            return result | self._end()
        if campaign.is_done:
            self._driver.finish()
            return result | self._end(summary=self._driver.run.summary)
        return result

    def _end(self, **facts: Any) -> dict[str, Any]:
        return {"done": True, "ending": {"status": "finished", "fingerprint": self._fingerprint, **facts}}


class Clerk(tune.Callback):
    """Records each trial's end, and says how far they are."""

    def __init__(self, sweep: Sweep, display: Display) -> None:
        self._sweep, self._display = sweep, display
        self._results: dict[str, dict[str, Any]] = {}
        self._curves: dict[str, dict[int, float]] = {}
        self._printed = time.monotonic()

    def on_trial_result(self, *, trial: Any, result: dict[str, Any], **_: Any) -> None:
        name = trial.config["trial"]["name"]
        self._results[name] = result
        if result["steps"]:
            self._curves.setdefault(name, {})[result["steps"]] = result["return"]
        if time.monotonic() - self._printed >= LINE_SECONDS:
            self._printed = time.monotonic()
            shares = (f"{name} {each['share']:.0%}" for name, each in self._results.items() if "share" in each)
            self._display.table({"Running": "; ".join(shares)})

    def on_trial_complete(self, *, trial: Any, **_: Any) -> None:
        name = trial.config["trial"]["name"]
        self._end(name, self._results[name].get("ending", {"status": "stopped"}))

    def on_trial_error(self, *, trial: Any, **_: Any) -> None:
        cause = str(trial.get_error() or "Its process died.").strip().splitlines()[-1]
        self._end(trial.config["trial"]["name"], {"status": "failed", "error": cause})

    def _end(self, name: str, ending: dict[str, Any]) -> None:
        self._results.pop(name, None)
        self._sweep.update(name, curve=list(self._curves.pop(name, {}).items()), **ending)
        self._display.table(
            {ending["status"].capitalize(): name + (f": {ending['error']}" if "error" in ending else "")}
        )


@dataclass(frozen=True)
class Tuning:
    sweep: Sweep
    inputs: tuple[Any, Any]
    """The dataset and the env, where they have no name."""
    data_bytes: int
    parallel: int | None
    display: Display

    def run(self, trials: list[Trial], asha: bool = False, callbacks: Sequence[Any] = ()) -> None:
        if not trials:
            return
        node, offered = ray.get_runtime_context().get_node_id(), ray.cluster_resources()
        own_memory = next(each["Resources"]["memory"] for each in ray.nodes() if each["NodeID"] == node)
        memory = min(TRIAL_BYTES + 2 * self.data_bytes, own_memory)
        assignments = {trial.name: self._assign(trial, offered) for trial in trials}
        requests = {name: each.place.for_trial(memory, node) for name, each in assignments.items()}
        for request, name in {request: name for name, request in requests.items()}.items():
            ray.util.remove_placement_group(
                assignments[name].place.reserve(request.bundles)
            )  # Tune would wait for ever.
        trainable = tune.with_parameters(SPATrial, assignments=assignments, inputs=self.inputs)
        environment = {
            "RAY_CHDIR_TO_TRIAL_DIR": "0",
            "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
            "RAY_AIR_NEW_OUTPUT": "0",  # Even when silent, that reporter sends users to the scratch folder for results.
        }
        with tempfile.TemporaryDirectory() as scratch, patch.dict(os.environ, environment):
            tune.run(
                tune.with_resources(trainable, lambda config: requests[config["trial"]["name"]]),
                config={
                    "trial": tune.grid_search([{"name": t.name, "seed": t.settings.seed, **t.point} for t in trials])
                },
                scheduler=self._asha(trials) if asha else None,
                callbacks=[Clerk(self.sweep, self.display), *callbacks],
                storage_path=str(self.sweep.path.absolute() / "logs") if callbacks else scratch,
                trial_name_creator=lambda trial: trial.config["trial"]["name"],
                trial_dirname_creator=lambda trial: trial.config["trial"]["name"].replace("/", "-"),
                max_concurrent_trials=self.parallel,
                max_failures=RESTARTS,
                raise_on_failed_trial=False,
                verbose=0,
            )
        if any(self.sweep.trials[trial.name]["status"] == "unfinished" for trial in trials):
            raise KeyboardInterrupt  # Tune takes the signal, and returns.

    def _assign(self, trial: Trial, offered: dict[str, float]) -> Assignment:
        return Assignment(
            given=flatten(trial.settings) | {"out": self.sweep.out(trial.name)},
            place=Placement.request(trial.settings.resources, offered, remote_learner=is_joined()),
            pretraining=trial.pretraining and self.sweep.out(trial.pretraining),
            only_pretrains=trial.only_pretrains,
        )

    def _asha(self, trials: list[Trial]) -> ASHAScheduler:
        """Stop the worse half at a quarter and at half of the steps. Trials that ended before a resume count too."""
        steps = max(trial.settings.finetune.env_steps for trial in trials)
        first = math.ceil((steps + 1) / 4 + 1e-9)  # Just above a quarter, so that no rung falls on the end.
        scheduler = ASHAScheduler("steps", "return", "max", steps + 1, min(first, steps + 1), reduction_factor=2)
        for name, entry in self.sweep.trials.items():
            scheduler.on_trial_add(None, earlier := SimpleNamespace(trial_id=name))
            for at, value in entry.get("curve", []):
                scheduler.on_trial_result(None, earlier, {"steps": min(at, steps), "return": value})
        return scheduler
