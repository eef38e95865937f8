"""Which settings may change when a run resumes."""

import math
from typing import Literal

from spa_ray.settings.schema import Settings
from spa_ray.settings.sources import flatten

# The dataset and the candidates may move: a run knows them by content.
_OPERATIONAL = {"dataset", "collect.starts", "data.replay_rows", "out", "checkpoint", "resources"}
_EXTENDABLE = {"pretrain.updates", "finetune.env_steps", "collect.budget", "max_env_steps"}
_AFTER_PRETRAINING = {"finetune", "collect", "evaluation", "replay.offline_share", "max_env_steps"}


def acts_after_pretraining(name: str) -> bool:
    """Tell whether a setting leaves pre-training as it is, so that runs which differ in it can share one."""
    return bool({name, name.partition(".")[0]} & _AFTER_PRETRAINING)


def kind(name: str) -> Literal["operational", "extendable", "fixed"]:
    """Say whether a setting may change freely, may only grow, or must stay."""
    if {name, name.partition(".")[0]} & _OPERATIONAL:
        return "operational"
    return "extendable" if name in _EXTENDABLE else "fixed"


def is_extended(old: Settings, new: Settings) -> bool:
    """Tell whether `new` sets other limits than `old`."""
    before, after = flatten(old), flatten(new)
    return any(before[name] != after[name] for name in _EXTENDABLE)


def refused_changes(old: Settings, new: Settings, finetuning: bool) -> list[str]:
    """Describe each difference that would make `new` another run than `old`."""
    refused, before = [], flatten(old)
    for name, now in flatten(new).items():
        was = before[name]
        if was == now or kind(name) == "operational":
            continue
        change = f"{name} was {_show(was)} and is now {_show(now)}"
        if kind(name) == "fixed":
            refused.append(change)
        elif _limit(now) < _limit(was):
            refused.append(f"{change}, but it may only grow")
        elif name == "pretrain.updates" and finetuning:
            refused.append(f"{change}, but fine-tuning has begun")
    return refused


def _limit(value: float | None) -> float:
    return math.inf if value is None else value


def _show(value: object) -> str:
    return "null" if value is None else str(value)
