"""A run's state outside the learner, and what it says to do next."""

import math
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal, NamedTuple

from spa_ray.collection.dispatcher import Dispatcher, Fleet
from spa_ray.collection.fieldwork import Crew, Fieldwork
from spa_ray.collection.harvest import Harvest
from spa_ray.collection.ledger import LEAST_EVALUATIONS, Ledger, Limits, Outlook
from spa_ray.collection.outcomes import Outcome, report_trouble
from spa_ray.collection.scoreboard import Evaluation, Scoreboard
from spa_ray.data.transitions import concatenate
from spa_ray.errors import UserError
from spa_ray.policy import Policy
from spa_ray.seeding import derive_seed
from spa_ray.task import Task
from spa_ray.workers.episodes import Exam, mean_return, success_rate
from spa_ray.workers.rollouts import Route


class Policies(NamedTuple):
    collecting: Policy
    evaluated: Policy
    """The average of the collecting one over the latest updates, unless averaging is off."""
    best: Policy


@dataclass
class Progress:
    """All of a campaign that is plain numbers."""

    rounds: int = 0
    updates: int = 0
    trained_steps: int = 0
    """The collected steps for which updates have been made."""
    episodes: int = 0
    """In each evaluation. It is fixed by the first, so that they all compare."""
    exhausted_budget: float | None = None
    """The budget that ran out. A larger one lets the run go on."""
    divergences: int = 0
    """How often pre-training has replaced the critics."""
    eta: float | None = None
    """What `auto` chose."""
    ledger: Ledger = field(default_factory=Ledger)
    scoreboard: Scoreboard = field(default_factory=Scoreboard)
    fleet: Fleet = field(default_factory=Fleet)


