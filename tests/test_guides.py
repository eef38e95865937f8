"""The guides' own commands, run as they stand on a copy of the examples."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import onnx
import pytest
from helpers import command

from spa_ray.runs.folder import Run

ROOT = Path(__file__).parent.parent


@pytest.fixture
def follow(tmp_path):
    shutil.copytree(ROOT / "examples/heater", tmp_path, dirs_exist_ok=True, ignore=shutil.ignore_patterns("runs"))
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}

    def run(page):
        printed = ""
        for language, code in re.findall(
            r"```(bash|python)\n(.*?)```", (ROOT / "docs" / page).read_text("utf-8"), re.S
        ):
            program = ["bash", "-ec", code] if language == "bash" else [sys.executable, "-c", code]
            process = subprocess.run(program, cwd=tmp_path, env=environment, capture_output=True, text=True)
            assert process.returncode == 0, process.stderr
            printed += process.stdout
        return printed

    return run


def test_from_a_csv_to_an_onnx_file_that_beats_the_thermostat(follow, tmp_path):
    printed = follow("own-data.md")
    assert "log and env agree" in printed
    assert "agree" in command("inspect", "--config", tmp_path / "heater.yaml").communicate()[0]  # From elsewhere.
    assert float(re.search(r"Gain .*interval: (\S+)", printed)[1]) > 0
    facts = {entry.key: json.loads(entry.value) for entry in onnx.load(tmp_path / "heater.onnx").metadata_props}
    assert (facts["observation_names"], facts["action_names"]) == (["inside", "outside"], ["power"])


def test_an_own_loss_is_compiled_logged_and_swept(follow, tmp_path):
    settings = tmp_path / "heater.yaml"
    settings.write_text(re.sub(r"(updates|env_steps): \d+", r"\1: 200", settings.read_text()))
    printed, run = follow("own-loss.md"), Run(tmp_path / "runs/huber")
    assert (run.settings.learner.compile, run.settings.finetune.actor_loss_args) == (True, {"delta": 0.2})
    narrow, wide = sorted((float(line.split()[-1]) for line in printed.splitlines()[-2:]), reverse=True)
    assert narrow > run.metrics[-1]["loss/far"] > wide
