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
OVERDRAFT = 0.1
"""As a share of the budget."""
FIRST_PRICE, STEERING, LAST_PRICE = 0.6, 0.1, 0.3
"""The price starts at a share of the plan's prize for its cost, moves by a share a step, and fades from a share."""
PULL = 0.3
"""How much a candidate's distance from the centre counts, beside that from the nearest free stop."""
PAIR_SIZE, PER_STOP, LEAST = 0.65, 3, 10
"""Two workers get a smaller neighbourhood, and so do short routes: a few places a stop, and a few more."""


class Neighbourhoods:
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
        overdraft = problem.budget * min(OVERDRAFT, 15 / stops) if trades else 0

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
        part = self._choose(routes, price)
        routes, finished = replan(self._problem, routes, part, self._effort, budget=budget, price=charged, work=WORK)
        self._size = min(max(self._size * (1.03 if finished else 0.93), SIZE / 3), SIZE * 3)
        return routes

    def _choose(self, routes: Routes, price: float) -> Part:
        """Free the stops round a place that has seldom been free, and the candidates there that are worth the most."""
        problem, rng = self._problem, self._rng
        owners = np.repeat(np.arange(len(routes)), [len(route) + 1 for route in routes])
        places = np.array([p for start, route in zip(problem.starts, routes, strict=True) for p in (start, *route)])
        others = np.setdiff1d(problem.candidates, places)
        centres = np.intersect1d(others, problem.within_reach) if rng.random() < AWAY else []
        centres = centres if len(centres) else places
        centre = centres[(self._freed[centres] + rng.random(len(centres))).argmin()]

        nearest = np.lexsort((rng.random(len(places)), problem.cost[centre, places], places != centre))
        workers = list(dict.fromkeys(owners[nearest].tolist()))[: 1 + (rng.random() < PAIRS)]
        theirs = places[nearest[np.isin(owners[nearest], workers)]]
        size = int(min(self._size * PAIR_SIZE ** (len(workers) - 1), PER_STOP * len(theirs) + LEAST))
        near = theirs[: max(size // 2, size - len(others))]

        distance = problem.cost[np.ix_([centre, *near], others)]
        gain = problem.prize[others] - price * (distance.min(axis=0) + PULL * distance[0])
        free = np.append(
            np.intersect1d(near, problem.candidates), others[np.argsort(-gain, kind="stable")[: size - len(near)]]
        )
        self._freed[[centre, *near, *free]] += 1
        return Part(workers, free.tolist())
