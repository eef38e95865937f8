"""A trained policy, which needs neither torch nor Ray."""

import os
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from spa_ray.data.scaling import Scaling
from spa_ray.envs.layout import Layout
from spa_ray.errors import UserError
from spa_ray.files import Arrays, group, pack, prefixed, unpack, write_atomically
from spa_ray.storage import fetch

POLICY_FILE = "policy.safetensors"


@dataclass(frozen=True, eq=False)
class Policy:
    """Call it with an observation as the env gives it, or a batch; it returns actions as the env takes them."""

    actor: Arrays
    scaling: Scaling
    layout: Layout
    observation_names: tuple[str, ...] = ()
    """With `action_names`, the columns of the table that it was trained on, if it was."""
    action_names: tuple[str, ...] = ()

    def __call__(self, observation: Any) -> np.ndarray:
        rows = self.layout.flatten(observation)
        if not np.isfinite(rows).all():
            raise UserError("The observation holds NaN or infinity, so there is no action for it.")
        return self.act(rows)

    def act(self, rows: np.ndarray, noise: np.ndarray | None = None) -> np.ndarray:
        """Act on flat rows. `noise` is added while actions are still scaled to ±1."""
        x = self.scaling.observations_in(rows)
        *hidden, (last_weight, last_bias) = self.layers
        for weight, bias in hidden:
            x = np.maximum(x @ weight + bias, 0)
        x = np.tanh(x @ last_weight + last_bias)
        return self.scaling.actions_out(x if noise is None else x + noise)

    @cached_property
    def layers(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Each layer's weight and bias."""
        return [(self.actor[f"weight{i}"], self.actor[f"bias{i}"]) for i in range(len(self.actor) // 2)]

    def save(self, path: Path) -> None:
        arrays = prefixed("actor", self.actor) | prefixed("scaling", asdict(self.scaling))
        names = {"observation_names": self.observation_names, "action_names": self.action_names}
        write_atomically(path, pack(arrays, {"layout": self.layout.parts} | names))


def load_policy(run: str | os.PathLike[str]) -> Policy:
    """Load the policy that a run delivers, from its folder or from the policy's own file."""
    path = fetch(run)
    file = path / POLICY_FILE if path.is_dir() else path
    if not file.is_file():
        raise UserError(f"There is no policy at {file}. Give the `out` folder of a run that has written a checkpoint.")
    arrays, facts = unpack(file)
    if "layout" not in facts:
        raise UserError(f"{file} is not a policy. Give a run's folder, or the {POLICY_FILE} in it.")
    scaling, layout = Scaling(**group("scaling", arrays)), Layout.from_json(facts["layout"])
    names = tuple(facts["observation_names"]), tuple(facts["action_names"])
    return Policy(group("actor", arrays), scaling, layout, *names)
