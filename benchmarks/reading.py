"""Reading logs: `inspect` against Minari's own iterator, and tables against pandas."""

import contextlib
import io
import tempfile
from pathlib import Path

import gymnasium as gym
import minari
import numpy as np
import pandas as pd
from minari.data_collector import EpisodeBuffer
from minari.dataset.minari_storage import MinariStorage

import spa_ray
from benchmarks.contestants import ACTIONS, OBSERVATIONS
from benchmarks.timing import command, interleave, print_table, ratio, spread, timed

# Episodes, the steps of each, the storage, and whether there are infos. The second is shaped like D4RL's PointMaze.
DATASETS = [
    (1000, 1000, "hdf5", False),
    (13_210, 76, "hdf5", True),
    (1000, 1000, "arrow", False),
    (10_000, 1000, "hdf5", False),
]
ITERATE = "import minari, sys\nfor episode in minari.MinariDataset(sys.argv[1]).iterate_episodes(): pass"


def write_minari(folder: Path, episodes: int, steps: int, form: str, infos: bool) -> None:
    rng, spaces = (
        np.random.default_rng(0),
        (gym.spaces.Box(-np.inf, np.inf, (OBSERVATIONS,), np.float64), gym.spaces.Box(-1, 1, (ACTIONS,))),
    )
    storage = MinariStorage.new(folder, *spaces, data_format=form)
    storage.update_metadata({"dataset_id": "benchmarks/log-v0", "minari_version": minari.__version__})
    storage.update_episodes(
        EpisodeBuffer(
            observations=rng.standard_normal((steps + 1, OBSERVATIONS)),
            actions=rng.random((steps, ACTIONS), dtype=np.float32),
            rewards=rng.random(steps),
            terminations=np.zeros(steps, dtype=bool),
            truncations=np.arange(steps) == steps - 1,
            infos={name: rng.random((steps + 1, 2)) for name in ("qpos", "qvel", "goal", "success") if infos},
        )
        for _ in range(episodes)
    )


def against_minari(folder: Path) -> list[str]:
    def inspect() -> None:
        with contextlib.redirect_stdout(io.StringIO()):
            spa_ray.inspect(folder)

    measures = {
        "command": lambda: command("-m", "spa_ray", "inspect", folder)[0],
        "script": lambda: command("-c", ITERATE, folder)[0],
        "call": lambda: timed(inspect),
        "loop": lambda: timed(lambda: sum(1 for _ in minari.MinariDataset(folder).iterate_episodes())),
    }
    seconds, peak = interleave(measures, 3), command("-m", "spa_ray", "inspect", folder)[1]
    ratios = ratio(seconds["script"], seconds["command"]), ratio(seconds["loop"], seconds["call"])
    return [
        spread(seconds["command"], ".1f"),
        ratios[0],
        spread(seconds["call"], ".1f"),
        ratios[1],
        f"{peak / 1e6:,.0f}",
    ]


def against_pandas(path: Path, rows: int = 1_000_000) -> list[str]:
    names = [f"sensor {i}" for i in range(8)]
    frame = pd.DataFrame(np.random.default_rng(0).standard_normal((rows, 8)).round(4), columns=names)
    frame["time"], is_csv = pd.date_range("2026-01-01", periods=rows, freq="s"), path.suffix == ".csv"
    (frame.to_csv if is_csv else frame.to_parquet)(path, index=False)
    columns = {"time": "time", "observations": names[:5], "actions": names[5:7], "reward": names[7]}
    measures = {
        "ours": lambda: timed(lambda: spa_ray.load_dataset(path, **columns)),
        "pandas": lambda: timed(lambda: pd.read_csv(path, parse_dates=["time"]) if is_csv else pd.read_parquet(path)),
    }
    return [path.suffix, *(spread(own, ".2f") for own in interleave(measures, 3).values())]


def measure_minari(episodes: int, steps: int, form: str, infos: bool) -> list[str]:
    with tempfile.TemporaryDirectory() as scratch:
        write_minari(Path(scratch), episodes, steps, form, infos)
        return [f"{episodes:,} × {steps:,}, {form}" + ", with infos" * infos, *against_minari(Path(scratch))]


if __name__ == "__main__":
    header = ["Episodes × steps", "Command, s", "Minari's ÷ ours", "Call, s", "Minari's ÷ ours", "Peak, MB"]
    print_table(header, (measure_minari(*dataset) for dataset in DATASETS))
    with tempfile.TemporaryDirectory() as folder:
        tables = (against_pandas(Path(folder, name)) for name in ("log.csv", "log.parquet"))
        print_table(["A million rows", "`load_dataset`, s", "pandas, s"], tables)
