from pathlib import Path

import pytest

from spa_ray import UserError
from spa_ray.settings import flatten, make_settings, read_settings_file
from spa_ray.settings.changes import refused_changes
from spa_ray.settings.manual import default, manual
from spa_ray.settings.schema import FIELDS
from spa_ray.settings.sources import parse_flag, to_yaml

ROOT = Path(__file__).parent.parent
TYPED = {"pretrain.updates": 1_000_000, "learner.learning_rate": 3e-4, "network.hidden": [64, 32], "seed": 7}


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")])
def test_file_flags_and_python_agree(tmp_path, encoding, newline):
    text = (
        "pretrain: {updates: 1e6}\nlearner:\n  learning_rate: 3e-4  # η\nnetwork.hidden: [64, 32]\nseed: 7\ncollect:\n"
    )
    (tmp_path / "run.yaml").write_text(text, encoding=encoding, newline=newline)
    typed = {"pretrain.updates": "1e6", "learner.learning_rate": "3e-4", "network.hidden": "[64,32]", "seed": "7"}
    assert make_settings(read_settings_file(tmp_path / "run.yaml")) == make_settings(TYPED)
    assert make_settings({name: parse_flag(name, text) for name, text in typed.items()}) == make_settings(TYPED)


def test_every_default_can_be_typed_as_it_is_shown():
    assert make_settings({name: parse_flag(name, default(name)) for name in FIELDS}) == make_settings()


def test_written_settings_read_back(tmp_path):
    settings = make_settings(TYPED, {"out": tmp_path, "env": "1e3", "env_kwargs": {"a": [1, "no"]}})
    (tmp_path / "run.yaml").write_text(to_yaml(settings))
    assert make_settings(read_settings_file(tmp_path / "run.yaml")) == settings


def test_paths_are_relative_to_the_file(tmp_path):
    (tmp_path / "my log.npz").touch()
    (tmp_path / "run.yaml").write_text("dataset: [my log.npz, lab/arm-v0]\nout: runs/a")
    expected = {"dataset": [str(tmp_path / "my log.npz"), "lab/arm-v0"], "out": str(tmp_path / "runs/a")}
    assert read_settings_file(tmp_path / "run.yaml") == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("finetune: {etaa: 1}", "Did you mean finetune.eta"),
        ("eta: 1", "Did you mean finetune.eta"),
        ("fintune: {eta: 1}", "Did you mean finetune"),
        ("finetune: 3", "group of settings"),
        ("finetune: {eta: -1}", "finetune.eta cannot be -1"),
        ("finetune: {eta: .nan}", "finetune.eta cannot be nan"),
        ("finetune: {env_steps: true}", "expected a number"),
        ("finetune: {env_steps: 1.5}", "finetune.env_steps cannot be 1.5"),
        ("collect: {strategy: best}", "'knapsack' or 'joint'"),
        ("seed: 1\nseed: 2", 'duplicate key "seed"'),
        ("finetune: {eta: 1}\nfinetune.eta: 2", "finetune.eta is given twice"),
        ("- seed", "name: value"),
    ],
)
def test_a_mistake_is_named(tmp_path, text, message):
    (tmp_path / "run.yaml").write_text(text)
    with pytest.raises(UserError, match=message):
        make_settings(read_settings_file(tmp_path / "run.yaml"))


@pytest.mark.parametrize(
    ("change", "finetuning", "refusal"),
    [
        ({"resources.workers": 8, "checkpoint.every_seconds": 1}, True, None),
        ({"finetune.env_steps": 10**7, "collect.budget": None}, True, None),
        ({"pretrain.updates": 10**7}, False, None),
        ({"pretrain.updates": 10**7}, True, "fine-tuning has begun"),
        ({"collect.budget": 5}, True, "may only grow"),
        ({"max_env_steps": 10**9}, True, "may only grow"),
        ({"seed": 3}, False, "seed was 0 and is now 3"),
    ],
)
def test_which_changes_a_run_takes(change, finetuning, refusal):
    old = make_settings({"collect.budget": 10})
    refused = refused_changes(old, make_settings(old, change), finetuning)
    assert [refusal in text for text in refused] == ([True] if refusal else [])


@pytest.mark.parametrize(
    "path", sorted(ROOT.glob("configs/**/*.yaml")), ids=lambda path: f"{path.parent.name}/{path.stem}"
)
def test_shipped_configs_are_valid(path):
    values = read_settings_file(path)
    assert values.items() <= flatten(make_settings(values)).items()


def test_the_settings_page_is_current():
    assert (ROOT / "docs/settings.md").read_text(encoding="utf-8") == manual(), "Run `make docs`."
