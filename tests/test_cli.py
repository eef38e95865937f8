"""The `spa-ray` command, in processes of its own."""

import os
import pty
import signal
import subprocess
import sys
from contextlib import suppress

import lab
import numpy as np
import pytest
from helpers import SMALL, command, flags
from matplotlib.image import imread

from spa_ray.cli import main
from spa_ray.runs.folder import Run


def loaded_by(code):
    script = (
        f"import sys\ntry:\n    {code}\nfinally:\n    print(*sorted({{'torch', 'ray'}} & sys.modules.keys()), end='|')"
    )
    return subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout.rpartition("\n")[2]


@pytest.mark.parametrize("arguments", [["--help"], ["train", "--help"], ["train", "--dataset", "none.npz"]])
def test_help_and_mistakes_load_neither_torch_nor_ray(arguments):
    assert loaded_by(f"import spa_ray.cli; spa_ray.cli.main({arguments})") == "|"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--dataset none.npz", "none.npz does not exist"),
        ("--dataset lab/none-v0", "minari download lab/none-v0"),
        ("--env Hoper-v5", "Did you mean: `Hopper`"),
        ("--env nowhere:Arm-v0", "Cannot import nowhere"),
        ("--env Hopper-v5", "has 3 observation dimensions, but Hopper-v5 has 11"),
        ("--env Pendulum-v1", "has 2 action dimensions, but Pendulum-v1 has 1"),
        ("--env CartPole-v1", "continuous actions"),
        ("--env null", "names no env"),
        ("--finetune.etaa 1", "Did you mean finetune.eta?"),
        ("--finetune.eta high", "finetune.eta cannot be 'high'"),
        ("--network.hidden 64 64", "64 follows no flag"),
        ("--config none.yaml", "Cannot read the settings file"),
        ("--collect.budget 10", "--collect.strategy reset"),
        ("--collect.coordinates [3]", "names column 3"),
        ("--env_kwargs {speed:}", "Cannot build the env Tanks-v0"),
    ],
)
def test_a_mistake_exits_with_2_and_its_cause(tanks_log, tmp_path, capsys, arguments, message):
    dataset = [] if "--dataset" in arguments else ["--dataset", tanks_log]
    assert main(["train", *dataset, "--env", "lab:Tanks-v0", "--out", str(tmp_path / "run"), *arguments.split()]) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "run").exists()


def test_actions_outside_the_bounds_are_refused_with_their_row(tmp_path, capsys):
    log = lab.random_log(1)
    log["actions"][7, 1] = 3
    np.savez(tmp_path / "log.npz", **log)
    assert main(["train", "--dataset", str(tmp_path / "log.npz"), "--env", "lab:Tanks-v0"]) == 2
    assert "row 7: column 1 is 3" in capsys.readouterr().err


def test_sigterm_leaves_a_checkpoint_and_the_same_command_finishes_on_a_terminal(tanks_log, tmp_path):
    run = Run(tmp_path / "[bold]run")
    settings = SMALL | {"dataset": tanks_log, "env": "lab:Tanks-v0", "out": run.path, "finetune.env_steps": 1000}
    process = command("train", *flags(settings))
    next(line for line in process.stdout if "finetune," in line)
    process.send_signal(signal.SIGTERM)
    assert "Repeat the command" in process.communicate()[1]
    assert process.returncode != 0
    assert 0 < run.load_checkpoint().progress.ledger.env_steps < 1000

    screen, terminal = pty.openpty()
    process = command("train", *flags(settings), stdout=terminal, env=os.environ | {"TERM": "xterm", "COLUMNS": "120"})
    os.close(terminal)
    shown = b""
    with suppress(OSError):  # Linux reports the end of a terminal's output as an error.
        while chunk := os.read(screen, 4096):
            shown += chunk
    assert process.wait() == 0
    assert all(text in shown.decode() for text in ("Resuming", "━", "updates/s", "left", str(run.path)))
    assert run.summary["env_steps"] == 1000
    assert loaded_by(f"import spa_ray; spa_ray.load_policy({str(run.path)!r})([0, 0, 0]); print()") == "|"
    assert "95% interval" in command("evaluate", run.path, "--episodes", 3).communicate()[0]


def test_the_demo_runs_with_two_workers_and_draws_its_picture(tmp_path):
    settings = SMALL | {"resources.workers": 2, "collect.budget": 50, "out": tmp_path}
    out, errors = command("demo", *flags(settings)).communicate()
    summary = Run(tmp_path).summary
    assert "Success" in out, errors
    assert "Traceback" not in errors
    assert 0 < summary["cost_spent"] <= summary["budget"] == 50
    assert summary["offline_success"] <= 0.5
    assert imread(tmp_path / "demo.png").std() > 0.05
