"""Training many short runs side by side, and keeping each one's curve of return against cost."""

import json
import multiprocessing
import tempfile
import time
import warnings
import zlib
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor, as_completed
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from filelock import FileLock

import spa_ray
from benchmarks.timing import ROOT
from spa_ray.reports.records import cost_at
from spa_ray.runs.folder import Run
from spa_ray.settings.changes import acts_after_pretraining

WORTH_SHARING = 20_000
"""Runs share a pre-training of at least this many updates."""


class Job(NamedTuple):
    task: str
    settings: dict[str, Any]
    """What sets it apart from the task's other runs."""
    seed: int
    until: float | None = None
    beyond: float = 0
    """It stops once it has been evaluated at this cost and, if `until` is set, has reached that success."""

    @property
    def key(self) -> str:
        return json.dumps(self, sort_keys=True)


def load(file: Path) -> dict[str, dict[str, Any]]:
    """Return the results by their jobs' keys."""
    results = map(json.loads, file.read_text().splitlines() if file.exists() else [])
    return {Job(*(result[name] for name in Job._fields)).key: result for result in results}


def carry_out(
    jobs: Iterable[Job],
    task: Callable[[str], dict[str, Any]],
    file: Path,
    processes: int,
    examine: Callable[[Job, Run], dict[str, Any]] | None = None,
) -> None:
    """Run the jobs that `file` does not hold yet, and add each as it ends.

    `task` gives a task's settings, and `examine` what else to keep of a finished run.
    """
    done = load(file)
    file.parent.mkdir(exist_ok=True)
    with ProcessPoolExecutor(processes, multiprocessing.get_context("spawn"), _start_ray) as pool:
        waiting = {job.key: job for job in jobs if job.key not in done}
        for future in as_completed([pool.submit(_run, job, task(job.task), examine) for job in waiting.values()]):
            with file.open("a") as lines:
                print(line := json.dumps(future.result()), file=lines)
            print(line, flush=True)


def _start_ray() -> None:
    from spa_ray.algorithms.rllib.cluster import start_head

    warnings.simplefilter("ignore")
    start_head(dashboard=False, num_cpus=1, object_store_memory=2**27)


def _pretrained(settings: dict[str, Any]) -> Path:
    """Return a run that has only pre-trained. The first job that needs it makes it."""
    own = {name: value for name, value in settings.items() if not acts_after_pretraining(name)}
    out = ROOT / "runs/pretrained" / f"{zlib.crc32(json.dumps(own, sort_keys=True, default=str).encode()):08x}"
    out.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(out.with_suffix(".lock")):
        spa_ray.train(**own | {"finetune.env_steps": 0, "evaluation.episodes": 1}, out=out, quiet=True)
    return out


class _EnoughError(Exception):
    pass


def _run(job: Job, common: dict[str, Any], examine: Callable[[Job, Run], dict[str, Any]] | None) -> dict[str, Any]:
    from ray.tune import Callback

    settings = common | job.settings | {"seed": job.seed}
    if settings["pretrain.updates"] >= WORTH_SHARING:
        settings["start.run"] = _pretrained(settings)
    metrics, began = [], time.monotonic()

    def curve() -> dict[str, list[float]]:
        evaluations = {each["return_at"]: each for each in metrics if not np.isnan(each["return"])}
        return {
            "steps": list(evaluations),
            "cost": cost_at(list(evaluations), metrics).round(1).tolist(),
            "return": [round(each["return"], 1) for each in evaluations.values()],
            "score": [round(each["score"], 1) for each in evaluations.values() if not np.isnan(each["score"])],
            "success": [round(each["success"], 3) for each in evaluations.values() if not np.isnan(each["success"])],
        }

    class Record(Callback):
        def on_trial_result(self, result: dict[str, Any], **_: Any) -> None:
            metrics.append(result["spa"])
            so_far = curve()
            has_succeeded = max(so_far["success"], default=0) >= (job.until or 0)
            if (job.until or job.beyond) and has_succeeded and max(so_far["cost"], default=0) >= job.beyond:
                raise _EnoughError

    with tempfile.TemporaryDirectory() as out:
        with suppress(_EnoughError):
            spa_ray.train(**settings, out=out, quiet=True, callbacks=[Record()])
        run = Run.open(out)
        facts = {
            "device": run.record["device"],
            "seconds": round(time.monotonic() - began),
            "spent": round(metrics[-1]["cost_spent"], 3),
        }
        return job._asdict() | facts | curve() | (examine(job, run) if examine else {})
