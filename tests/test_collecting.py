"""`plan` and `collect`, and training on what comes of them."""

import json
import shutil
from itertools import pairwise

import lab
import minari
import numpy as np
import pytest
from helpers import SMALL, TESTS, checked
from matplotlib.image import imread

import spa_ray
from spa_ray import UserError
from spa_ray.cli import main
from spa_ray.runs.folder import Run

ENV = "lab:SettableTanks-v0"
COLLECT = {"budget": 9000, "cost": "lab:uphill", "step_cost": 10, "rollout_steps": 5, "home": [5000]}


@pytest.fixture(autouse=True)
def little_work(monkeypatch):
    monkeypatch.setattr("spa_ray.runs.plans.drafting.WORK", 0.02)


@pytest.fixture(scope="module")
def run():
    return Run(TESTS / "fixtures/format-1/finished")


@pytest.fixture
def plan(tanks_log, tmp_path):
    np.save(tmp_path / "starts.npy", lab.high_starts(12, np.random.default_rng(0)))

    def make(**changes):
        settings = {"dataset": tanks_log, "env": ENV, "collect": COLLECT, "collect.starts": tmp_path / "starts.npy"}
        return spa_ray.plan(out=tmp_path / "plan.json", **settings | changes)

    return make


def edit(path, change):
    change(content := json.loads(path.read_text()))
    path.write_text(json.dumps(content))


def test_a_plan_for_people_needs_no_env_and_its_costs_add_up(tanks_log, tmp_path, capsys):
    np.save(tmp_path / "starts.npy", starts := lab.high_starts(30, np.random.default_rng(0)))
    flags = (
        "--collect.budget 4000 --collect.coordinates [0] --collect.cost lab:uphill --collect.home [5000] --margin 50"
    )
    arguments = ["plan", "--dataset", tanks_log, "--candidates", str(tmp_path / "starts.npy"), *flags.split()]
    path = tmp_path / "new/plan.json"
    assert main([*arguments, "--out", str(path)]) == 0
    plan, total = json.loads(text := path.read_text()), 0
    for route in plan["routes"]:
        places = [route["home"], *(starts[stop["candidate"], :1] for stop in route["stops"])]
        costs = [lab.uphill(a, b) + 50 * bool(i) for i, (a, b) in enumerate(pairwise(places))]
        assert [stop["cost"] for stop in route["stops"]] == pytest.approx(costs, abs=0.01)
        total += sum(costs)
    assert 3000 < plan["cost"] == pytest.approx(total, abs=0.1)
    assert plan["cost"] <= 4000
    assert '"home": [5000.0],' in text
    assert imread(path.with_suffix(".png")).std() > 0.05
    assert "of 4,000" in capsys.readouterr().out
    assert main([*arguments, "--out", str(path)]) == 0
    assert path.read_text() == text


def test_a_collected_dataset_holds_the_plan_and_trains_beside_the_log(plan, run, tanks_log, tmp_path):
    made = plan()
    stops = [stop for route in made.routes for stop in route.stops]
    assert main(["collect", str(run), "--plan", str(tmp_path / "plan.json"), "--id", "lab/more-v0", "--env", ENV]) == 0
    rows, theirs = spa_ray.load_dataset("lab/more-v0"), minari.load_dataset("lab/more-v0")
    assert (theirs.total_episodes, theirs.total_steps) == (len(stops), 5 * len(stops))
    assert rows.observations[rows.starts] == pytest.approx(np.array([stop.observation for stop in stops]))
    assert np.array_equal(rows.states[rows.starts], [stop.state for stop in stops])
    assert len(checked([tanks_log, "lab/more-v0"], **SMALL).data) == 5000 + len(rows)
    with pytest.raises(UserError, match="exists already"):
        spa_ray.collect(run, made, "lab/more-v0", env=ENV)


