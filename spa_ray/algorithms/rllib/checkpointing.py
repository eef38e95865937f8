"""RLlib's and Tune's ways to save and restore, all on spa-ray's own checkpoints.

RLlib's are pickles, which leave the buffer out and break when a module is renamed.
"""

import os
import tempfile
from pathlib import Path
from typing import Any

from ray import tune
from ray.rllib.callbacks.utils import make_callback

from spa_ray.collection.checkpoints import Checkpoint
from spa_ray.settings import flatten


class PlainCheckpoints:
    """For an Algorithm that can make a `Checkpoint` and resume from one."""

    config: Any
    callbacks: Any

    def checkpoint(self) -> Checkpoint:
        raise NotImplementedError

    def resume(self, checkpoint: Checkpoint) -> None:
        raise NotImplementedError

    def get_state(self) -> dict[str, Checkpoint]:
        return {"checkpoint": self.checkpoint()}

    def set_state(self, state: dict[str, Checkpoint]) -> None:
        self.resume(state["checkpoint"])

    def save_to_path(self, path: str | os.PathLike[str] | None = None) -> str:
        folder = Path(path or tempfile.mkdtemp()).absolute()
        self.checkpoint().save(folder)
        return str(folder)

    def restore_from_path(self, path: Any) -> None:
        self.resume(_load(path))
        make_callback(
            "on_checkpoint_loaded",
            self.callbacks,
            self.config.callbacks_on_checkpoint_loaded,
            kwargs={"algorithm": self},
        )

    def save_checkpoint(self, checkpoint_dir: str) -> None:
        self.save_to_path(checkpoint_dir)

    def load_checkpoint(self, checkpoint_dir: str) -> None:
        self.restore_from_path(checkpoint_dir)

    @classmethod
    def from_checkpoint(cls: Any, path: Any) -> Any:
        """Build the Algorithm from a folder or a Tune checkpoint. The dataset must be where it was."""
        checkpoint = _load(path)
        algorithm = cls(cls.get_default_config().settings(**flatten(checkpoint.settings)))
        algorithm.resume(checkpoint)
        return algorithm


def _load(path: Any) -> Checkpoint:
    stored = path if hasattr(path, "as_directory") else tune.Checkpoint.from_directory(Path(path).absolute())
    with stored.as_directory() as folder:
        return Checkpoint.load(Path(folder))
