"""How the user hears of what is wrong."""

import warnings
from collections.abc import Iterable
from difflib import get_close_matches


class UserError(ValueError):
    """Its message names the cause and the remedy. The command prints it and exits with status 2."""


class EnvError(UserError):
    """The env raised an error, hung, or returned what no row may hold."""


class DamageError(UserError):
    """A stored file is missing, or is not as it was written."""


class Note(UserWarning):
    """Something that the user should know, and that does not stop the work."""


def note(text: str) -> None:
    warnings.warn(text, Note, stacklevel=2)


def suggest(name: str, known: Iterable[str]) -> str:
    """Return a sentence that offers the nearest known name, or nothing if none is near."""
    nearest = get_close_matches(name, list(known), n=1)
    return f" Did you mean {nearest[0]}?" if nearest else ""
