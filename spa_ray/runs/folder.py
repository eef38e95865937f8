"""The run folder. docs/runs.md describes its files."""

import json
import math
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from spa_ray.collection.checkpoints import STATE_FILE, Checkpoint
from spa_ray.errors import UserError
from spa_ray.files import write_atomically
from spa_ray.policy import POLICY_FILE, Policy, load_policy
from spa_ray.settings import Settings, make_settings, read_settings_file
from spa_ray.settings.sources import to_yaml
from spa_ray.task import Task

_PACKAGES = ("spa-ray", "gymnasium", "minari", "mujoco", "numpy", "ortools", "ray", "torch")
_RECORD = "run.json"
_SETTINGS = "settings.yaml"
_METRICS = "metrics.jsonl"
_SUMMARY = "summary.json"
_CHECKPOINT = "checkpoint"


@dataclass(frozen=True)
class Run:
    """A run, as its folder holds it."""

    path: Path

    @property
    def summary(self) -> dict[str, Any]:
        return json.loads(self._file(_SUMMARY).read_bytes())

    @property
    def metrics(self) -> list[dict[str, Any]]:
        """One entry for each iteration."""
        return [json.loads(line) for line in self._file(_METRICS).read_bytes().splitlines()]

    @property
    def settings(self) -> Settings:
        return make_settings(read_settings_file(self._file(_SETTINGS)))

    @property
    def record(self) -> dict[str, Any]:
        """The versions, the device, the dataset's env and the reference returns."""
        return json.loads(self._file(_RECORD).read_bytes())

    @property
    def policy(self) -> Policy:
        return load_policy(self.path)

    @property
    def is_finished(self) -> bool:
        return (self.path / _SUMMARY).exists()

    @property
    def has_checkpoint(self) -> bool:
        return (self.path / _CHECKPOINT / STATE_FILE).exists()

    def load_checkpoint(self) -> Checkpoint:
        return Checkpoint.load(self.path / _CHECKPOINT)

    @contextmanager
    def claim(self) -> Iterator[None]:
        """Create the folder, and keep other processes from training in it."""
        lock = FileLock(self.path / ".lock")
        try:
            self._protect_other_files()
            self.path.mkdir(parents=True, exist_ok=True)
            lock.acquire(blocking=False)
        except Timeout:
            raise UserError(f"Another process is training in {self.path}. Wait, or choose another `out`.") from None
        except OSError as error:
            raise UserError(f"Cannot write to {self.path}: {error.strerror}. Choose another `out`.") from error
        try:
            yield
        finally:
            lock.release()

    def begin(self, task: Task, settings: Settings, device: str, iteration: int) -> None:
        """Describe the run, and forget what came after the checkpoint that it starts from."""
        spec = task.site.blueprint.spec if task.site and not settings.env else None
        record = {
            "versions": {"python": platform.python_version()} | {name: version(name) for name in _PACKAGES},
            "device": device,
            "dataset": {"name": task.data.origin.name, "rows": len(task.data), "fingerprint": task.fingerprint},
            "dataset_env": spec and json.loads(spec.to_json()),
            "episode_steps": task.site and task.site.blueprint.episode_steps,
            "references": task.references and task.references._asdict(),
        }
        self._write_json(_RECORD, record)
        (self.path / _SUMMARY).unlink(missing_ok=True)
        # `out` is relative to the file, so this one names its own folder wherever that moves.
        write_atomically(self.path / _SETTINGS, to_yaml(make_settings(settings, {"out": "."})).encode())
        metrics = self.path / _METRICS
        lines = metrics.read_bytes().splitlines(keepends=True) if metrics.exists() else []
        write_atomically(metrics, b"".join(lines[:iteration]))

    def log(self, metrics: dict[str, Any]) -> None:
        known = {name: None if isinstance(v, float) and math.isnan(v) else v for name, v in metrics.items()}
        with (self.path / _METRICS).open("a", encoding="utf-8") as file:
            print(json.dumps(known), file=file)

    def save(self, checkpoint: Checkpoint, policy: Policy) -> None:
        checkpoint.save(self.path / _CHECKPOINT)
        policy.save(self.path / POLICY_FILE)

    def finish(self, summary: dict[str, Any]) -> None:
        self._write_json(_SUMMARY, summary)

    def _protect_other_files(self) -> None:
        """Refuse a folder that is not a run's, if a run would replace something in it."""
        record = self.path / _RECORD
        if not (record.is_file() and b'"spa-ray":' in record.read_bytes()):
            for name in (_RECORD, _SETTINGS, _METRICS, _SUMMARY, POLICY_FILE):
                if (self.path / name).exists():
                    raise UserError(f"{self.path} holds a {name} that a run would replace. Choose another `out`.")

    def _write_json(self, name: str, content: dict[str, Any]) -> None:
        write_atomically(self.path / name, json.dumps(content, indent=2).encode() + b"\n")

    def _file(self, name: str) -> Path:
        if not (self.path / name).exists():
            raise UserError(f"{self.path} holds no {name}. Give the `out` folder of a finished run.")
        return self.path / name
