"""What travel costs, where rollouts may start, and the mistakes that are caught before pre-training."""

import lab
import numpy as np
import pytest
from helpers import SMALL, checked
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.csgraph import shortest_path

from spa_ray import UserError
from spa_ray.cli import main
from spa_ray.envs.mazes import Maze
from spa_ray.planning.costs import Tariff, l1
from spa_ray.planning.own_cost import OwnCost
from spa_ray.planning.regions import Fence
from spa_ray.settings.schema import Forbidden, Sensitive


def test_the_way_round_a_wall_keeps_to_its_corners():
    maze = Maze(np.array([[0, 0, 0], [1, 1, 0], [0, 0, 0]], dtype=bool), cell_size=4)
    top, bottom = maze.centre((0, 0)), maze.centre((2, 0))
    assert (top.tolist(), bottom.tolist()) == ([-4, 4], [-4, -4])
    assert maze.distance(top, bottom) == 6 + 8 + 6
    assert maze.distance(top, top + np.array([7, 1])) == 8


@given(seed=st.integers(0, 999))
def test_maze_distances_equal_those_on_a_fine_grid(seed):
    rng, fine = np.random.default_rng(seed), 3
    walls = rng.random((4, 5)) < 0.35
    walls[0, 0] = False
    dots = np.argwhere(np.kron(~walls, np.ones((fine, fine))))
    steps = shortest_path(np.abs(dots[:, None] - dots).sum(-1) == 1, unweighted=True) / fine
    points = (dots[:, ::-1] + 0.5) / fine * [1, -1] + [-2.5, 2]
    ours = Maze(walls, 1).distance(points[:, None], points)
    assert np.array_equal(np.isinf(ours), np.isinf(steps))
    # The grid keeps half a step from the walls, which lengthens a way by one step for each turn back.
    slack = (steps - np.where(np.isinf(ours), 0, ours))[np.isfinite(ours)]
    assert slack.min() > -1e-9
    assert slack.max() < 5 / fine + 1e-9
    is_direct = np.isclose(steps, l1(points[:, None], points))
    assert np.array_equal(np.isclose(ours, l1(points[:, None], points)), is_direct)


def test_the_surcharge_is_the_slides_and_adds_up_over_regions():
    regions = [Sensitive(centre=[3, 0], radius=1, alpha=2, epsilon=0.5), Sensitive(centre=[4, 0], radius=0.6)]
    fares = Tariff(l1, [0, 1], sensitive=regions).travel(np.zeros(2), np.array([[1, 1], [2.4, 0.6], [3.5, 0]]))
    assert fares == pytest.approx([2, 3 + 2 / 1.7, 3.5 + 2 / 1 + 1 / 0.6])


def test_a_problem_prices_travel_surcharge_steps_and_margin():
    tariff = Tariff(lab.uphill_rows, [0], 0.1, [Sensitive(centre=[5], radius=0, alpha=1, epsilon=0.25)])
    places = np.array([[1.0]]), np.array([[2.0], [5.0]])
    problem = tariff.pose(*places, np.array([7, 8]), budget=9, steps=10, max_stops=2, margin=0.5)
    assert problem.cost[[0, 0, 1, 2], [1, 2, 2, 1]].tolist() == [3 + 1, 12 + 4 + 1, 9 + 4 + 1.5, 3 + 1.5]
    assert problem.prize.tolist() == [0, 7, 8]


def test_a_fence_marks_balls_and_boxes_with_open_sides():
    fence = Fence([2, 0], [Forbidden(centre=[0, 0], radius=1), Forbidden(low=[5, None], high=[6, 2])])
    rows = np.array([[0.6, 9, 0.7], [0.8, 9, 0.8], [-99, 9, 5], [3, 9, 5.5], [0, 9, 6.1]])
    assert fence(rows).tolist() == [True, False, True, False, False]


