"""Print docs/settings.md from the schema."""

import json
from typing import Any, Literal, get_args, get_origin

from spa_ray.settings.changes import kind
from spa_ray.settings.schema import FIELDS

_INTRODUCTION = """\
# Settings

<!-- `make docs` writes this page from spa_ray/settings/. -->

A setting has one name in the file, on the command line and in Python. Flags override the file.

| Where | Example |
|---|---|
| A YAML file, given as `--config FILE` or `config=FILE` | `finetune: {eta: 0.5}` |
| A flag | `--finetune.eta 0.5`, `--network.hidden "[64, 64]"`, `--collect.budget null`, `--env_kwargs.speed 2` |
| Python | `spa_ray.train(..., finetune={"eta": 0.5})`, `SPAConfig().settings(finetune={"eta": 0.5})` |

In a file, `out` and `start.run` are relative to the file, and so is a `dataset` or `collect.starts` that
exists beside it. Counts may be written as `1e6`. An unknown or repeated name is an error.

When a run [resumes](runs.md), an *operational* setting may change, an
*extendable* one may grow, and the rest must stay.

| Setting | Default | Meaning | On resuming |
|---|---|---|---|
"""


def default(name: str) -> str:
    """Write a setting's default as it would be typed."""
    return json.dumps(FIELDS[name].default).strip('"')


def meaning(name: str) -> str:
    """Describe a setting, with its choices."""
    annotation: Any = FIELDS[name].annotation
    parts = [annotation, *(part for part in get_args(annotation) if part is not type(None))]
    literal = get_origin(parts[0]) is Literal or (len(parts) == 2 and get_origin(parts[1]) is Literal)
    choices = [f"`{choice}`" for part in parts if get_origin(part) is Literal for choice in get_args(part)]
    return f"{FIELDS[name].description} One of {', '.join(choices)}." if literal else str(FIELDS[name].description)


def manual() -> str:
    rows = (
        f"| `{name}` | `{default(name)}` | {meaning(name)} | {kind(name).replace('fixed', '')} |\n" for name in FIELDS
    )
    return _INTRODUCTION + "".join(rows)


if __name__ == "__main__":
    print(manual(), end="")
