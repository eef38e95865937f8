"""The Algorithm: pre-train, then rounds of plan, collect and update."""

import copy
import math
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import ray
import torch
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.core import DEFAULT_MODULE_ID

from spa_ray.algorithms.divergence import MOST_DIVERGENCES, TIGHTENING, ValueRange
from spa_ray.algorithms.rllib.checkpointing import PlainCheckpoints
from spa_ray.algorithms.rllib.cluster import start_ray
from spa_ray.algorithms.rllib.config import SPAConfig
from spa_ray.algorithms.rllib.crew import LocalCrew, RemoteCrew, Runners
from spa_ray.algorithms.rllib.gauges import Gauges
from spa_ray.algorithms.rllib.learner import SPALearner
from spa_ray.algorithms.rllib.learners import LocalLearner, RemoteLearner
from spa_ray.algorithms.rllib.module import SPAModule
from spa_ray.algorithms.rllib.placement import Placement, Reservation
from spa_ray.algorithms.rllib.results import round_result
from spa_ray.algorithms.steadying import average_weight, eta_for
from spa_ray.collection.campaign import Campaign, Policies
from spa_ray.collection.checkpoints import Checkpoint
from spa_ray.collection.journal import Journal, Page
from spa_ray.collection.outcomes import report_trouble
from spa_ray.collection.stopwatch import Stopwatch
from spa_ray.envs.seat import Seat
from spa_ray.errors import UserError, note
from spa_ray.policy import Policy
from spa_ray.seeding import derive_seed
from spa_ray.settings import flatten, make_settings
from spa_ray.task import Task, prepare

PRETRAIN_BLOCK = 1000
"""Pre-training updates in one iteration."""


