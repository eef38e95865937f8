"""The `spa-ray` command. Each subcommand imports what it needs, so that help and mistakes are answered at once."""

import argparse
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import spa_ray
from spa_ray.errors import UserError, suggest

_COMMANDS = {
    "demo": "make a maze dataset with the goal's corner missing, then learn to reach the goal within a budget",
    "inspect": "describe a dataset, and check it against its env as `train` would",
    "train": "pre-train on a dataset and fine-tune in its env; repeat the command to resume",
    "sweep": "train a grid of settings with several seeds on Tune, and compare them; repeat the command to resume",
    "plan": "choose the starts that are most worth a budget, and write them as a plan with a picture",
    "collect": "carry a plan out with the policy of a run, and write a Minari dataset",
    "evaluate": "run the policy of a run on new episodes",
    "report": "write one HTML page of curves and tables for a run, several runs or a sweep",
    "export": "write the policy of a run as an ONNX file, with its scaling inside",
}
_KEPT = dict.fromkeys(("demo", "train", "sweep"), "Repeat the command to resume from the last checkpoint.")
_KEPT["collect"] = "The dataset keeps the rollouts that were finished."
_TAKE_SETTINGS = ("demo", "inspect", "train", "sweep", "plan")
_READS_DATA = ("env", "env_kwargs", "data")
_PLANS = (
    "strategy",
    "budget",
    "cost",
    "coordinates",
    "step_cost",
    "home",
    "sensitive",
    "forbidden",
    "starts",
    "uncertainty",
    "candidates",
    "rollout_steps",
)
_SHOWN = {
    "inspect": _READS_DATA,
    "plan": ("dataset", *_READS_DATA, "seed", "resources.workers", *(f"collect.{name}" for name in _PLANS)),
}
"""The settings, and groups of them, in the help of the commands that use only some."""


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    sys.path.append(str(Path.cwd()))  # For `--env module:Id`, with the module in the current folder.
    warnings.formatwarning = lambda message, *_: f"Warning: {message}\n"
    try:
        return _run(arguments)
    except UserError as error:
        print(f"Error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print(f"Interrupted. {_KEPT.get(arguments[0], '')}".strip(), file=sys.stderr)
        return 130


def _run(arguments: list[str]) -> int:
    namespace, unknown = _parser(arguments).parse_known_args(arguments)
    options = vars(namespace)
    command = options.pop("command")
    if "config" in options:
        options = _read_settings(options, unknown)
    elif unknown:
        raise UserError(
            f"{command} does not take {unknown[0]}.{suggest(unknown[0], (f'--{name}' for name in options))}"
        )

    if command == "demo":
        from spa_ray.runs.demo import demo

        demo(**options)
    elif command == "evaluate":
        from spa_ray.runs.display import Display

        Display().evaluation(spa_ray.evaluate(**options))
    elif command == "export":
        print(spa_ray.export(**options))
    elif command == "report":
        print(spa_ray.report(*options["runs"], out=options["out"]))
    elif command == "sweep":
        from spa_ray.settings.sources import parse_grid

        return 1 if spa_ray.sweep(**options | {"grid": parse_grid(options["grid"])}).failures else 0
    else:
        getattr(spa_ray, command)(**options)
    return 0


def _parser(arguments: list[str]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="spa-ray", description="Turn logged data and a limited budget of new interaction into a better policy."
    )
    subparsers = parser.add_subparsers(dest="command", required=True)
    commands = {
        name: subparsers.add_parser(name, help=text, description=text, allow_abbrev=False)
        for name, text in _COMMANDS.items()
    }
    for name in _TAKE_SETTINGS:
        commands[name].add_argument("--config", metavar="FILE", help="a YAML file of settings, which flags override")
    for name in ("demo", "train", "sweep"):
        commands[name].usage = "%(prog)s [--config FILE] [--dry-run] [--SETTING VALUE ...]"
        commands[name].add_argument("--dry-run", action="store_true", help="check the inputs and print the bill")
        commands[name].add_argument(
            "--from",
            dest="start.run",
            metavar="RUN",
            action="append",
            default=argparse.SUPPRESS,
            help="see --start.run",
        )
    for name in ("train", "sweep", "plan"):
        commands[name].add_argument(
            "--candidates",
            dest="collect.starts",
            metavar="FILE",
            action="append",
            default=argparse.SUPPRESS,
            help="see --collect.starts",
        )
    commands[
        "plan"
    ].usage = "%(prog)s --dataset DATASET --collect.budget X [--candidates FILE] [--out FILE] [--SETTING VALUE ...]"
    commands["plan"].epilog = "The plan goes to --out, by default plan.json, and its picture beside it."
    commands["plan"].add_argument(
        "--margin",
        type=float,
        metavar="X",
        help="set aside for each journey from a stop; default: how far the log moves in one rollout",
    )
    commands["sweep"].usage = "%(prog)s --grid SETTING=A,B,... [--seeds N] [--config FILE] [--SETTING VALUE ...]"
    sweep = commands["sweep"].add_argument
    sweep("--grid", nargs="+", action="extend", default=[], metavar="SETTING=A,B", help="several give all combinations")
    sweep("--seeds", type=int, default=1, metavar="N", help="seeds for each combination, counted up from --seed")
    sweep("--asha", action="store_true", help="stop the worse trials early")
    sweep("--parallel", type=int, metavar="N", help="the most trials at once; default: as many as fit")
    commands["inspect"].usage = "%(prog)s [DATASET ...] [--config FILE] [--env ID] [--data.SETTING VALUE ...]"
    commands["inspect"].add_argument("sources", nargs="*", metavar="DATASET", help="default: that of --config")
    commands["inspect"].add_argument("--dropped", metavar="FILE", help="list every dropped row in this CSV file")
    for name in ("collect", "evaluate", "export"):
        commands[name].add_argument("run", help="the run's folder")
    for name in ("collect", "evaluate"):
        commands[name].add_argument("--env", metavar="ID", help="default: the env of the run")
    commands["collect"].add_argument("--plan", required=True, metavar="FILE", help="what `spa-ray plan` wrote")
    commands["collect"].add_argument("--id", required=True, help="the new dataset's, such as lab/arm-extra-v0")
    commands["report"].add_argument("runs", nargs="+", metavar="RUN", help="the folder of a run or of a sweep")
    commands["report"].add_argument(
        "--out", metavar="FILE", help="default: report.html, inside RUN if there is just one"
    )
    commands["export"].add_argument("file", help="the ONNX file to write")
    evaluate = commands["evaluate"].add_argument
    evaluate("--episodes", type=int, metavar="N", help="default: as many as in training")
    evaluate("--baseline", metavar="MODULE:FUNCTION", help="a controller to compare with, on the same episodes")
    evaluate("--video", metavar="FILE", help="film the first episode, as .mp4 or .gif")
    if arguments and arguments[0] in _TAKE_SETTINGS:
        _add_settings(commands[arguments[0]], arguments)
    return parser


def _add_settings(parser: argparse.ArgumentParser, arguments: list[str]) -> None:
    from spa_ray.settings.manual import default, meaning
    from spa_ray.settings.schema import FIELDS
    from spa_ray.settings.sources import is_setting

    group, command = parser.add_argument_group("settings"), arguments[0]
    typed = (argument[2:].partition("=")[0] for argument in arguments if argument.startswith("--"))
    for name in dict.fromkeys([*FIELDS, *filter(is_setting, typed)]):
        text = argparse.SUPPRESS
        if name in FIELDS and {name, name.partition(".")[0]} & {*_SHOWN.get(command, [name])}:
            text = meaning(name).replace("%", "%%") + ("" if command == "demo" else f" [{default(name)}]")
        group.add_argument(f"--{name}", metavar="X", action="append", default=argparse.SUPPRESS, help=text)


def _read_settings(options: dict[str, Any], unknown: list[str]) -> dict[str, Any]:
    from spa_ray.settings.sources import is_setting, parse_flag, unknown_setting

    if unknown and unknown[0].startswith("--"):
        raise unknown_setting(unknown[0].removeprefix("--").partition("=")[0])
    if unknown:
        raise UserError(f'{unknown[0]} follows no flag. Write `--name value`, and a list as `--name "[1, 2]"`.')
    sources = options.pop("sources", None)
    if len(options.get("dataset", ())) + bool(sources) > 1:
        raise UserError('The dataset is given twice. For several, write --dataset "[first, second]".')
    read = {name: parse_flag(name, given[-1]) if is_setting(name) else given for name, given in options.items()}
    return read | {"dataset": sources} if sources else read