class Campaign:
    """Orders each round's fieldwork, and books what comes of it."""

    def __init__(self, task: Task, progress: Progress | None = None) -> None:
        self.task, self.settings = task, task.settings
        self.progress = progress or Progress(ledger=Ledger(replay_steps=task.replay_steps))
        self.ledger, self.scoreboard = self.progress.ledger, self.progress.scoreboard
        self.harvests: list[Harvest] = []
        self.dispatcher = Dispatcher(task, task.site, self.progress.fleet) if task.site else None
        self.limits = (
            Limits.fit(self.settings, task.site.blueprint.episode_steps, self.ledger.replay_steps)
            if task.site
            else None
        )
        if self.limits and self.progress.episodes:
            self.limits = Limits(self.settings, self.progress.episodes, self.limits.episode_steps)
        if task.site and self.limits and not self.progress.rounds:
            self.limits.check_first_rollout(self.outlook, task.site.least_fare)

    @property
    def pretraining_left(self) -> int:
        return max(self.settings.pretrain.updates - self.progress.updates, 0)

    @property
    def eta(self) -> float | None:
        """None while `auto` has yet to choose."""
        return self.progress.eta if (eta := self.settings.finetune.eta) == "auto" else eta

    @property
    def untrained_steps(self) -> int:
        return self.ledger.env_steps - self.progress.trained_steps

    @property
    def outlook(self) -> Outlook:
        """What is left to collect and to spend."""
        return self.limits.outlook(self.ledger, self._closing) if self.limits else Outlook(0, 0, 0, "env_steps")

    @property
    def steps_left(self) -> int:
        return 0 if self._is_out_of_budget else self.outlook.steps

    @property
    def updates_left(self) -> int:
        steps = self.steps_left + self.untrained_steps
        return self.pretraining_left + steps * self.settings.finetune.updates_per_step

    @property
    def evaluations_left(self) -> int:
        """The most evaluations that are still to come."""
        every, trained = self.settings.evaluation.every, self.progress.trained_steps
        last = self.scoreboard.history[-1].env_steps if self.scoreboard.history else 0
        scheduled = max((trained + self.untrained_steps + self.steps_left - 1) // every - last // every, 0)
        return min(self._closing + scheduled, self.outlook.evaluations)

    @property
    def is_done(self) -> bool:
        return not self.updates_left and not self._due_evaluation()

    def fieldwork(self, policies: Policies, workers: int) -> Fieldwork:
        """Order the next round's collection and evaluation."""
        progress, settings, due = self.progress, self.settings, self._due_evaluation()
        draw_up = None
        if self.dispatcher and self.steps_left:
            draw_up = partial(self.dispatcher.order, progress.rounds, workers, self.outlook)
        exam = None
        if due == "final":
            exam = self._exam(policies.best, "final", progress.updates)
        elif due:
            exam = self._exam(policies.evaluated, "evaluation")
        return Fieldwork(
            dispatcher=self.dispatcher,
            draw_up=draw_up,
            policy=policies.collecting,
            exam=exam,
            is_final=due == "final",
            workers=workers,
            strategy=str(settings.collect.strategy),
            seed=derive_seed(settings.seed, "plan", progress.rounds),
            retry=settings.collect.retry and settings.max_env_steps is None,
        )

    def evaluate(self, policy: Policy, crew: Crew) -> Evaluation:
        """Evaluate outside the schedule, if the limits have room for it beside the closing evaluations."""
        evaluation = None
        while evaluation is None:
            closing = 1 if self.is_done else self._closing + 1
            if not self.limits or self.limits.outlook(self.ledger, closing).evaluations < closing:
                raise UserError("To evaluate, SPA needs an `env`, and room in max_env_steps and collect.budget.")
            jobs = self._exam(policy, "evaluation").split(crew.size)
            outcomes = crew.run(list(enumerate(jobs)), partial(crew.send, retry=False))
            evaluation = self._book_exams(outcomes)
            report_trouble(outcomes)
        return evaluation

    def settle(self, work: Fieldwork, outcomes: list[Outcome]) -> tuple[Harvest | None, bool]:
        """Book a round's fieldwork, before its updates. Return its rows, and whether its policy is the best so far."""
        harvest = self._book_trips(work, [outcome for outcome in outcomes if isinstance(outcome.job, Route)])
        evaluation = self._book_exams([outcome for outcome in outcomes if isinstance(outcome.job, Exam)])
        if evaluation is None:
            return harvest, False
        self.progress.episodes = self.limits.episodes if self.limits else 0
        if work.is_final:
            self.scoreboard.final = evaluation
            return harvest, False
        return harvest, self.scoreboard.record(evaluation)

    def _book_exams(self, outcomes: list[Outcome]) -> Evaluation | None:
        """Charge an evaluation's steps, and return its result unless a part of it was lost."""
        if not (outcomes and self.limits):
            return None
        episodes = [episode for outcome in outcomes for episode in outcome.result or []]
        steps = sum(episode.steps for episode in episodes) + sum(each.trouble.wasted_steps for each in outcomes)
        self.ledger.eval_steps += steps
        self.ledger.eval_cost += steps * self.limits.eval_step_cost
        self.ledger.cost_spent += steps * self.limits.eval_step_cost
        for outcome in outcomes:
            assert isinstance(outcome.job, Exam)
            most = len(outcome.job.seeds) * self.limits.episode_steps
            self._book_losses(outcome, most, most * self.limits.eval_step_cost)
        if len(episodes) < self.limits.episodes:
            return None
        return Evaluation(
            self.progress.updates, self.progress.trained_steps, mean_return(episodes), success_rate(episodes)
        )

    def advance(self, trained_steps: int) -> None:
        """End a round, whose updates were for that many collected steps."""
        self.progress.rounds += 1
        self.progress.trained_steps += trained_steps
        self.progress.updates += trained_steps * self.settings.finetune.updates_per_step

    def add(self, harvests: list[Harvest]) -> None:
        self.harvests += harvests
        if self.dispatcher and harvests:
            self.dispatcher.add(concatenate([harvest.rows for harvest in harvests]))

    def summary(self) -> dict[str, Any]:
        return {
            **self.scoreboard.summary(self.task.references),
            "updates": self.progress.updates,
            "eta": self.eta,
            "divergences": self.progress.divergences,
            "env_steps": self.ledger.env_steps,
            "eval_steps": self.ledger.eval_steps,
            "replay_steps": self.ledger.replay_steps,
            "steps_lost": self.ledger.steps_lost,
            "cost_spent": self.ledger.cost_spent,
            "cost_lost": self.ledger.cost_lost,
            "budget": self.settings.collect.budget,
            "stopped_by": "budget" if self._is_out_of_budget else self.outlook.steps_limit,
        }

    def _exam(self, policy: Policy, purpose: str, *place: int) -> Exam:
        assert self.limits
        seeds = [derive_seed(self.settings.seed, purpose, *place, i) for i in range(self.limits.episodes)]
        return Exam(policy, seeds, repeats=self.settings.max_env_steps is None and not self.limits.eval_step_cost)

    @property
    def _closing(self) -> int:
        """The evaluations that must still happen: the offline policy's, and two at the end of fine-tuning."""
        offline = not self.progress.trained_steps and not self._is_evaluated
        return offline + (LEAST_EVALUATIONS - 1 if self.settings.finetune.env_steps else 0)

    @property
    def _is_out_of_budget(self) -> bool:
        budget = self.settings.collect.budget
        return budget is not None and budget == self.progress.exhausted_budget

    @property
    def _is_evaluated(self) -> bool:
        history = self.scoreboard.history
        return bool(history) and history[-1].updates == self.progress.updates and not self.pretraining_left

    def _due_evaluation(self) -> Literal["current", "final"] | None:
        if not self.limits or not self.limits.outlook(self.ledger, closing=1).evaluations:
            return None
        trained, final = self.progress.trained_steps, self.scoreboard.final
        if self._is_evaluated:
            is_judged = final is not None and final.updates == self.progress.updates
            return "final" if trained and not self.updates_left and not is_judged else None
        if not trained or not self.updates_left:
            return "current"
        every, outlook = self.settings.evaluation.every, self.outlook
        last = self.scoreboard.history[-1].env_steps if self.scoreboard.history else 0
        spare = outlook.evaluations - (LEAST_EVALUATIONS - 1)
        # When there is no room for every scheduled evaluation, those that fit are spread evenly.
        has_room = spare > outlook.steps // every or spare * (trained - last) >= outlook.steps + self.untrained_steps
        return "current" if trained // every > last // every and spare > 0 and has_room else None

    def _book_trips(self, work: Fieldwork, outcomes: list[Outcome]) -> Harvest | None:
        if not (work.order and self.dispatcher):
            return None
        parts, counts = [], [0] * work.order.workers
        for outcome in outcomes:
            route, trip = outcome.job, outcome.result
            assert isinstance(route, Route)
            most = route.allowance if math.isfinite(route.allowance) else route.max_steps * route.tariff.step_cost
            self._book_losses(outcome, route.max_steps, most)
            self.ledger.steps_lost += outcome.trouble.wasted_steps
            if trip is not None:
                self.dispatcher.arrive(outcome.worker, trip)
                self.ledger.cost_spent += trip.cost
            if trip is not None and trip.rows is not None:
                self.ledger.env_steps += len(trip.rows)
                counts[outcome.worker] = len(trip.rows)
                parts.append(trip.rows)
        if parts:
            self.progress.fleet.idle_rounds = 0
            self.add([Harvest(work.order.round, concatenate(parts), counts)])
            return self.harvests[-1]
        if not work.order.is_all:
            self.progress.fleet.idle_rounds += 1
        elif not any(outcome.lost_attempts or outcome.trouble.errors for outcome in outcomes):
            self.progress.exhausted_budget = self.settings.collect.budget
        return None

    def _book_losses(self, outcome: Outcome, most_steps: int, most_cost: float) -> None:
        self.ledger.steps_lost += outcome.lost_attempts * most_steps
        self.ledger.cost_lost += outcome.lost_attempts * most_cost
        if not self.settings.collect.retry:
            self.ledger.cost_spent += outcome.lost_attempts * most_cost