class SPA(PlainCheckpoints, Algorithm):
    """TD3+BC or IQL on a log, then fine-tuning on the log and on what the workers collect.

    Each `train()` makes one block of updates, and reports `done` when steps or budget have run out.
    """

    learner_group: Any
    """RLlib's, or None while the learner is in an actor."""

    @classmethod
    def get_default_config(cls) -> SPAConfig:
        return SPAConfig(cls)

    @classmethod
    def default_resource_request(cls, config: Any) -> Any:
        return Placement.request(cls._as_config(config).to_settings().resources, ray.cluster_resources()).for_trial()

    def __init__(
        self, config: Any = None, *, task: Task | None = None, place: Placement | None = None, **kwargs: Any
    ) -> None:
        """Check the inputs, and only then start Ray. `task` spares loading inputs that are already checked."""
        tune_entries = {key: config[key] for key in config if key.startswith("__")} if isinstance(config, dict) else {}
        config = self._as_config(config)
        self.task = task or prepare(config.to_settings(), spec=config.env_spec())
        self.campaign = Campaign(self.task)
        self.stats: dict[str, float] = {}
        learner = self.task.settings.learner
        self._value_range = ValueRange.of(self.task.data.rewards, learner.reward_scale or 1, learner.gamma)
        self.journal: Journal | None = None
        """Where each job is recorded, if the run has a folder."""
        self._watch = Stopwatch()
        self._evaluate_every = config.evaluation_interval
        start_ray(self.task.settings.resources.address)
        self._place = place or Placement.here(self.task.settings.resources)
        super().__init__(self._complete(config).update_from_dict(tune_entries), **kwargs)

    def setup(self, config: SPAConfig) -> None:
        name = self.trial_name if self._trial_info else "/".join(self.task.settings.out.strip("/").split("/")[-2:])
        self._reservation, self._gauges = Reservation(self._place, name), Gauges(name)
        with ExitStack() as undo:
            undo.callback(self._reservation.release)
            self._start_actors(config)
            self._load_learner()
            undo.pop_all()

    def _start_actors(self, config: SPAConfig) -> None:
        runners = Runners(self._reservation, config=self.config, local_env_runner=False, tune_trial_id=self.trial_id)
        self.crew: LocalCrew | RemoteCrew = (
            RemoteCrew(runners.actors, self._reservation, self.task.plans)
            if runners.actors
            else LocalCrew(runners.local_env_runner)
        )
        super().setup(config)
        self.env_runner_group = runners
        self._learner: LocalLearner | RemoteLearner = LocalLearner(self.learner_group)
        if self._place.remote_learner:
            self._learner = RemoteLearner(self.config, self.learner_group._module_spec, self._reservation)
            self.learner_group = None

    def _load_learner(self) -> None:
        settings, data, scaling = self.task.settings, self.task.data, self.task.scaling
        if settings.learner.threads == "auto":
            settings = make_settings(settings, {"learner.threads": self._place.threads})
        self.device, precision, compiled = self._learner.load(lambda learner: learner.load(settings, data, scaling))
        if settings.learner.compile and not compiled:
            note("No C++ compiler was found, so the update runs uncompiled. Install g++ for speed.")
        self.settings = make_settings(settings, {"learner.precision": precision, "learner.compile": compiled})

    def training_step(self) -> None:
        campaign, before = self.campaign, self.campaign.progress.updates
        self._watch = Stopwatch()
        if campaign.pretraining_left:
            self._pretrain(min(campaign.pretraining_left, PRETRAIN_BLOCK))
        self.crew.check_started()
        # The first round only collects and the last ones only evaluate, so they join their neighbours.
        while not campaign.is_done and (campaign.progress.updates == before or not campaign.updates_left):
            self._round()

    def step(self) -> dict[str, Any]:
        began, before = time.monotonic(), self.campaign.progress.updates
        result = super().step() | round_result(self.campaign, self.stats, self._watch.seconds)
        rate = (self.campaign.progress.updates - before) / (time.monotonic() - began)
        self._gauges.iteration(result["spa"], rate, self.settings.collect.budget)
        if self._evaluate_every and (self.iteration + 1) % self._evaluate_every == 0:
            result["evaluation"] = self.evaluate()
        return result

    def evaluate(self, parallel_train_future: None = None) -> dict[str, Any]:
        """Evaluate the current policy. The steps count against the limits, but the result chooses nothing."""
        evaluation = self.campaign.evaluate(self._policies().evaluated, self.crew)
        return {"env_runners": {"episode_return_mean": evaluation.mean_return}, "success": evaluation.success}

    def policy(self) -> Policy:
        """Return the policy that the run would deliver now: the best that it has evaluated."""
        policies, campaign = self._policies(), self.campaign
        return policies.best if campaign.progress.trained_steps and campaign.scoreboard.history else policies.evaluated

    def get_module(self, module_id: str = DEFAULT_MODULE_ID) -> SPAModule:
        """Return a copy of the learner's module, with the current actor, on the CPU."""
        return self._learner.ask(lambda learner: copy.deepcopy(learner.module[module_id]).cpu())

    def get_weights(self, policies: list[str] | None = None) -> dict[str, Any]:
        return self._learner.ask(lambda learner: learner.module.get_state(policies))

    def set_weights(self, weights: dict[str, Any]) -> None:
        self._learner.change(lambda learner: learner.module.set_state(weights))

    def checkpoint(self) -> Checkpoint:
        dispatcher = self.campaign.dispatcher
        estimator = (
            dispatcher.estimator if dispatcher and dispatcher.scores_with_torch else None
        )  # Others have no state.
        return Checkpoint(
            settings=self.settings,
            data_fingerprint=self.task.fingerprint,
            loss_behaviour=self.task.loss.behaviour if self.task.loss else [],
            ground_fingerprint=self.task.site.ground.fingerprint if self.task.site else "",
            iteration=self.iteration,
            progress=copy.deepcopy(self.campaign.progress),
            stats=self.stats,
            learner=self._learner.snapshot(),
            estimator=estimator.get_state() if estimator else {},
            harvests=list(self.campaign.harvests),
        )

    def resume(self, checkpoint: Checkpoint) -> None:
        if checkpoint.data_fingerprint != self.task.fingerprint or checkpoint.settings.network != self.settings.network:
            raise UserError(
                "The checkpoint comes from other data or other networks. Use the config that it was made with."
            )
        self.campaign = Campaign(self.task, copy.deepcopy(checkpoint.progress))
        self.campaign.add(checkpoint.harvests)
        if checkpoint.estimator and self.campaign.dispatcher and self.campaign.dispatcher.estimator:
            self.campaign.dispatcher.estimator.set_state(checkpoint.estimator)
        self._learner.roll_back(checkpoint.learner, [harvest.rows for harvest in checkpoint.harvests])
        self.stats, self._iteration = checkpoint.stats, checkpoint.iteration

    def cleanup(self) -> None:
        self.crew.close()
        self._learner.close()
        super().cleanup()
        self._reservation.release()
        if not self._storage:  # Outside Tune, RLlib makes a folder in ~/ray_results and leaves it empty.
            with suppress(OSError):
                Path(self.logdir).rmdir()

    def _pretrain(self, updates: int) -> None:
        """If the critics diverge, begin them anew, and hold the actor closer to the actions that they know."""
        progress, settings = self.campaign.progress, self.settings
        seed, eta = derive_seed(settings.seed, "pretrain", progress.updates), TIGHTENING**progress.divergences
        self._learn(lambda learner: learner.trainer.pretrain(updates, seed, eta))
        progress.updates += updates
        if self._value_range.holds(self.stats["q"]):
            return
        low, high, _ = self._value_range
        finding = (
            f"The critic diverged by update {progress.updates:,}: its mean value is {self.stats['q']:,.4g}, "
            f"but the log's rewards allow {low:,.4g} to {high:,.4g}."
        )
        if progress.divergences == MOST_DIVERGENCES:
            raise UserError(f"{finding} New critics did not help. Lower learner.learning_rate, in a new run.")
        note(f"{finding} Going on with new critics, and a {TIGHTENING:g} times tighter constraint while pre-training.")
        progress.divergences += 1
        self._learner.change(lambda learner: learner.replace_critics(settings.network, seed))

    def _round(self) -> None:
        """Update on the rows of the last round while this round's are planned and collected.

        The lag is always one round, so the result does not depend on which finishes first.
        """
        campaign, progress = self.campaign, self.campaign.progress
        steps, policies = campaign.untrained_steps, self._policies()
        page, began = Page(self.journal, progress.rounds, progress.updates) if self.journal else None, time.monotonic()
        work = campaign.fieldwork(policies, (page and page.workers) or self.crew.size)
        work.prepare(self._watch)
        wait = self.crew.begin(partial(work.carry_out, self.crew, self._watch, page))
        if steps:
            self._finetune(steps)

        with self._watch("waiting"):
            outcomes = wait()
        harvest, is_best = campaign.settle(work, outcomes)
        if is_best:
            self._learner.change(lambda learner: learner.set_best(policies.evaluated.actor))
        if harvest:
            self._learner.add(harvest.rows)
        campaign.advance(steps)
        self._gauges.round(outcomes, began)
        report_trouble(outcomes)  # Last, so that a run that stops here can write a whole checkpoint.

    def _finetune(self, steps: int) -> None:
        """Make the updates for that many collected steps."""
        progress, finetune = self.campaign.progress, self.settings.finetune
        seed = derive_seed(self.settings.seed, "finetune", progress.rounds)
        if not progress.trained_steps:
            fits_value = finetune.method in ("spa", "iql") and finetune.method != self.settings.pretrain.method
            value_updates = finetune.value_updates if fits_value else 0
            self._learn(lambda learner: learner.trainer.begin_finetuning(value_updates, seed))
        if finetune.eta == "auto" and progress.eta is None:
            progress.eta = eta_for(self._learner.ask(lambda learner: learner.trainer.distance_from_log()))
        eta, updates = self.campaign.eta, steps * finetune.updates_per_step
        assert eta is not None
        self._learn(lambda learner: learner.trainer.finetune(finetune.method, updates, eta, seed))
        if finetune.averaging:
            weight = average_weight(
                updates, (progress.trained_steps + steps) * finetune.updates_per_step, finetune.averaging
            )
            self._learner.change(lambda learner: learner.trainer.average(weight))

    def _learn(self, block: Callable[[SPALearner], dict[str, float] | None]) -> None:
        with self._watch("updates"):
            stats = self._learner.change(block)
        self.stats = self.stats | (stats or {})
        if not all(math.isfinite(value) for name, value in self.stats.items() if not name.startswith("loss/")):
            raise UserError(f"Training diverged: {self.stats}. Lower learner.learning_rate, in a new run.")

    def _policies(self) -> Policies:
        current, average, best = map(self.task.policy, self._learner.ask(SPALearner.actors))
        is_averaged = self.settings.finetune.averaging and self.campaign.progress.trained_steps
        return Policies(current, average if is_averaged else current, best)

    @classmethod
    def _as_config(cls, config: Any) -> SPAConfig:
        if isinstance(config, SPAConfig):
            return config.copy(copy_frozen=False)
        given = config if isinstance(config, dict | None) else config.to_dict()
        return cls.get_default_config().update_from_dict(given or {})

    def _complete(self, config: SPAConfig) -> SPAConfig:
        """Fill in what RLlib needs to build the runners and the learner."""
        task, settings = self.task, self.task.settings
        place, (low, high) = self._place, task.scaling.action_bounds
        config.settings(**flatten(settings))
        patience = settings.resources.env_timeout, settings.resources.env_rebuilds
        config.make_seat = partial(Seat, task.site.blueprint, task.layout, *patience) if task.site else None
        config.evaluation(evaluation_interval=None, evaluation_num_env_runners=0)  # Evaluation is a job for any worker.
        config.environment(
            observation_space=gym.spaces.Box(-np.inf, np.inf, (task.layout.size,)),
            action_space=gym.spaces.Box(low, high, dtype=low.dtype.type),
        )
        on_gpu = place.gpus and not place.remote_learner and torch.cuda.is_available()
        config.learners(num_learners=0, num_gpus_per_learner=place.gpus if on_gpu else 0)
        networks = settings.network.model_dump() | {"seed": derive_seed(settings.seed, "networks")}
        return config.rl_module(model_config={"networks": networks})
