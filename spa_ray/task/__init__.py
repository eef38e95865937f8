"""Checking settings, data and env against each other, before Ray starts or training begins."""

from spa_ray.task.preparing import Task, prepare
from spa_ray.task.site import Site

__all__ = ["Site", "Task", "prepare"]