def test_an_edited_plan_is_still_held_to_its_budget_and_its_regions(plan, run, tmp_path):
    first = plan(**{"resources.workers": 1}).routes[0].stops[0].position[0]
    terms = {"budget": 7000, "forbidden": [{"centre": [first], "radius": 1}]}
    edit(tmp_path / "plan.json", lambda content: content["collect"].update(terms))
    with pytest.warns(UserWarning, match="gave no rollout"):
        result = spa_ray.collect(run, tmp_path / "plan.json", "lab/less-v0", env=ENV)
    rows = spa_ray.load_dataset(result["path"])
    starts, ends = rows.observations[rows.starts, :1], rows.next_observations[rows.ends, :1]
    assert first not in starts
    assert result["cost"] == pytest.approx(
        lab.uphill_rows(np.vstack([[5000], ends[:-1]]), starts).sum() + 10 * len(rows)
    )
    assert result["cost"] <= 7000


def test_an_interrupted_collection_keeps_its_rollouts(plan, run, monkeypatch):
    made, steps, step = plan(), iter(range(12)), lab.Tanks.step

    def interrupted(env, action):
        if next(steps, None) is None:
            raise KeyboardInterrupt
        return step(env, action)

    monkeypatch.setattr(lab.Tanks, "step", interrupted)
    with pytest.raises(KeyboardInterrupt):
        spa_ray.collect(run, made, "lab/cut-v0", env=ENV)
    assert len(spa_ray.load_dataset("lab/cut-v0")) == 10


def first_stop(content):
    return next(stop for route in content["routes"] for stop in route["stops"])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda plan: plan.update(format=99), "A later version"),
        (lambda plan: plan["collect"].update(budgett=1), "At collect.budgett"),
        (lambda plan: plan["collect"].update(budget=1), "nothing was written"),
        (lambda plan: plan.update(routes=[]), "has no stops"),
        (lambda plan: first_stop(plan).update(position=[1]), "but its observation is at"),
        (lambda plan: first_stop(plan).update(state=[0, 0]), "leads to another observation"),
        (lambda plan: first_stop(plan).update(observation=[0]), "Cannot read the observations"),
    ],
)
def test_a_bad_plan_is_refused_and_leaves_no_dataset(run, tmp_path, minari_home, change, message):
    edit(path := shutil.copy(TESTS / "fixtures/format-1/plan.json", tmp_path / "plan.json"), change)
    with pytest.raises(UserError, match=message):
        spa_ray.collect(run, path, "lab/none-v0", env=ENV)
    assert not (minari_home / "lab/none-v0").exists()


@pytest.mark.parametrize("path", sorted(TESTS.glob("fixtures/format-*/plan.json")), ids=lambda path: path.parent.name)
def test_plans_of_every_released_format_are_carried_out(run, path):
    stops = sum(len(route["stops"]) for route in json.loads(path.read_text())["routes"])
    assert spa_ray.collect(run, path, f"lab/{path.parent.name}-v0", env=ENV)["rollouts"] == stops


def test_plan_refuses_what_it_cannot_plan_and_replaces_only_plans(plan, tmp_path):
    for changes, message in (
        ({"collect": {}}, "needs a budget"),
        ({"collect": COLLECT | {"budget": 100}}, "one rollout costs at least"),
        ({"collect.starts": None}, "Give `--candidates`"),
    ):
        with pytest.raises(UserError, match=message):
            plan(**changes)
    (tmp_path / "plan.json").write_text("{}")
    with pytest.raises(UserError, match="is not a plan"):
        plan()
    assert (tmp_path / "plan.json").read_text() == "{}"


def test_a_maze_is_planned_from_its_free_cells_outside_the_forbidden_ones(maze_log, tmp_path, monkeypatch):
    monkeypatch.setattr("spa_ray.task.ground.POOL", 200)
    collect = {"budget": 10, "cost": "maze", "candidates": 20, "forbidden": [{"low": [0, None], "high": [None, None]}]}
    made = spa_ray.plan(dataset=maze_log, collect=collect, out=tmp_path / "plan.json")
    assert max(stop.position[0] for route in made.routes for stop in route.stops) < 0
