"""`spa-ray demo`: the whole loop on a dataset that it makes itself."""

import os
import tempfile
from contextlib import closing
from pathlib import Path
from typing import Any

from spa_ray.data.loading import load_dataset
from spa_ray.envs.simulators import PointMaze
from spa_ray.runs.display import Display
from spa_ray.runs.evaluation import open_seat
from spa_ray.runs.folder import Run
from spa_ray.runs.maze_logs import DEMO_LOG
from spa_ray.runs.training import train
from spa_ray.settings import flatten, make_settings, read_settings_file

SETTINGS_FILE = Path(__file__).with_name("demo.yaml")


def demo(config: str | os.PathLike[str] | None = None, *, dry_run: bool = False, **overrides: Any) -> Run:
    given = read_settings_file(SETTINGS_FILE) | (read_settings_file(config) if config else {}) | flatten(overrides)
    seed, display = make_settings(given).seed, Display()
    out = Run.at(str(given.setdefault("out", f"runs/demo-{seed}"))).path
    with tempfile.TemporaryDirectory() as scratch:
        if given.get("dataset") is None:
            given["dataset"] = out / "dataset"
            if not given["dataset"].exists():
                display.say("Logging a controller in PointMaze large, with the goal's corner left out ...")
                given["dataset"] = Path(scratch) / "dataset" if dry_run else given["dataset"]
                DEMO_LOG.write(given["dataset"], seed)
        run = train(dry_run=dry_run, **given)
    if not dry_run:
        _draw(run, given["dataset"], display)
    return run


def _draw(run: Run, dataset: Path, display: Display) -> None:
    from spa_ray.reports.maze import draw_maze_run

    with closing(open_seat(run)) as seat:
        seat.layout = run.policy.layout
        if isinstance((world := seat.world).simulator, PointMaze):
            harvests = run.load_checkpoint().harvests
            figure = draw_maze_run(world, load_dataset(dataset), harvests, run.policy, run.settings, run.summary)
            figure.savefig(run.path / "demo.png", dpi=110)
            display.table({"Picture": str(run.path / "demo.png")})
