"""The user's own code, named as `module:function`."""

import functools
import importlib
import traceback
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

from spa_ray.errors import UserError, suggest


def name_of(function: Any) -> str:
    """Return the name under which `load_function` finds a function, if it stands at the top of a module."""
    if isinstance(function, functools.partial):
        return f"{name_of(function.func)}.partial"
    named = function if hasattr(function, "__qualname__") else type(function)
    return f"{named.__module__}:{named.__qualname__}"


def load_module(module: str, purpose: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise UserError(
            f"Cannot import {module} for {purpose}: {error}. Install it, or run from the folder that holds it."
        ) from error
    except Exception as error:
        raise UserError(f"Cannot import {module} for {purpose}: {describe(error)}. Correct the module.") from error


def load_function(name: str, purpose: str) -> Callable[..., Any]:
    module, _, attribute = name.partition(":")
    if not module or not attribute.isidentifier():
        raise UserError(f"{purpose} is {name}. Give a `module:function` that is defined at the top of its module.")
    home = load_module(module, purpose)
    if not callable(function := getattr(home, attribute, None)):
        raise UserError(f"{module} has no function {attribute}, which {purpose} names.{suggest(attribute, dir(home))}")
    return function


def describe(error: BaseException) -> str:
    """Put an error from the user's code on one line, with the last place outside spa-ray that it passed."""
    ours = Path(__file__).parent
    frames = [f for f in traceback.extract_tb(error.__traceback__) if not Path(f.filename).is_relative_to(ours)]
    place = f" (in {frames[-1].name}, {frames[-1].filename}:{frames[-1].lineno})" if frames else ""
    return f"{type(error).__name__}: {error}{place}"
