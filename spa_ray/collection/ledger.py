"""What a run has spent, and what it may still spend."""

import math
from dataclasses import dataclass
from typing import Literal

from spa_ray.errors import UserError
from spa_ray.settings import Settings

LEAST_EVALUATIONS = 3
"""Of the offline policy, of the last one, and of the delivered one on fresh episodes."""
ROUNDING = 1e-12
"""The share of the budget that is held back, so that sums of floats cannot pass it."""


@dataclass
class Ledger:
    """What really happened."""

    env_steps: int = 0
    eval_steps: int = 0
    replay_steps: int = 0
    """Those that checked the log against the env."""
    cost_spent: float = 0.0
    eval_cost: float = 0.0
    """The part of `cost_spent` that evaluation was billed."""
    cost_lost: float = 0.0
    """The most that jobs on workers that died can have cost."""
    steps_lost: int = 0
    """The most steps that they can have taken, and those of rollouts in which the env failed."""


@dataclass(frozen=True)
class Outlook:
    """What is left, once the evaluations still to come are provided for."""

    steps: int
    budget: float
    evaluations: int
    """How many fit, the closing ones included."""
    steps_limit: Literal["env_steps", "max_env_steps"]
    """The setting that bounds `steps`."""


@dataclass(frozen=True)
class Limits:
    """The settings that bound a run, with the size of an evaluation."""

    settings: Settings
    episodes: int
    episode_steps: int

    @classmethod
    def fit(cls, settings: Settings, episode_steps: int, replay_steps: int = 0) -> Limits:
        """Shrink evaluations to fit: fewer episodes here, and then fewer evaluations in `outlook`."""
        one = cls(settings, 1, episode_steps)
        least = LEAST_EVALUATIONS if settings.finetune.env_steps else 1
        cap, needed = settings.max_env_steps, least * episode_steps
        if cap is not None and cap - replay_steps < needed + bool(settings.finetune.env_steps):
            raise UserError(
                f"max_env_steps is {cap:,}, but even the least evaluation, {least} × {episode_steps:,} steps, "
                "leaves nothing of it. Raise it, or shorten episodes with `episode_steps`."
            )
        if one._billable(Ledger()) < least:
            raise UserError(
                f"Evaluation may use half of collect.budget, which does not pay for {needed:,} steps. "
                "Raise the budget, shorten episodes with `episode_steps`, or turn evaluation.charge off."
            )
        room = min((one._cap - replay_steps - settings.finetune.env_steps) / episode_steps, one._billable(Ledger()))
        # Where room is short, a few episodes at each of several points choose a better policy than many at few.
        rounds = min(least + settings.finetune.env_steps // settings.evaluation.every, 2 * least)
        return cls(settings, max(int(min(room / rounds, settings.evaluation.episodes)), 1), episode_steps)

    @property
    def evaluation_steps(self) -> int:
        """The most steps that one evaluation takes."""
        return self.episodes * self.episode_steps

    @property
    def eval_step_cost(self) -> float:
        return self.settings.collect.step_cost if self.settings.evaluation.charge else 0.0

    def outlook(self, ledger: Ledger, closing: int) -> Outlook:
        """Look ahead, keeping room for `closing` evaluations that must still happen."""
        wanted = self.settings.finetune.env_steps - ledger.env_steps
        room = self._cap - ledger.env_steps - ledger.eval_steps - ledger.replay_steps - ledger.steps_lost
        steps = int(max(min(wanted, room - closing * self.evaluation_steps), 0))
        scheduled = closing + steps // self.settings.evaluation.every + 1
        evaluations = int(max(min(scheduled, (room - steps) / self.evaluation_steps, self._billable(ledger)), 0))
        held = max(evaluations, closing) * self.evaluation_steps * self.eval_step_cost
        budget = max(self._budget * (1 - ROUNDING) - ledger.cost_spent - held, 0)
        return Outlook(steps, budget, evaluations, "env_steps" if steps == wanted else "max_env_steps")

    def check_first_rollout(self, outlook: Outlook, fare: float) -> None:
        """Refuse a budget that does not pay for the cheapest journey and one rollout's steps."""
        collect = self.settings.collect
        steps = min(collect.rollout_steps, self.episode_steps, outlook.steps)
        if steps and not (least := fare + steps * collect.step_cost) * (1 - 2 * ROUNDING) <= outlook.budget:
            left = f", of which evaluation leaves {outlook.budget:,.6g}" * bool(self.eval_step_cost)
            raise UserError(
                f"collect.budget is {collect.budget:,.6g}{left}, but one rollout costs at least {least:,.6g}: "
                f"{fare:,.6g} to reach a start, and {steps:,} steps at {collect.step_cost:g}. "
                "Raise the budget, or lower collect.rollout_steps."
            )

    @property
    def _cap(self) -> float:
        return math.inf if self.settings.max_env_steps is None else self.settings.max_env_steps

    @property
    def _budget(self) -> float:
        return math.inf if self.settings.collect.budget is None else self.settings.collect.budget

    def _billable(self, ledger: Ledger) -> float:
        """Return how many more evaluations the budget pays for. They may have half of it."""
        funds = min(self._budget / 2 - ledger.eval_cost, self._budget - ledger.cost_spent)
        return funds / (self.evaluation_steps * self.eval_step_cost) if self.eval_step_cost else math.inf
