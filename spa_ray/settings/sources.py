"""From files, flags and Python values to checked settings."""

import io
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from ruamel.yaml import YAML, YAMLError

from spa_ray.errors import UserError, suggest
from spa_ray.settings.schema import FIELDS, MAPPINGS, SECTIONS, Settings
from spa_ray.storage import is_address

Values = dict[str, Any]
"""Settings by dotted name, not yet checked."""


def unknown_setting(name: str) -> UserError:
    """Make the error for a name that is not in the schema."""
    elsewhere = [known for known in FIELDS if known.rpartition(".")[2] == name.rpartition(".")[2]]
    hint = f" Did you mean {' or '.join(elsewhere)}?" if elsewhere else suggest(name, [*FIELDS, *SECTIONS])
    return UserError(f"There is no setting named {name}.{hint} `spa-ray train --help` lists them all.")


def is_setting(name: str) -> bool:
    """Take one entry of a mapping too, such as `env_kwargs.speed`."""
    return name in FIELDS or name.rpartition(".")[0] in MAPPINGS


def flatten(values: Mapping[str, Any] | Settings) -> Values:
    """Give nested settings their dotted names, and refuse names that do not exist."""
    flat: Values = {}
    for key, value in (values.model_dump() if isinstance(values, Settings) else values).items():
        entries: Iterable[tuple[str, Any]] = [(str(key), value)]
        if key in SECTIONS:
            if not isinstance(value, Mapping | None):
                example = next(name for name in FIELDS if name.startswith(f"{key}."))
                raise UserError(f"{key} is a group of settings, such as {example}, so it cannot be {value!r}.")
            entries = [(f"{key}.{inner}", item) for inner, item in (value or {}).items()]
        for name, item in entries:
            if not is_setting(name):
                raise unknown_setting(name)
            if name in flat:
                raise UserError(f"{name} is given twice. Remove one.")
            flat[name] = item
    return flat


def make_settings(*layers: Mapping[str, Any] | Settings) -> Settings:
    """Check settings, nested or dotted. Later layers override earlier ones."""
    flat: Values = {}
    for name, value in (entry for layer in layers for entry in flatten(layer).items()):
        mapping, _, key = name.rpartition(".")
        flat |= {mapping: {**flat.get(mapping, {}), key: value}} if mapping in MAPPINGS else {name: value}
    nested: dict[str, Any] = {}
    for name, value in flat.items():
        section, _, key = name.rpartition(".")
        (nested.setdefault(section, {}) if section else nested)[key] = value
    try:
        return Settings.model_validate(nested)
    except ValidationError as error:
        raise UserError(_explain(error, flat)) from None


def stored_settings(values: Mapping[str, Any]) -> Settings:
    """Read a run's own settings. They name every one that there was, so a run that lacks `averaging` had none."""
    return make_settings({"finetune.averaging": 0}, values)


def _explain(error: ValidationError, given: Values) -> str:
    demands: dict[str, list[str]] = {}
    for fault in error.errors():
        name = ".".join(map(str, fault["loc"][: 2 if fault["loc"][0] in SECTIONS else 1]))
        demand = fault["msg"].removeprefix("Value error, ")
        in_region = len(fault["loc"]) > 3 and isinstance(fault["loc"][2], int) and isinstance(fault["loc"][3], str)
        place = f" ({fault['loc'][3]})" if in_region else ""
        demands.setdefault(name, []).append(demand[0].lower() + demand[1:] + place)
    return "\n".join(f"{name} cannot be {given[name]!r}: {', or '.join(wanted)}." for name, wanted in demands.items())


def read_settings_file(path: str | os.PathLike[str]) -> Values:
    """Read a YAML file. Paths in it are relative to the file."""
    path = Path(path).expanduser()
    try:
        content = YAML(typ="safe", pure=True).load(path)
    except OSError as error:
        raise UserError(f"Cannot read the settings file {path}: {error.strerror}. Check the path.") from error
    except YAMLError as error:
        fault = str(error).partition("To suppress this check")[0].strip()
        raise UserError(f"{path} is not valid YAML. Correct it here:\n{fault}") from error
    if not isinstance(content, Mapping | None):
        raise UserError(f"{path} should hold `name: value` lines, as the files in configs/ do.")
    values = flatten(content or {})
    for name in values.keys() & {"dataset", "collect.starts"}:
        values[name] = anchor(values[name], path.parent)
    for name in ("out", "start.run"):
        if isinstance(values.get(name), str) and not is_address(values[name]):
            values[name] = str(path.parent / Path(values[name]).expanduser())
    return values


def anchor(dataset: Any, folder: Path) -> Any:
    """Make the datasets that lie in `folder` absolute. Anything else, such as a Minari id, stays as it is."""
    if isinstance(dataset, list):
        return [anchor(source, folder) for source in dataset]
    if isinstance(dataset, str | Path) and dataset and (path := folder / Path(dataset).expanduser()).exists():
        return str(path.resolve())
    return dataset


def parse_flag(name: str, text: str) -> Any:
    """Read a flag's value. Only null, lists, mappings and their entries need reading: the schema converts the rest."""
    if text == "null":
        return None
    if (text.startswith(("[", "{")) and name not in ("out", "start.run")) or name not in FIELDS:
        try:
            return YAML(typ="safe", pure=True).load(text)
        except YAMLError as error:
            raise UserError(f"Cannot read --{name} {text}. Write it as [1, 2] or {{key: value}}, in quotes.") from error
    return text


def parse_grid(axes: Iterable[str]) -> dict[str, list[Any]]:
    """Read the values of `--grid`, each as `name=first,second`."""
    grid = {}
    for axis in axes:
        name, equals, values = (part.strip() for part in axis.partition("="))
        if not equals:
            raise UserError(f"Cannot read --grid {axis}. Write it without spaces, as finetune.eta=0.1,0.3,1.")
        if name in grid:
            raise UserError(f"--grid gives {name} twice. Put all its values in one list.")
        grid[name] = parse_flag(name, f"[{values}]")
    return grid


def to_yaml(settings: Settings) -> str:
    """Write settings as a file that `read_settings_file` reads back."""
    yaml, text = YAML(typ="safe", pure=True), io.StringIO()
    yaml.default_flow_style = False
    yaml.representer.sort_base_mapping_type_on_output = False
    yaml.dump(settings.model_dump(mode="json"), text)
    return text.getvalue()
