"""Refusing data that cannot fit, before any of it is read."""

from pathlib import Path

import psutil

from spa_ray.errors import UserError

_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def check_fits(name: str, size: float) -> None:
    """`size` is the bytes that the data declares that it needs."""
    free = psutil.virtual_memory().available + psutil.swap_memory().free
    if _CONTAINER_LIMIT.exists() and (limit := _CONTAINER_LIMIT.read_text().strip()).isdigit():
        free = min(free, int(limit))
    if size > free:
        raise UserError(
            f"{name} needs {size / 1e9:,.1f} GB of memory, but {free / 1e9:,.1f} GB are free. "
            "Use a part of it, or a larger machine."
        )
