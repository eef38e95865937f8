"""Each entry point's time, and a run's memory, as the log grows longer and wider."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import spa_ray
from benchmarks.contestants import ACTIONS, make_log
from benchmarks.timing import ROOT, print_table, spread, timed
from spa_ray.runs.folder import Run

SHAPES = [(10_000, 17), (1_000_000, 17), (10_000_000, 17), (1_000_000, 3), (1_000_000, 105)]


def command(*arguments: object) -> tuple[float, int]:
    """Run `spa-ray`, and return its seconds and the peak memory of its largest process in bytes."""
    start = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, "-m", "spa_ray", *map(str, arguments)], cwd=ROOT, stdout=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, arguments
    return time.perf_counter() - start, usage.ru_maxrss * 1024


def measure(folder: Path, rows: int, width: int) -> dict[str, float]:
    log, run = folder / "log.npz", Run(folder / f"run-{rows}-{width}")
    # Written by another process, since a child's peak memory starts from its parent's.
    script = f"import numpy, benchmarks.contestants as c; numpy.savez({str(log)!r}, **c.make_log({rows}, {width}))"
    subprocess.run([sys.executable, "-c", script], cwd=ROOT, check=True)
    train = [
        "train",
        "--dataset",
        log,
        "--env",
        "benchmarks.envs:Noise-v0",
        "--env_kwargs",
        f"{{observations: {width}}}",
    ]
    train += ["--resources.workers", 0, "--finetune.env_steps", 0, "--evaluation.episodes", 1]
    seconds = {"`--dry-run`": command(*train, "--dry-run")[0]}
    command(*train, "--out", run.path, "--pretrain.updates", 2)  # Fills the compile cache.
    started = time.time()
    _, peak = command(*train, "--out", run.path, "--pretrain.updates", 4)
    seconds["Resuming, to the first updates"] = run.metrics[-1]["time"] - started
    seconds["`evaluate`"] = command("evaluate", run.path)[0]
    return seconds | {"peak": peak}


def measure_python(folder: Path, rows: int, width: int) -> dict[str, float]:
    log, run = folder / "log.npz", Run(folder / f"run-{rows}-{width}")
    np.savez(log, **make_log(rows, width))
    load, fit, load_policy = spa_ray.load_dataset, spa_ray.fit_uncertainty, spa_ray.load_policy
    seconds, data, checkpoint, estimators = (
        {"`load_dataset`": timed(lambda: load(log))},
        load(log),
        run.load_checkpoint(),
        [],
    )
    seconds["`fit_uncertainty`"] = timed(lambda: estimators.append(fit(data)))
    probes = np.random.default_rng(1).standard_normal((256, width))
    seconds["Scoring 256 candidates"] = timed(lambda: estimators[0](probes))
    seconds["Writing a checkpoint"] = timed(lambda: checkpoint.save(folder / "copy"))
    seconds["`load_policy`"] = timed(lambda: load_policy(run.path))
    return seconds


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    for arguments in (["--help"], ["train", "--help"]):
        print(f"spa-ray {' '.join(arguments)}: {spread((command(*arguments)[0] for _ in range(7)), '.2f')} s")
    with tempfile.TemporaryDirectory() as scratch:
        results = {shape: measure(Path(scratch), *shape) for shape in SHAPES}
        peaks = {shape: result.pop("peak") for shape, result in results.items()}
        for shape, result in results.items():
            result |= measure_python(Path(scratch), *shape)
    print_table(
        ["Seconds", *(f"{rows:,} × {width}" for rows, width in SHAPES)],
        ([name, *(f"{result[name]:.3g}" for result in results.values())] for name in results[SHAPES[0]]),
    )
    (few, width), (many, _) = SHAPES[0], SHAPES[2]
    per_row = (peaks[many, width] - peaks[few, width]) / (many - few)
    print(f"Peak memory a row: {per_row:.0f} bytes, {per_row / (4 * (2 * width + ACTIONS + 2)):.2f}× its float32 size")
