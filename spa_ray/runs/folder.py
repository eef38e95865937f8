"""The run folder. docs/format.md describes its files."""

import json
import math
import os
import platform
from importlib.metadata import version
from pathlib import Path
from typing import Any

from spa_ray.collection.checkpoints import PREVIOUS_FILE, STATE_FILE, Checkpoint
from spa_ray.collection.journal import Journal
from spa_ray.errors import UserError
from spa_ray.files import FORMAT, check_format, make_folder, write_atomically, write_json, writing
from spa_ray.policy import POLICY_FILE, Policy, load_policy
from spa_ray.runs.home import Home
from spa_ray.runs.tensorboard import events
from spa_ray.settings import Settings, make_settings, read_settings_file
from spa_ray.settings.sources import stored_settings, to_yaml
from spa_ray.storage import fetch
from spa_ray.task import Task

_PACKAGES = ("spa-ray", "gymnasium", "minari", "mujoco", "numpy", "ortools", "ray", "torch")
RECORD = "run.json"
SWEEP_RECORD = "sweep.json"
_SETTINGS = "settings.yaml"
_METRICS = "metrics.jsonl"
_EVENTS = "events.out.tfevents.spa-ray"
_SUMMARY = "summary.json"
_CHECKPOINT = "checkpoint"
_PRETRAINING = f"{_CHECKPOINT}/pretraining.safetensors"


class Run(Home):
    """A run, as its folder holds it."""

    ENTRIES = (RECORD, _SETTINGS, _METRICS, _EVENTS, _SUMMARY, POLICY_FILE, _CHECKPOINT)

    @classmethod
    def open(cls, run: Run | str | os.PathLike[str]) -> Run:
        """Return a run to read from."""
        return run if isinstance(run, Run) else cls(fetch(run))

    @property
    def summary(self) -> dict[str, Any]:
        return json.loads(self._file(_SUMMARY).read_bytes())

    @property
    def metrics(self) -> list[dict[str, Any]]:
        """One entry for each iteration."""
        return [json.loads(line) for line in _whole_lines(self._file(_METRICS))]

    @property
    def settings(self) -> Settings:
        check_format(self.record, self.path)
        return stored_settings(read_settings_file(self._file(_SETTINGS)))

    @property
    def record(self) -> dict[str, Any]:
        """The format, the versions, the device, the dataset's env and the reference returns."""
        return json.loads(self._file(RECORD).read_bytes())

    @property
    def policy(self) -> Policy:
        return load_policy(self.path)

    @property
    def is_finished(self) -> bool:
        return (self.path / _SUMMARY).exists()

    @property
    def has_checkpoint(self) -> bool:
        return any((self.path / _CHECKPOINT / name).exists() for name in (STATE_FILE, PREVIOUS_FILE))

    def load_checkpoint(self) -> Checkpoint:
        return Checkpoint.load(self.path / _CHECKPOINT)

    def load_pretraining(self) -> Checkpoint:
        if not (self.path / _PRETRAINING).exists():
            if origin := self.has_checkpoint and self.settings.start.run:
                raise UserError(
                    f"{self} took its pre-training from {origin}. Start from that, or use `--start.at end`."
                )
            raise UserError(
                f"{self} holds no finished pre-training of its own. Finish it, or use `--start.at end`. "
                "A sweep keeps those that its trials share under pretraining/."
            )
        return Checkpoint.read(self.path / _PRETRAINING)

    def journal(self) -> Journal:
        return Journal(self.path / _CHECKPOINT, self.mirror.push if self.mirror else lambda path: None)

    def begin(self, task: Task, settings: Settings, device: str, iteration: int) -> None:
        """Describe the run, and forget the metrics that came after the checkpoint that it starts from."""
        spec = task.site.blueprint.spec if task.site and not settings.env else None
        record = {
            "format": FORMAT,
            "versions": {"python": platform.python_version()} | {name: version(name) for name in _PACKAGES},
            "device": device,
            "dataset": {"name": task.data.origin.name, "rows": len(task.data), "fingerprint": task.fingerprint},
            "dataset_env": spec and json.loads(spec.to_json()),
            "episode_steps": task.site and task.site.blueprint.episode_steps,
            "coordinates": task.site.ground.tariff.coordinates
            if task.site
            else settings.collect.coordinates or [*range(task.layout.size)],
            "references": task.references and task.references._asdict(),
        }
        write_json(self.path / RECORD, record)
        (self.path / _SUMMARY).unlink(missing_ok=True)
        # `out` is relative to the file, so this one names its own folder wherever that moves.
        write_atomically(self.path / _SETTINGS, to_yaml(make_settings(settings, {"out": "."})).encode())
        lines = _whole_lines(self.path / _METRICS)[:iteration] if (self.path / _METRICS).exists() else []
        write_atomically(self.path / _METRICS, b"".join(lines))
        write_atomically(self.path / _EVENTS, events(map(json.loads, lines)))
        if self.mirror:
            self.mirror.take_over()
            self.mirror.push(self.path / RECORD)
        self._push()

    def log(self, metrics: dict[str, Any]) -> None:
        known = {name: None if isinstance(v, float) and math.isnan(v) else v for name, v in metrics.items()}
        for name, content in ((_METRICS, json.dumps(known).encode() + b"\n"), (_EVENTS, events([known]))):
            with writing(self.path / name), (self.path / name).open("ab") as file:
                file.write(content)

    def save_pretraining(self, checkpoint: Checkpoint) -> None:
        make_folder(self.path / _CHECKPOINT)
        write_atomically(self.path / _PRETRAINING, checkpoint.pack())

    def save(self, checkpoint: Checkpoint, policy: Policy) -> None:
        checkpoint.save(self.path / _CHECKPOINT)
        policy.save(self.path / POLICY_FILE)
        self._push()

    def finish(self, summary: dict[str, Any]) -> None:
        write_json(self.path / _SUMMARY, summary)
        self._push()

    def _push(self) -> None:
        if self.mirror:
            self.mirror.push_changes(last=[self.path / _CHECKPOINT / STATE_FILE, self.path / _SUMMARY])

    def _file(self, name: str) -> Path:
        if not (self.path / name).exists():
            raise UserError(f"{self} holds no {name}. Give the `out` folder of a finished run.")
        return self.path / name


def _whole_lines(path: Path) -> list[bytes]:
    return [line for line in path.read_bytes().splitlines(keepends=True) if line.endswith(b"\n")]
