import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spa_ray import UserError
from spa_ray.planning import Problem, solve
from spa_ray.planning.costs import Tariff

STRATEGIES = ("reset", "random", "greedy", "knapsack", "joint")


@st.composite
def problems(draw, most):
    rng, size = np.random.default_rng(draw(st.integers(0, 9999))), draw(st.integers(1, most))
    cost = rng.integers(0, 10, (size, size)) if draw(st.booleans()) else rng.uniform(0, 10, (size, size))
    cost = np.where(rng.random((size, size)) < draw(st.sampled_from([0, 0.3])), np.inf, cost)
    return Problem(
        cost=cost,
        prize=rng.integers(0, 20, size),
        budget=draw(st.sampled_from([0, 4, 12.5, 30, math.inf])),
        starts=rng.integers(size, size=draw(st.integers(1, 3))).tolist(),
        round_trip=draw(st.booleans()),
        max_stops=draw(st.sampled_from([None, 0, 1, 2, 5])),
    )


def true_cost(problem, routes):
    paths = [[s, *route, *[s] * problem.round_trip] for s, route in zip(problem.starts, routes, strict=True) if route]
    return sum(problem.cost[a, b] for path in paths for a, b in itertools.pairwise(path))


def line(*positions):
    return np.abs(np.subtract.outer(positions, positions))


@pytest.mark.parametrize("strategy", STRATEGIES)
@given(problem=problems(most=30))
def test_plans_keep_every_rule(strategy, problem):
    plan = solve(problem, strategy, work=0.02)
    stops = [stop for route in plan.routes for stop in route]
    assert plan.cost == pytest.approx(true_cost(problem, plan.routes))  # From each worker's own position.
    assert plan.cost <= problem.budget
    assert math.isfinite(plan.cost)
    assert len(stops) == len(set(stops) - set(problem.starts))
    assert problem.max_stops is None or max(map(len, plan.routes)) <= problem.max_stops
    assert plan.prize == problem.prize[stops].sum()


@given(problem=problems(most=6))
def test_joint_equals_exhaustive_search(problem):
    best, workers = 0, range(len(problem.starts))
    for count in range(len(problem.candidates) + 1):
        for stops in itertools.permutations(problem.candidates, count):
            for owners in itertools.combinations_with_replacement(workers, count):
                routes = [[stop for stop, owner in zip(stops, owners, strict=True) if owner == w] for w in workers]
                cost = true_cost(problem, routes)
                if cost <= problem.budget and cost < math.inf and max(map(len, routes)) <= problem.stop_limit:
                    best = max(best, problem.prize[list(stops)].sum())
    plan = solve(problem, "joint")
    assert (plan.prize, plan.optimal) == (best, True)


@given(problem=problems(most=30))
def test_joint_is_never_worse_than_the_others(problem):
    assert solve(problem, "joint", work=0.02).prize >= max(solve(problem, s).prize for s in ("greedy", "knapsack"))


def test_each_worker_takes_the_stops_on_its_own_side_in_order():
    problem = Problem(line(0, 100, 2, 1, 98, 99, 50), prize=[0, 0, 1, 1, 1, 1, 3], budget=4, starts=[0, 1])
    assert solve(problem, time_limit=2.0).routes == [[3, 2], [5, 4]]


def test_knapsack_weighs_by_mean_cost():
    # The mean costs are 2, 2 and 3.33: the two small prizes together outweigh the large one.
    problem = Problem(line(0, 1, 2, 4), prize=[0, 2, 2, 3], budget=4)
    assert solve(problem, "knapsack").routes == [[1, 2]]


def test_a_limit_on_work_gives_the_same_plan_every_time():
    rng = np.random.default_rng(0)
    problem = Problem(Tariff("l2", [0, 1]).matrix(rng.random((80, 2))), rng.random(80), 3.0, [0, 1])
    first = solve(problem, work=0.1)
    assert first == solve(problem, work=0.1)
    assert not first.optimal


@pytest.mark.parametrize(("metric", "expected"), [("l1", 7), ("l2", 5)])
def test_travel_is_priced_over_the_chosen_coordinates(metric, expected):
    tariff = Tariff(metric, [0, 2])
    assert tariff.matrix(tariff.position(np.array([[0, 9, 0], [3, -9, 4]]))).tolist() == [[0, expected], [expected, 0]]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"cost": [[0, -1], [1, 0]]}, r"cost\[0, 1\] is -1"),
        ({"cost": [[0, 1], [np.nan, 0]]}, r"cost\[1, 0\] is nan"),
        ({"prize": [1, 2, 3]}, "shape"),
        ({"prize": [1, np.inf]}, r"prize\[1\]"),
        ({"budget": -1}, "budget"),
        ({"starts": [2]}, "starts"),
        ({"max_stops": 1.5}, "max_stops"),
    ],
)
def test_a_faulty_problem_is_refused(changes, message):
    with pytest.raises(UserError, match=message):
        Problem(**{"cost": line(0, 1), "prize": [1, 1], "budget": 1} | changes)