@pytest.mark.parametrize(("name", "takes_rows"), [("uphill", False), ("uphill_rows", True), ("mixes_rows", False)])
def test_a_users_cost_is_called_on_rows_only_if_that_gives_the_same(name, takes_rows):
    positions = np.random.default_rng(0).normal(size=(5, 2))
    cost = OwnCost.load(f"lab:{name}", positions)
    assert cost.takes_rows == takes_rows
    expected = [[getattr(lab, name)(a, b) for b in positions[:3]] for a in positions]
    assert cost(positions[:, None], positions[:3]) == pytest.approx(np.array(expected))


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    good = lab.high_starts(6, np.random.default_rng(0))
    states = (good - lab.OFFSET)[:, :2] / lab.SCALE[:2]
    np.save("narrow.npy", good[:, :2])
    np.save("one.npy", good[0])
    np.save("nan.npy", np.vstack([good, [np.nan, 0, 7]]))
    np.save("objects.npy", np.array([{"x": 1}]))
    np.save("good.npy", good)
    np.savez("unnamed.npz", good)
    np.savez("short.npz", observations=good, states=states[1:])
    np.savez("wide.npz", observations=good, states=good)
    np.savez("shuffled.npz", observations=good, states=states[::-1])


@pytest.mark.usefixtures("files")
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--collect.cost lab:refund", "lab:refund, gives -"),
        ("--collect.cost lab:unknown", "lab:unknown, gives nan from"),
        ("--collect.cost lab:make_tanks", "It takes two positions, each an array of 1"),
        ("--collect.cost l3", "expected l1, l2, maze or"),
        ("--collect.cost maze", "needs a PointMaze or an AntMaze"),
        ("--collect.step_cost -1", "collect.step_cost cannot be '-1'"),
        ("--collect.step_cost nan", "collect.step_cost cannot be 'nan'"),
        ("--collect.step_cost 1e3", "25 steps at 1000"),
        ("--collect.budget 1 --candidates good.npy", "collect.budget is 1, but one rollout costs at least"),
        ("--collect.budget 0 --env lab:Tanks-v0 --collect.strategy reset", "one rollout costs at least"),
        ("--env lab:Tanks-v0", "the state of Tanks-v0 cannot be set"),
        ("--collect.home [1,2]", "collect.home has [1.0, 2.0], but a position is 1 numbers"),
        ('--collect.sensitive [{"centre":[1]}]', "field required (radius)"),
        ('--collect.forbidden [{"centre":[1]}]', "a centre and a radius, or else low and high"),
        ('--collect.forbidden [{"low":[2],"high":[1]}]', "low must not lie above high"),
        ('--collect.forbidden [{"low":[0],"high":[null]}]', "inside collect.forbidden 1,000 times"),
        ('--collect.forbidden [{"low":[6000],"high":[null]}] --candidates good.npy', "Every candidate start lies"),
        ("--candidates none.npy", "none.npy: No such file"),
        ("--candidates narrow.npy", "shape (6, 2). Give one flat row of 3 numbers"),
        ("--candidates one.npy", "shape (3,)"),
        ("--candidates nan.npy", "NaN or infinity at candidate 6"),
        ("--candidates objects.npy", "no plain arrays"),
        ("--candidates unnamed.npz", "holds ['arr_0']"),
        ("--candidates short.npz", "6 observations and 5 states"),
        ("--candidates wide.npz", "states of 3 numbers, but those of SettableTanks-v0 have 2"),
        ("--candidates shuffled.npz", "the state of candidate 0 leads to another observation"),
        ("--candidates lab:refund", "It takes a count and a numpy Generator"),
        ("--candidates good.npy --collect.strategy reset", "leaves starts to the env"),
        ("--finetune.method iql --finetune.actor_loss lab:uphill", "which IQL does not use"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_written(tanks_log, tmp_path, capsys, arguments, message):
    common = f"--env lab:SettableTanks-v0 --collect.budget 1e4 --collect.rollout_steps 25 --out {tmp_path}/run"
    assert main(["train", "--dataset", tanks_log, *common.split(), *arguments.split()]) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "run").exists()


@pytest.mark.usefixtures("files")
def test_observations_alone_need_an_env_that_can_be_set_to_them(tanks_log, monkeypatch):
    settings = SMALL | {"env": "lab:SettableTanks-v0", "collect": {"budget": 1e4, "starts": "good.npy"}}
    assert checked(tanks_log, **settings).site.ground.starts.states[:, 0].min() >= 1
    monkeypatch.delattr(lab.SettableTanks, "state_from_observation")
    with pytest.raises(UserError, match="holds observations alone"):
        checked(tanks_log, **settings)
