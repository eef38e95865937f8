"""Each entry point's time, and a run's memory, as the log grows longer and wider."""

import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np

import spa_ray
from benchmarks.contestants import ACTIONS, make_log
from benchmarks.timing import command, print_table, spread, timed
from spa_ray.runs.folder import Run

SHAPES = [(10_000, 17, 256), (10**6, 17, 256), (10**7, 17, 256), (10**6, 3, 256), (10**6, 105, 256), (10**6, 17, 1024)]
"""Rows, observations and the width of the hidden layers."""

cli = partial(command, "-m", "spa_ray")


def measure(folder: Path, rows: int, width: int, hidden: int) -> dict[str, float]:
    log, run = folder / "log.npz", Run(folder / f"run-{rows}-{width}-{hidden}")
    np.savez(log, **make_log(rows, width))
    inputs = ["--dataset", log, "--env", "benchmarks.envs:Noise-v0", "--env_kwargs.observations", width]
    flags = f"--resources.workers 0 --finetune.env_steps 0 --evaluation.episodes 1 --network.hidden [{hidden},{hidden}]"
    train = partial(cli, "train", *inputs, *flags.split(), "--out", run.path)
    seconds = {"`inspect`": cli("inspect", *inputs)[0], "`train --dry-run`": train("--dry-run")[0]}
    train("--pretrain.updates", 2)  # Fills the compile cache.
    started = time.time()
    _, peak = train("--pretrain.updates", 4)
    seconds["`train`, resumed, to its first updates"] = run.metrics[-1]["time"] - started
    seconds["`evaluate`"] = cli("evaluate", run.path)[0]
    seconds["`export`"] = cli("export", run.path, folder / "policy.onnx")[0]
    return seconds | measure_python(log, run) | {"peak": peak}


def measure_python(log: Path, run: Run) -> dict[str, float]:
    data, checkpoint = spa_ray.load_dataset(log), run.load_checkpoint()
    estimator, probes = (
        spa_ray.fit_uncertainty(data),
        np.random.default_rng(1).standard_normal(data.observations[:256].shape),
    )
    return {
        "`load_dataset`": timed(lambda: spa_ray.load_dataset(log)),
        "`fit_uncertainty`": timed(lambda: spa_ray.fit_uncertainty(data)),
        "Scoring 256 candidates": timed(lambda: estimator(probes)),
        "Writing a checkpoint": timed(lambda: checkpoint.save(log.with_name("copy"))),
        "`load_policy`": timed(lambda: spa_ray.load_policy(run.path)),
    }


if __name__ == "__main__":
    for arguments in (["--help"], ["train", "--help"]):
        print(f"spa-ray {' '.join(arguments)}: {spread((cli(*arguments)[0] for _ in range(7)), '.2f')} s")
    with tempfile.TemporaryDirectory() as scratch:
        results = [measure(Path(scratch), *shape) for shape in SHAPES]
    peaks = [result.pop("peak") for result in results]
    print_table(
        ["Seconds", *(f"{rows:,} × {width}" + f", 2×{hidden}" * (hidden != 256) for rows, width, hidden in SHAPES)],
        ([name, *(f"{result[name]:.2g}" for result in results)] for name in results[0]),
    )
    (few, width, _), (many, *_) = SHAPES[0], SHAPES[2]
    per_row = (peaks[2] - peaks[0]) / (many - few)
    print(f"Peak memory a row: {per_row:.0f} bytes, {per_row / (4 * (2 * width + ACTIONS + 2)):.2f}× its float32 size")
