"""The `spa-ray` command. Each subcommand imports what it needs, so that help and mistakes are answered at once."""

import argparse
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from spa_ray.errors import UserError, suggest

_COMMANDS = {
    "demo": "make a maze dataset with the goal's corner missing, then learn to reach the goal within a budget",
    "train": "pre-train on a dataset and fine-tune in its env; repeat the command to resume",
    "evaluate": "run the policy of a run on new episodes",
}


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    sys.path.append(str(Path.cwd()))  # For `--env module:Id`, with the module in the current folder.
    warnings.formatwarning = lambda message, *_: f"Warning: {message}\n"
    try:
        _run(arguments)
    except UserError as error:
        print(f"Error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("Interrupted. Repeat the command to resume from the last checkpoint.", file=sys.stderr)
        return 130
    return 0


def _run(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(
        prog="spa-ray", description="Turn logged data and a limited budget of new interaction into a better policy."
    )
    subparsers = parser.add_subparsers(dest="command", required=True)
    commands = {
        name: subparsers.add_parser(name, help=text, description=text, allow_abbrev=False)
        for name, text in _COMMANDS.items()
    }
    commands["evaluate"].add_argument("run", help="the run's folder")
    commands["evaluate"].add_argument("--episodes", type=int, metavar="N", help="default: as many as in training")
    if arguments[:1] in (["demo"], ["train"]):
        _add_settings(commands[arguments[0]], show_defaults=arguments[0] == "train")
    namespace, unknown = parser.parse_known_args(arguments)
    options = vars(namespace)
    command = options.pop("command")
    if command == "evaluate":
        if unknown:
            raise UserError(f"evaluate does not take {unknown[0]}.{suggest(unknown[0], ['--episodes'])}")
        _evaluate(**options)
    else:
        _train(command, options, unknown)


def _add_settings(parser: argparse.ArgumentParser, show_defaults: bool) -> None:
    from spa_ray.settings.manual import default, meaning
    from spa_ray.settings.schema import FIELDS

    parser.usage = "%(prog)s [--config FILE] [--dry-run] [--SETTING VALUE ...]"
    parser.add_argument("--config", metavar="FILE", help="a YAML file of settings, which flags override")
    parser.add_argument("--dry-run", action="store_true", help="check the inputs and print the bill")
    group = parser.add_argument_group("settings")
    for name in FIELDS:
        text = meaning(name) + (f" [{default(name)}]" if show_defaults else "")
        group.add_argument(
            f"--{name}", metavar="X", action="append", default=argparse.SUPPRESS, help=text.replace("%", "%%")
        )


def _train(command: str, options: dict[str, Any], unknown: list[str]) -> None:
    from spa_ray.settings.sources import parse_flag, unknown_setting

    if unknown and unknown[0].startswith("--"):
        raise unknown_setting(unknown[0].removeprefix("--").partition("=")[0])
    if unknown:
        raise UserError(f'{unknown[0]} follows no flag. Write `--name value`, and a list as `--name "[1, 2]"`.')
    config, dry_run = options.pop("config"), options.pop("dry_run")
    if len(options.get("dataset", ())) > 1:
        raise UserError('--dataset is given twice. To train on several, write --dataset "[first, second]".')
    settings = {name: parse_flag(name, texts[-1]) for name, texts in options.items()}
    if command == "demo":
        from spa_ray.runs.demo import demo

        demo(config, dry_run=dry_run, **settings)
    else:
        from spa_ray.runs.training import train

        train(config, dry_run=dry_run, **settings)


def _evaluate(run: str, episodes: int | None) -> None:
    from spa_ray.runs.display import Display
    from spa_ray.runs.evaluation import evaluate

    Display().evaluation(evaluate(run, episodes))
