import itertools
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from spa_ray import UserError
from spa_ray.planning import Plan, Problem, solve

STRATEGIES = ("reset", "random", "greedy", "knapsack", "joint")


@st.composite
def problems(draw, most, least=1):
    rng, size = np.random.default_rng(draw(st.integers(0, 9999))), draw(st.integers(least, most))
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


def scattered(candidates, workers, **rest):
    rng = np.random.default_rng(0)
    points = rng.random((workers + candidates, 2))
    return Problem(cdist(points, points), rng.random(len(points)), starts=range(workers), **rest)


def check_strategies(problem, work):
    plans = {strategy: solve(problem, strategy, work=work) for strategy in STRATEGIES}
    for plan in plans.values():
        check_rules(problem, plan)
    assert plans["joint"].prize >= max(plans["greedy"].prize, plans["knapsack"].prize)


def check_rules(problem, plan):
    stops = [stop for route in plan.routes for stop in route]
    assert plan.cost == pytest.approx(true_cost(problem, plan.routes))  # From each worker's own position.
    assert plan.cost <= problem.budget
    assert math.isfinite(plan.cost)
    assert len(stops) == len(set(stops) - set(problem.starts))
    assert problem.max_stops is None or max(map(len, plan.routes)) <= problem.max_stops
    assert plan.prize == pytest.approx(problem.prize[stops].sum())


@given(problem=problems(most=30))
def test_plans_keep_every_rule_and_joint_is_never_worse(problem):
    check_strategies(problem, work=0.005)


@settings(max_examples=8)
@given(problem=problems(least=50, most=90))
def test_so_do_plans_too_large_for_one_model(problem):
    check_strategies(problem, work=0.02)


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


def test_each_worker_takes_the_stops_on_its_own_side_in_order():
    problem = Problem(line(0, 100, 2, 1, 98, 99, 50), prize=[0, 0, 1, 1, 1, 1, 3], budget=4, starts=[0, 1])
    assert solve(problem, time_limit=2.0).routes == [[3, 2], [5, 4]]


def test_knapsack_weighs_by_mean_cost():
    # The mean costs are 2, 2 and 3.33: the two small prizes together outweigh the large one.
    problem = Problem(line(0, 1, 2, 4), prize=[0, 2, 2, 3], budget=4)
    assert solve(problem, "knapsack").routes == [[1, 2]]


def test_a_limit_on_work_gives_the_same_plan_every_time():
    problem = scattered(80, workers=2, budget=3.0)
    first = solve(problem, work=0.03)
    assert first == solve(problem, work=0.03)
    assert not first.optimal


def test_greedy_takes_the_best_prize_for_its_cost_at_every_step():
    problem, routes = scattered(120, workers=5, budget=4.0, max_stops=12), [[] for _ in range(5)]
    while True:
        ends = [route[-1] if route else worker for worker, route in enumerate(routes)]
        left = problem.budget - true_cost(problem, routes)
        options = [
            (problem.prize[stop] / leg, worker, stop)
            for stop in set(range(5, 125)).difference(*routes)
            for worker, leg in enumerate(problem.cost[ends, stop])
            if leg <= left and len(routes[worker]) < 12
        ]
        if not options:
            break
        _, worker, stop = max(options)
        routes[worker].append(stop)
    assert solve(problem, "greedy").routes == routes


def test_joint_goes_to_a_rich_region_that_greedy_is_lured_from():
    near, far = -np.linspace(0.1, 12, 40), np.linspace(10, 11, 40)
    problem = Problem(line(0, *near, *far), prize=[0] + [1] * 40 + [2] * 40, budget=11.01)
    assert solve(problem, "greedy").prize < 40
    assert solve(problem, work=0.05).prize == 80


def test_of_equal_prizes_joint_takes_the_cheapest():
    # Greedy goes to -1 first, and pays 3.6 for the same prize.
    plan = solve(Problem(line(0, -1, 1.5, 1.6, 1.7), prize=[0, 1, 1, 1, 1], budget=9, max_stops=3))
    assert (plan.routes, plan.optimal) == ([[2, 3, 4]], True)


def test_a_plan_that_spends_the_budget_to_the_last_bit_is_not_missed():
    problem = Problem(line(0, 0.7, -0.1), prize=[0, 5, 1], budget=0.7)
    assert solve(problem) == Plan([[1]], 0.7, 5, optimal=True)


def test_the_largest_prizes_that_there_is_room_for_are_optimal():
    problem = scattered(100, workers=2, budget=math.inf, max_stops=np.int64(3))
    plan = solve(problem, work=0.001)
    assert plan.optimal
    assert plan.prize == pytest.approx(np.sort(problem.prize[2:])[-6:].sum())


@pytest.mark.long
@pytest.mark.parametrize("workers", [1, 64, 1024])
@pytest.mark.parametrize("budget", [20, math.inf])
def test_the_largest_problems_are_planned(workers, budget):
    check_strategies(scattered(5000, workers, budget=budget, round_trip=workers == 64), work=0.3)


@pytest.mark.parametrize("changes", [{"time_limit": 0}, {"work": -1}, {"work": math.nan}, {"seed": -1}])
def test_a_faulty_effort_is_refused(changes):
    with pytest.raises(UserError, match=next(iter(changes))):
        solve(scattered(2, workers=1, budget=1), **changes)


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
        ({"prize": np.ones(10_001)}, "limit is 10,000"),
        ({"starts": [0] * 2049}, "limit is 2,048"),
    ],
)
def test_a_faulty_problem_is_refused(changes, message):
    with pytest.raises(UserError, match=message):
        Problem(**{"cost": line(0, 1), "prize": [1, 1], "budget": 1} | changes)
