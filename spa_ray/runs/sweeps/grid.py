"""From a grid and a number of seeds to trials, and to the pre-trainings that they share."""

import json
import math
import re
import zlib
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

from spa_ray.errors import UserError
from spa_ray.settings import Settings, flatten, make_settings
from spa_ray.settings.changes import acts_after_pretraining
from spa_ray.settings.sources import Values

MOST_TRIALS = 10_000
Grid = Mapping[str, Sequence[Any]]


@dataclass(frozen=True)
class Trial:
    name: str
    """Its folder, inside the sweep's."""
    point: Values
    """Its values of the grid's settings."""
    settings: Settings
    pretraining: str | None = None
    """The name of the pre-training that it shares."""
    only_pretrains: bool = False


def plan_trials(base: Settings, grid: Grid, seeds: int) -> tuple[list[Trial], list[Trial]]:
    """Return the shared pre-trainings and the trials. Seeds count up from the base's, and change slowest."""
    axes = {name: _checked_values(base, name, values) for name, values in flatten(grid).items()}
    if seeds < 1:
        raise UserError(f"seeds is {seeds}. Ask for at least 1.")
    if (count := seeds * math.prod(map(len, axes.values()))) > MOST_TRIALS:
        raise UserError(f"The grid has {count:,} trials, and a sweep takes {MOST_TRIALS:,}. Split it.")
    trials = []
    for seed, *values in product(range(base.seed, base.seed + seeds), *axes.values()):
        point = dict(zip(axes, values, strict=True))
        settings = make_settings(base, point, {"seed": seed})
        early = {name: value for name, value in point.items() if not acts_after_pretraining(name)}
        shares = settings.pretrain.updates and settings.finetune.env_steps and not settings.start.run
        pretraining = f"pretraining/{_folder(early, seed)}" if shares else None
        trials.append(Trial(_folder(point, seed), point, settings, pretraining))
    users = Counter(trial.pretraining for trial in trials)
    trials = [trial if users[trial.pretraining] > 1 else replace(trial, pretraining=None) for trial in trials]
    shared = {trial.pretraining: trial.settings for trial in trials if trial.pretraining}
    return [Trial(name, {}, _for_pretraining(each), only_pretrains=True) for name, each in shared.items()], trials


def label(point: Values) -> str:
    return ",".join(f"{name}={_text(value)}" for name, value in point.items())


def _checked_values(base: Settings, name: str, values: Any) -> list[Any]:
    """Return the values as the schema reads them, so that 1 and 1.0 name one folder."""
    if name in ("seed", "out"):
        raise UserError(f"A grid cannot vary {name}. Use --seeds for several seeds, and --out for the sweep's folder.")
    if isinstance(values, str | Mapping) or not hasattr(values, "__len__") or not len(values):
        raise UserError(f"The grid gives {name} as {values!r}. Give a list of values, as in finetune.eta=0.1,0.3,1.")
    read = [flatten(make_settings(base, {name: value})).get(name, value) for value in values]
    if repeated := [text for text, count in Counter(map(_text, read)).items() if count > 1]:
        raise UserError(f"The grid gives {name} the value {repeated[0]} twice. Remove one.")
    return read


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"), default=str)


def _folder(point: Values, seed: int) -> str:
    text = label(point | {"seed": seed})
    safe = re.sub(r"[^A-Za-z0-9_.,=-]+", "_", text)[-150:]
    return safe if safe == text else f"{safe}-{zlib.crc32(text.encode()):08x}"


def _for_pretraining(settings: Settings) -> Settings:
    kept = {name: value for name, value in flatten(settings).items() if not acts_after_pretraining(name)}
    return make_settings(kept, {"resources.workers": 0})
