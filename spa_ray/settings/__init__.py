"""One typed schema behind the settings file, the flags and Python."""

from spa_ray.settings.schema import Settings
from spa_ray.settings.sources import flatten, make_settings, read_settings_file

__all__ = ["Settings", "flatten", "make_settings", "read_settings_file"]
