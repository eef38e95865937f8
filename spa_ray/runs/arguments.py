"""From the arguments of `train` and `inspect` to settings, and to what no setting can hold."""

import os
import sys
from pathlib import Path
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

from spa_ray.envs.specs import find_spec
from spa_ray.errors import UserError
from spa_ray.settings import flatten, read_settings_file
from spa_ray.settings.sources import Values, anchor


def gather(config: str | os.PathLike[str] | None, settings: dict[str, Any]) -> tuple[Values, Any, EnvSpec | None]:
    """Return the settings, the dataset if it is an object in memory, and the env if it is a factory."""
    given = (read_settings_file(config) if config else {}) | flatten(settings)
    if config and (folder := str(Path(config).expanduser().resolve().parent)) not in sys.path:
        sys.path.append(folder)  # For the modules that the file names.
    dataset, env = given.get("dataset"), given.get("env")
    if isinstance(env, gym.Env):
        raise UserError(
            "`env` is a live env, but each worker builds its own. Pass the function or class that builds it."
        )
    sources = list(dataset) if isinstance(dataset, list | tuple) else [dataset]
    is_named = all(isinstance(source, str | os.PathLike | None) for source in sources)
    given["dataset"] = anchor(sources if isinstance(dataset, tuple) else dataset, Path()) if is_named else None
    if "collect.starts" in given:
        given["collect.starts"] = anchor(given["collect.starts"], Path())
    return given, None if is_named else dataset, find_spec(env) if callable(env) else None
