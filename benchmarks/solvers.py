"""The prize that `joint` gathers, beside PyVRP's and the other strategies'. It needs `pip install pyvrp`."""

import itertools
import math
import statistics
import time
import tracemalloc
import warnings
from collections.abc import Iterator

import numpy as np
import pyvrp
from pyvrp.exceptions import PenaltyBoundWarning
from pyvrp.stop import MaxRuntime
from scipy.sparse import csr_array
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial import Delaunay
from scipy.spatial.distance import cdist

from benchmarks.timing import print_table, spread
from spa_ray.planning import Plan, Problem, solve

SECONDS = 5.0
KINDS = ("uniform", "clustered", "remote")
BUDGETS = {"tight": 0.3, "loose": 0.65}
"""As shares of the length of the places' minimum spanning tree."""
FLEETS = [(1, 300), (1, 5000), (4, 1000), (16, 5000), (64, 5000)]
"""Workers and candidates."""
SEEDS = itertools.count()
"""Each problem takes the next."""


def draw(kind: str, candidates: int, share: float, round_trip: bool, workers: int = 1) -> Problem:
    """Scatter places in the unit square or in 8 clusters. Prizes are 1 to 100; `remote` ones grow with distance."""
    rng, size = np.random.default_rng(next(SEEDS)), workers + candidates
    points = rng.random((size, 2))
    if kind == "clustered":
        points = rng.random((8, 2))[rng.integers(8, size=size)] + rng.normal(0, 0.04, (size, 2))
    cost = cdist(points, points)
    distance = cost[:workers].min(axis=0)
    prize = np.ceil(1 + 99 * distance / distance.max()) if kind == "remote" else rng.integers(1, 101, size)
    return Problem(cost, prize, share * spanning_length(points), range(workers), round_trip)


def spanning_length(points: np.ndarray) -> float:
    first, neighbours = Delaunay(points).vertex_neighbor_vertices
    lengths = np.linalg.norm(np.repeat(points, np.diff(first), axis=0) - points[neighbours], axis=1)
    return minimum_spanning_tree(csr_array((lengths, neighbours, first))).sum()


def draw_round(is_tight: bool) -> Problem:
    """Pose a problem as training does: short open routes, a cost for each stop, and prizes that peak in 3 spots."""
    rng = np.random.default_rng(next(SEEDS))
    workers, max_stops, stop_cost = rng.integers(1, 3), rng.integers(3, 21), rng.uniform(0, 0.1)
    points = rng.random((workers + rng.integers(60, 257), 2))
    peaks = np.exp(-cdist(points, rng.random((3, 2)), "sqeuclidean") / 0.03).sum(axis=1)
    budget = 0.2 + workers * max_stops * (stop_cost + 0.06) if is_tight else math.inf
    prize = 0.1 + peaks * rng.uniform(0.5, 1, len(points))
    return Problem(cdist(points, points) + stop_cost, prize, budget, range(workers), max_stops=max_stops)


def peer_prize(problem: Problem) -> float:
    """Solve a problem of one worker with PyVRP.

    Its default penalties start so high, for these prizes, that in 5 s it hardly crosses the budget. These gather more.
    """
    units = 100_000
    distance = np.ceil(problem.cost / problem.budget * units).astype(np.int64)
    distance[:, 0] *= problem.round_trip
    prizes = np.rint(problem.prize / problem.total_prize([problem.candidates]) * 10 * units).astype(int).tolist()
    data = pyvrp.ProblemData(
        locations=[pyvrp.Location(0, 0) for _ in prizes],  # It searches by the matrix alone.
        clients=[pyvrp.Client(place, prize=prizes[place], required=False) for place in problem.candidates.tolist()],
        depots=[pyvrp.Depot(0)],
        vehicle_types=[pyvrp.VehicleType(max_distance=units)],
        distance_matrices=[distance],
        duration_matrices=[np.zeros_like(distance)],
    )
    params = pyvrp.SolveParams(penalty=pyvrp.PenaltyParams(solutions_between_updates=50, max_penalty=50))
    with warnings.catch_warnings(action="ignore", category=PenaltyBoundWarning):
        [route] = pyvrp.solve(data, MaxRuntime(SECONDS), collect_stats=False, params=params).best.routes()
    routes = [[problem.candidates[visit.idx] for visit in route if visit.is_client()]]
    if not problem.affords(routes):
        raise RuntimeError("PyVRP found no route within the budget.")
    return problem.total_prize(routes)


