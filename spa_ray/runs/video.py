"""Filming an episode, with or without a display."""

import os
import sys
from pathlib import Path
from typing import Any

import numpy as np

from spa_ray.envs.world import World
from spa_ray.errors import UserError
from spa_ray.plugins import describe
from spa_ray.workers.episodes import Controller, Episode, play

MOST_FPS = 30
"""An env that steps faster than this is filmed at every few steps, so that the video keeps its pace."""
_WITHOUT_DISPLAY = {"MUJOCO_GL": "egl", "SDL_VIDEODRIVER": "dummy", "SDL_AUDIODRIVER": "dummy"}


def check_video_file(name: str | os.PathLike[str]) -> Path:
    path = Path(name).expanduser()
    if path.suffix.lower() not in (".mp4", ".gif") or not path.parent.is_dir():
        raise UserError(f"Cannot write a video to {path}. Name an .mp4 or .gif file in a folder that exists.")
    if sys.platform == "linux" and not os.environ.get("DISPLAY"):
        for variable, value in _WITHOUT_DISPLAY.items():
            os.environ.setdefault(variable, value)
    return path


def film(world: World, controller: Controller, seed: int, path: Path) -> Episode:
    import imageio.v2 as imageio

    rate = world.env.metadata.get("render_fps") or MOST_FPS
    stride, first_step = -(-rate // MOST_FPS), world.steps
    options: Any = {"fps": rate / stride, "macro_block_size": 2}
    if path.suffix.lower() == ".gif":
        options = {"duration": 1000 * stride / rate}
    partial = path.with_name(f".partial.{path.name}")
    try:
        with imageio.get_writer(partial, **options) as writer:

            def act(observation: Any) -> np.ndarray:
                if (world.steps - first_step) % stride == 0:
                    writer.append_data(_frame(world))
                return controller(observation)

            episode = play(world, act, seed)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    return episode


def _frame(world: World) -> np.ndarray:
    advice = "Its `render` must return an RGB array. MuJoCo needs EGL to draw without a display (libegl1 on Debian)."
    try:
        frame = np.asarray(world.env.render())
    except Exception as error:
        raise UserError(f"{world.name} cannot be filmed: {describe(error)}. {advice}") from error
    if frame.ndim != 3:
        raise UserError(f"{world.name} cannot be filmed. {advice}")
    return frame
