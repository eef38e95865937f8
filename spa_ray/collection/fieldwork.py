"""The part of a round that happens away from the learner: plan, collect, evaluate."""

from dataclasses import dataclass
from functools import partial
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
    order: Order | None
    policy: Policy
    exam: Exam | None
    is_final: bool
    """Whether `exam` is of the delivered policy, on fresh episodes."""
    workers: int
    strategy: str
    seed: int
    retry: bool

    def carry_out(self, crew: Crew, watch: Stopwatch, page: Page | None = None) -> list[Outcome]:
        routes, exams = [], self.exam.split(self.workers) if self.exam else []
        if self.dispatcher and self.order:
            problem = self.order.problem
            with watch("planning"):
                plan = crew.solve(problem, self.strategy, PLANNING_WORK, self.seed) if problem else None
            routes = self.dispatcher.routes(self.order, plan, self.policy)
        send: Send = partial(crew.send, retry=self.retry)
        abandoned: list[Outcome] = []
        if page:
            routes, abandoned = page.open(self.workers, routes, exams, self.policy)
            send = partial(page.send_once, send, self.retry)
        jobs: Jobs = [(worker, route) for worker, route in enumerate(routes) if route.max_steps]
        with watch("workers"):
            return crew.run([*jobs, *enumerate(exams)], send) + abandoned
