"""The part of a round that happens away from the learner: plan, collect, evaluate."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from spa_ray.collection.dispatcher import Dispatcher, Order
from spa_ray.collection.stopwatch import Stopwatch
from spa_ray.envs.seat import Trouble
from spa_ray.errors import EnvError
from spa_ray.planning import Plan, Problem
from spa_ray.policy import Policy
from spa_ray.workers.episodes import Exam
from spa_ray.workers.rollouts import Route

PLANNING_WORK = 0.1
"""CP-SAT's deterministic seconds for one round's plan."""


class Outcome(NamedTuple):
    worker: int
    job: Route | Exam
    result: Any
    """What the job returned, or None if it was lost and not sent again."""
    trouble: Trouble
    lost_attempts: int = 0


def report_trouble(outcomes: list[Outcome]) -> None:
    """Tell of the envs that failed, and stop the run if one is past rebuilding."""
    for outcome in outcomes:
        if outcome.trouble.is_fatal:
            raise EnvError(f"The env keeps failing, so the run stops. {outcome.trouble.errors[-1]}")
        outcome.trouble.report()


class Crew(Protocol):
    """A planner and some workers."""

    size: int

    def solve(self, problem: Problem, strategy: str, work: float, seed: int) -> Plan: ...

    def run(self, jobs: list[tuple[int, Route | Exam]], retry: bool) -> list[Outcome]:
        """Have each job carried out by the worker that is named with it."""


@dataclass(frozen=True)
class Fieldwork:
    """Changes nothing in the run, so that it can go on beside the updates."""

    dispatcher: Dispatcher | None
    order: Order | None
    policy: Policy
    exam: Exam | None
    is_final: bool
    """Whether `exam` is of the delivered policy, on fresh episodes."""
    strategy: str
    seed: int
    retry: bool

    def carry_out(self, crew: Crew, watch: Stopwatch) -> list[Outcome]:
        jobs: list[tuple[int, Route | Exam]] = []
        if self.dispatcher and self.order:
            problem = self.order.problem
            with watch("planning"):
                plan = crew.solve(problem, self.strategy, PLANNING_WORK, self.seed) if problem else None
            routes = self.dispatcher.routes(self.order, plan, self.policy)
            jobs += [(worker, route) for worker, route in enumerate(routes) if route.max_steps]
        if self.exam:
            jobs += enumerate(self.exam.split(crew.size))
        with watch("workers"):
            return crew.run(jobs, self.retry)
