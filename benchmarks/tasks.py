"""The tasks on which strategies are compared: the settings that all their runs share."""

from typing import Any

from benchmarks.logs import log

HOPPER_LOG = "local/hopper-medium-v0"

STEP_COST = 0.01

_COMMON = {
    "collect.step_cost": STEP_COST,
    "collect.round_steps": 800,
    "finetune.value_updates": 100,
    "finetune.eta": 0.3,
    "finetune.averaging": 0,
    "evaluation.every": 1600,
    "network.hidden": [128, 128],
    "learner.learning_rate": 1e-3,
    "resources.workers": 0,
}
_MAZE = _COMMON | {
    "pretrain.updates": 200,  # The log holds no reward.
    "finetune.env_steps": 24_000,
    "finetune.eta": 0.1,
    "collect.cost": "l1",
    "collect.noise": 0.6,
    "collect.noise_hold": 10,
    "evaluation.episodes": 20,
    "replay.n_step": 5,
    "replay.offline_share": 0.5,
    "learner.gamma": 0.995,
    "learner.tau": 0.02,
}
_HOPPER = _COMMON | {
    "dataset": HOPPER_LOG,
    "pretrain.method": "iql",
    "pretrain.updates": 3000,
    "finetune.env_steps": 20_000,
    "collect.noise": 0.1,
    "evaluation.episodes": 4,
}
_ANT = _MAZE | {
    "pretrain.method": "iql",
    "pretrain.updates": 10_000,
    "finetune.method": "iql",
    "collect.cost": "maze",
    "collect.noise": 0.2,
    "collect.noise_hold": 1,
    "evaluation.every": 8000,
    "replay.n_step": 10,
    "learner.beta": 10,
    "learner.expectile": 0.9,
}
_SENSITIVE = {"medium": [(2.5, -0.5), (-0.5, 0.5), (-2.5, -1.5)], "large": [(2.5, -1), (-1.5, 1), (2.5, 3)]}
"""The centres of three regions: one at the way into the missing corner, and two on logged corridors."""


def task(name: str) -> dict[str, Any]:
    if name == "hopper":
        return _HOPPER
    maze, _, is_sensitive = name.partition("-")
    regions = [{"centre": centre, "radius": 1.2, "alpha": 3} for centre in _SENSITIVE[maze]] if is_sensitive else []
    return (_ANT if maze == "ant" else _MAZE) | {
        "dataset": log(maze),
        "collect.sensitive": regions,
    }