def timed_plan(problem: Problem, strategy: str, **effort: float) -> tuple[Plan, float]:
    start = time.perf_counter()
    return solve(problem, strategy, **effort), time.perf_counter() - start


def against_the_peer() -> Iterator[list[str]]:
    yield ["Candidates", "Places", "Tight, open", "Tight, closed", "Loose, open", "Loose, closed", "Mean", "Worst"]
    for candidates in (100, 300):
        every = []
        for kind in KINDS:
            problems = [draw(kind, candidates, share, closed) for share in BUDGETS.values() for closed in (False, True)]
            every += (ratios := [solve(p, time_limit=SECONDS).prize / peer_prize(p) for p in problems])
            yield [str(candidates), kind, *(f"{r:.3f}" for r in (*ratios, statistics.mean(ratios), min(ratios)))]
        yield [str(candidates), "all", *[""] * 4, f"{statistics.mean(every):.3f}", f"{min(every):.3f}"]


def against_the_others() -> Iterator[list[str]]:
    yield [
        "Workers",
        "Candidates",
        "Problem",
        "Stops",
        "÷ `greedy`",
        "÷ `knapsack`",
        "`greedy`",
        "`knapsack`",
        "`joint`",
    ]
    for workers, candidates in FLEETS:
        for kind, closed in (("uniform", False), ("clustered", True)):
            problem = draw(kind, candidates, BUDGETS["tight"], closed, workers)
            timings = (timed_plan(problem, name, time_limit=SECONDS) for name in ("greedy", "knapsack", "joint"))
            (*others, joint), seconds = zip(*timings, strict=True)
            yield [
                *(str(workers), f"{candidates:,}", f"{kind}, {'closed' if closed else 'open'}"),
                f"{sum(map(len, joint.routes)):,}",
                *(f"{joint.prize / other.prize:.2f}" for other in others),
                *(f"{taken:.2f} s" for taken in seconds),
            ]


def in_training() -> Iterator[list[str]]:
    yield ["Budget", "Seconds", "÷ `greedy`", "÷ `knapsack`", "÷ `joint` at `work=1`"]
    for name, count in (("tight", 12), ("infinite", 8)):
        problems = [draw_round(name == "tight") for _ in range(count)]
        plans, seconds = zip(*(timed_plan(problem, "joint", work=0.1) for problem in problems), strict=True)
        shares = (
            [plan.prize / solve(problem, other).prize for plan, problem in zip(plans, problems, strict=True)]
            for other in ("greedy", "knapsack", "joint")
        )
        yield [name, *(spread(values, ".2f") for values in (seconds, *shares))]


def at_full_size() -> Iterator[list[str]]:
    yield ["Strategy", "`time_limit=0.5`", "`work=1`", "Stops", "Peak of arrays"]
    drawn = draw("uniform", 5000, 1, round_trip=False, workers=64)
    problem = Problem(drawn.cost, drawn.prize, math.inf, drawn.starts)
    for strategy in ("random", "greedy", "knapsack", "joint"):
        (_, limited), (plan, seconds) = timed_plan(problem, strategy, time_limit=0.5), timed_plan(problem, strategy)
        tracemalloc.start()
        solve(problem, strategy)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        yield [
            f"`{strategy}`",
            f"{limited:.2f} s",
            f"{seconds:.2f} s",
            f"{sum(map(len, plan.routes)):,}",
            f"{peak / 1e6:.0f} MB",
        ]


if __name__ == "__main__":
    for table in (against_the_peer(), against_the_others(), in_training(), at_full_size()):
        print_table(next(table), table)
