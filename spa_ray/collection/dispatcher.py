"""From what is left of the steps and the budget to one route for each worker."""

import math
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from spa_ray.collection.candidates import BufferStarts, PooledStarts, starts_on, thin
from spa_ray.collection.ledger import Outlook
from spa_ray.data.transitions import Transitions
from spa_ray.planning import Plan, Problem
from spa_ray.policy import Policy
from spa_ray.seeding import derive_seed
from spa_ray.task import Site, Task
from spa_ray.uncertainty import Estimator, fit_uncertainty
from spa_ray.workers.exploration import Exploration
from spa_ray.workers.rollouts import Route, Stop, Trip


@dataclass
class Fleet:
    """Where the workers are, and what their trips have shown."""

    positions: list[list[float]] = field(default_factory=list)
    drift: float = 0.0
    """What journeys cost beyond the plan, in all, because rollouts do not end where they start."""
    journeys: int = 0
    idle_rounds: int = 0
    """Rounds in a row whose share of the budget reached no start."""


@dataclass(frozen=True)
class Order:
    """One round of collection, before planning."""

    round: int
    workers: int
    steps: int
    """The steps left in the run."""
    budget: float
    is_all: bool
    """Whether `budget` is all that the run has left."""
    exploration: Exploration
    problem: Problem | None = None
    """The workers' positions come first in it, then `stops`. None means collection by `reset`."""
    stops: list[Stop] = field(default_factory=list)


class Dispatcher:
    """Poses each round's planning problem, and turns its plan into routes."""

    def __init__(self, task: Task, site: Site, fleet: Fleet) -> None:
        self._seed, self._collect, self._ground = task.settings.seed, task.settings.collect, site.ground
        self._episode_steps = site.blueprint.episode_steps
        self._rollout_steps = min(self._collect.rollout_steps, self._episode_steps)
        self.fleet = fleet
        self._task = task

    # These two index the whole log, so they wait until they are needed.
    @cached_property
    def _starts(self) -> PooledStarts | BufferStarts | None:
        return starts_on(self._ground, self._task.data) if self._task.plans else None

    @cached_property
    def estimator(self) -> Estimator | None:
        if not (self._goes_by_prizes or Exploration.needs_guide(self._collect)):
            return None
        return fit_uncertainty(self._task.data, self._collect.uncertainty, self._seed)

    @property
    def scores_with_torch(self) -> bool:
        """Then scoring must not run beside the learner's updates, whose thread count it would change."""
        return self._collect.uncertainty == "contrastive"

    @property
    def _goes_by_prizes(self) -> bool:
        return self._task.plans and self._collect.strategy != "random"

    def order(self, round_: int, workers: int, outlook: Outlook) -> Order:
        """Draw and score candidates, and pose the round's planning problem."""
        self.fleet.positions += [self._ground.home.tolist()] * (workers - len(self.fleet.positions))
        rng = np.random.default_rng(derive_seed(self._seed, "candidates", round_))
        candidates = self._starts.draw(self._collect.candidates, rng) if self._starts else None
        guided = self.estimator if Exploration.needs_guide(self._collect) else None
        exploration = Exploration(
            self._collect, guided.guide(derive_seed(self._seed, "guide", round_)) if guided else None
        )
        if candidates is None:  # With no start to choose, nothing is gained by pacing the budget.
            return Order(round_, workers, outlook.steps, outlook.budget, True, exploration)

        positions = self._ground.tariff.position(candidates.observations)
        prizes, kept = np.ones(len(positions)), np.arange(len(positions))
        if self.estimator and self._goes_by_prizes:
            prizes = self.estimator(candidates.observations, candidates.episodes)
            kept = thin(positions, prizes)

        length = min(self._rollout_steps, outlook.steps)
        max_stops = math.ceil(min(self._collect.round_steps, outlook.steps) / (workers * length))
        rounds_left = math.ceil(outlook.steps / (workers * max_stops * length))
        budget = outlook.budget * min(2**self.fleet.idle_rounds / rounds_left, 1)
        problem = self._ground.tariff.pose(
            np.array(self.fleet.positions[:workers]),
            positions[kept],
            prizes[kept],
            budget=budget,
            steps=length,
            max_stops=max_stops,
            margin=max(self.fleet.drift, 0) / max(self.fleet.journeys, 1),
        )
        stops = [Stop(positions[i], candidates.states[i]) for i in kept]
        return Order(round_, workers, outlook.steps, budget, budget == outlook.budget, exploration, problem, stops)

    def routes(self, order: Order, plan: Plan | None, policy: Policy) -> list[Route]:
        """Share the order's steps and budget out. A worker with nothing to do gets a route of no steps."""
        workers, collect = range(order.workers), self._collect
        if plan is None or order.problem is None:
            stops: list[list[Stop] | None] = [None for _ in workers]
            length, target = self._episode_steps, math.ceil(collect.round_steps / order.workers)
            limits = [min(len(range(w, order.steps, order.workers)), target - 1 + length) for w in workers]
            weights = [float(limit) for limit in limits]
        else:
            stops = [[order.stops[i - order.workers] for i in route] for route in plan.routes]
            length, target = self._rollout_steps, order.steps
            planned = np.minimum(np.cumsum([len(route) * length for route in plan.routes]), order.steps)
            limits = np.diff(planned, prepend=0).tolist()
            weights = [order.problem.route_cost(w, route) for w, route in enumerate(plan.routes)]
        return [
            Route(
                policy=policy,
                tariff=self._ground.tariff,
                position=np.array(self.fleet.positions[w]),
                stops=stops[w],
                rollout_steps=length,
                target_steps=target,
                max_steps=limits[w],
                allowance=_share(order.budget, weights, w),
                exploration=order.exploration,
                seed=derive_seed(self._seed, "route", order.round, w),
            )
            for w in workers
        ]

    def arrive(self, worker: int, trip: Trip) -> None:
        """Note where a worker ended, and how far its rollouts drifted."""
        self.fleet.positions[worker] = trip.position.tolist()
        if trip.rows is not None:
            tariff = self._ground.tariff
            starts = tariff.position(trip.rows.observations[trip.rows.starts])
            ends = tariff.position(trip.rows.next_observations[trip.rows.ends])
            excess = tariff.metric(ends[:-1], starts[1:]) - tariff.metric(starts[:-1], starts[1:])
            self.fleet.drift += float(excess.sum(where=np.isfinite(excess)))
            self.fleet.journeys += len(excess)

    def add(self, rows: Transitions) -> None:
        """Let new rows serve as starts, and make their region less uncertain."""
        for user in (self._starts, self.estimator):
            if user:
                user.add(rows)


def _share(budget: float, weights: list[float], worker: int) -> float:
    if math.isinf(budget):
        return budget
    return budget * weights[worker] / sum(weights) if any(weights) else budget / len(weights)
