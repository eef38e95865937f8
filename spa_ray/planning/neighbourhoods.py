"""Improving a plan by handing CP-SAT one neighbourhood of it after another."""

import math

import numpy as np

from spa_ray.planning.circuits import Part, replan
from spa_ray.planning.effort import Effort
from spa_ray.planning.paths import trim
from spa_ray.planning.problem import TINY, Problem, Routes

WORK = 0.02
"""The most that one neighbourhood gets."""
SIZE = 36
"""The free stops of the first neighbourhood. It grows while CP-SAT finishes them, and shrinks while it does not."""
SWEEPS = 4
"""About how often a descent frees each stop."""
TRADING = 0.85
"""The share of a descent in which the budget may be overdrawn."""
PAIRS, AWAY = 0.15, 0.2
"""The share of neighbourhoods that take in a second worker, and of those centred on a candidate off the routes."""
SPLITS = 0.5
"""The share that have two centres, so that cost can move from one stretch of a route to another."""
OVERDRAFT, OVERDRAWN_STOPS = 0.1, 15
"""The overdraft is this share of the budget or, if that is less, what this many stops cost."""
FIRST_PRICE, STEERING, LAST_PRICE = 0.6, 0.1, 0.3
"""The price starts at a share of the plan's prize for its cost, moves by a share a step, and fades from a share."""
PULL = 0.3
"""How much a candidate's distance from the centre counts, beside that from the nearest free stop."""
PAIR_SIZE, PER_STOP, LEAST = 0.65, 3, 10
"""Two workers get a smaller neighbourhood, and so do short routes: a few places a stop, and a few more."""


class Neighbourhoods:
    """Remembers, from one descent to the next, what size CP-SAT can finish and which places have been free."""

    def __init__(self, problem: Problem, effort: Effort, rng: np.random.Generator) -> None:
        self._problem, self._effort, self._rng = problem, effort, rng
        self._size = float(SIZE)
        self._freed = np.zeros(len(problem.prize))

    def descend(self, routes: Routes) -> Routes:
        """Return the best plan seen on the way from `routes`, in fewer steps if the effort runs short.

        A neighbourhood cannot see what its share of the budget would gather elsewhere. So cost first has a price, which
        rises while the plan is over budget and falls while it is under. Then the budget binds, and the price fades.
        """
        problem, effort, best = self._problem, self._effort, routes
        stops, began = sum(map(len, routes)), effort.progress
        steps = SWEEPS * (1 + 2 * stops / SIZE)
        spent = problem.total_cost(routes) or min(problem.budget, 1 / TINY) or 1
        price = FIRST_PRICE * (problem.total_prize(routes) or problem.prize.max()) / spent
        trades = stops > SIZE / 2 and math.isfinite(problem.budget)
        overdraft = problem.budget * min(OVERDRAFT, OVERDRAWN_STOPS / stops) if trades else 0

        for step in range(math.ceil(steps)):
            if effort.progress >= 1:
                break
            stage = max(step / steps, (effort.progress - began) / (1 - began))
            if overdraft and stage < TRADING:
                routes = self._improve(routes, price, problem.budget + overdraft, price)
                price *= math.exp(STEERING * max((problem.total_cost(routes) - problem.budget) / overdraft, -3))
            else:
                fading = LAST_PRICE * (1 - stage) / (1 - TRADING) if overdraft else 0
                routes = self._improve(trim(problem, routes), price, problem.budget, price * max(fading, 1e-3))
            best = problem.best(best, routes)
        return problem.best(best, trim(problem, routes))

    def _improve(self, routes: Routes, price: float, budget: float, charged: float) -> Routes:
        """Choose a neighbourhood by `price`, and solve it with the price `charged`."""
        part = self._choose(routes, price)
        routes, finished = replan(self._problem, routes, part, self._effort, budget=budget, price=charged, work=WORK)
        self._size = min(max(self._size * (1.03 if finished else 0.93), SIZE / 3), SIZE * 3)
        return routes

    def _choose(self, routes: Routes, price: float) -> Part:
        """Centre on a place that has seldom been free, and take the one or two workers that pass nearest to it."""
        problem, rng = self._problem, self._rng
        owners = np.repeat(np.arange(len(routes)), [len(route) + 1 for route in routes])
        places = np.array([p for start, route in zip(problem.starts, routes, strict=True) for p in (start, *route)])
        others = np.setdiff1d(problem.candidates, places)
        away = np.intersect1d(others, problem.within_reach)
        centre = self._least_freed(away if len(away) and rng.random() < AWAY else places)

        nearest = self._by_distance(centre, places)
        workers = list(dict.fromkeys(owners[nearest].tolist()))[: 1 + (rng.random() < PAIRS)]
        theirs = places[np.isin(owners, workers)]
        size = int(min(self._size * PAIR_SIZE ** (len(workers) - 1), PER_STOP * len(theirs) + LEAST))
        if len(theirs) <= size / 2 or rng.random() >= SPLITS:
            return Part(workers, sorted(self._around(centre, theirs, others, size, price)))
        free = self._around(centre, theirs, others, size // 2, price)
        return Part(workers, sorted(free | self._around(self._least_freed(theirs), theirs, others, size // 2, price)))

    def _around(self, centre: int, visited: np.ndarray, others: np.ndarray, size: int, price: float) -> set[int]:
        """Free `size` places: half are the visited nearest to the centre, and half the others worth the most there."""
        problem = self._problem
        near = visited[self._by_distance(centre, visited)[: max(size // 2, size - len(others))]]
        distance = problem.cost[np.ix_([centre, *near], others)]
        detour = distance.min(axis=0) + PULL * distance[0]
        richest = others[np.argsort(price * detour - problem.prize[others], kind="stable")[: size - len(near)]]
        self._freed[[centre, *near, *richest]] += 1
        return {*near.tolist(), *richest.tolist()} - {*problem.starts}

    def _least_freed(self, places: np.ndarray) -> int:
        return int(places[(self._freed[places] + self._rng.random(len(places))).argmin()])

    def _by_distance(self, centre: int, places: np.ndarray) -> np.ndarray:
        """Sort the centre first, and equally distant places at random: workers often share a start."""
        return np.lexsort((self._rng.random(len(places)), self._problem.cost[centre, places], places != centre))
