"""The recipes that docs/results.md compares, and the logs that it compares them on."""

from typing import Any

from benchmarks.campaigns import Job
from benchmarks.timing import ROOT
from spa_ray.settings import Settings, read_settings_file
from spa_ray.settings.sources import flatten

RESULTS = ROOT / "benchmarks/results/learning.jsonl"
SEEDS = 3

MEDIUM = [f"local/{name}-medium-v0" for name in ("hopper", "walker2d", "halfcheetah")]
RANDOM = [f"local/{name}-random-v0" for name in ("halfcheetah", "walker2d")]
MAZES = ["medium-whole", "medium-dense-whole"]

SHORT = {"pretrain.updates": 50_000, "finetune.env_steps": 100_000}
FULL = {"pretrain.updates": 1_000_000, "finetune.env_steps": 300_000}
PAPER = {
    name: value
    for name, value in read_settings_file(ROOT / "configs/paper/hopper-medium.yaml").items()
    if name not in ("dataset", *FULL)
}
DEFAULT = {name: flatten(Settings())[name] for name in PAPER}
"""Spelled out, so that runs of an earlier default are not taken for this one's."""
METHODS = {"SPA": PAPER, "TD3+BC": PAPER | {"finetune.method": "td3bc"}, "TD3": PAPER | {"finetune.method": "td3"}}
ABLATIONS = {
    "SPA": PAPER,
    "random-SPA": PAPER | {"finetune.mask": "random"},
    "SPA-LTh": PAPER | {"finetune.mask": "offline"},
    "SPA-HTh": PAPER | {"finetune.mask": "best"},
    "SPA-SA": PAPER | {"finetune.correction": "none"},
    "SPA-RC": PAPER | {"finetune.correction": "random"},
}
STUDIES: dict[str, tuple[list[str], dict[str, dict[str, Any]]]] = {
    "methods": (MEDIUM, METHODS),
    "ablations": (MEDIUM[:1], ABLATIONS),
    "eta": (MEDIUM[:1], {f"η = {eta:g}": PAPER | {"finetune.eta": eta} for eta in (0.1, 0.3, 1.0, 3.0)}),
    "mazes": (MAZES, METHODS),
    "default": (MEDIUM + RANDOM, {"default": DEFAULT, "SPA": PAPER}),
}
"""Each study's datasets, and its recipes by name."""


def jobs(dataset: str, recipe: dict[str, Any], length: dict[str, int], seeds: int) -> list[Job]:
    return [Job(dataset, recipe | length, seed) for seed in range(seeds)]
