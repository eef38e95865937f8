"""The part of a round that happens away from the learner: plan, collect, evaluate."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Protocol

from spa_ray.collection.dispatcher import Dispatcher, Order
from spa_ray.collection.journal import Page
from spa_ray.collection.outcomes import Jobs, Outcome, Send
from spa_ray.collection.stopwatch import Stopwatch
from spa_ray.planning import Plan, Problem
from spa_ray.policy import Policy
from spa_ray.workers.episodes import Exam
from spa_ray.workers.rollouts import Route

PLANNING_WORK = 0.1
"""CP-SAT's deterministic seconds for one round's plan."""


class Crew(Protocol):
    """A planner and some workers."""

    size: int

    def solve(self, problem: Problem, strategy: str, work: float, seed: int) -> Plan: ...

    def send(self, worker: int, job: Route | Exam, retry: bool) -> Outcome: ...

    def run(self, jobs: Jobs, send: Send) -> list[Outcome]:
        """Put each job through `send`, with one at a time for each worker. The outcomes keep the jobs' order."""


@dataclass(frozen=True)
class Fieldwork:
    """Changes nothing in the run, so that it can go on beside the updates."""

    dispatcher: Dispatcher | None
    draw_up: Callable[[], Order] | None
    """Scores the candidates. None means that nothing is to be collected."""
    policy: Policy
    exam: Exam | None
    is_final: bool
    """Whether `exam` is of the delivered policy, on fresh episodes."""
    workers: int
    strategy: str
    seed: int
    retry: bool

    @cached_property
    def order(self) -> Order | None:
        return self.draw_up() if self.draw_up else None

    def prepare(self, watch: Stopwatch) -> None:
        """Do first what cannot go on beside the updates."""
        if self.dispatcher and self.draw_up and self.dispatcher.scores_with_torch:
            with watch("scoring"):
                self.order  # noqa: B018 - it is kept

    def carry_out(self, crew: Crew, watch: Stopwatch, page: Page | None = None) -> list[Outcome]:
        routes, exams = [], self.exam.split(self.workers) if self.exam else []
        with watch("scoring"):
            order = self.order
        if self.dispatcher and order:
            with watch("planning"):
                plan = crew.solve(order.problem, self.strategy, PLANNING_WORK, self.seed) if order.problem else None
            routes = self.dispatcher.routes(order, plan, self.policy)
        send: Send = partial(crew.send, retry=self.retry)
        abandoned: list[Outcome] = []
        if page:
            routes, abandoned = page.open(self.workers, routes, exams, self.policy)
            send = partial(page.send_once, send, self.retry)
        jobs: Jobs = [(worker, route) for worker, route in enumerate(routes) if route.max_steps]
        with watch("workers"):
            return crew.run([*jobs, *enumerate(exams)], send) + abandoned
