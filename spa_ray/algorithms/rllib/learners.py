"""Reaching the Learner, in this process or in an actor that may die."""

from collections.abc import Callable
from typing import Any

import ray
import torch
from ray.exceptions import RayActorError

from spa_ray.algorithms.rllib.cluster import log_errors_only
from spa_ray.algorithms.rllib.crew import MOST_DEATHS, START_SECONDS, answer
from spa_ray.algorithms.rllib.learner import SPALearner
from spa_ray.algorithms.rllib.placement import Reservation
from spa_ray.data.transitions import Transitions
from spa_ray.errors import UserError, note
from spa_ray.files import Arrays

type Call[T] = Callable[[SPALearner], T]


class LocalLearner:
    """The one in RLlib's learner group."""

    def __init__(self, group: Any) -> None:
        (reply,) = group.foreach_learner(lambda learner: learner)
        self._learner = reply.get()

    def ask[T](self, function: Call[T]) -> T:
        return function(self._learner)

    load = change = ask

    def add(self, rows: Transitions) -> None:
        self._learner.trainer.buffer.add(rows)

    def roll_back(self, snapshot: Arrays, online: list[Transitions]) -> None:
        self._learner.roll_back(snapshot, online)

    def snapshot(self) -> Arrays:
        return self._learner.snapshot()

    def close(self) -> None:
        """RLlib stops its group."""


class Learner:
    """The actor. RLlib's own remote learners open a port to the whole network, and are never restarted."""

    def __init__(self, config: Any, module_spec: Any, gpus: float) -> None:
        log_errors_only()
        config = config.copy(copy_frozen=False).learners(num_gpus_per_learner=gpus if torch.cuda.is_available() else 0)
        self._learner = SPALearner(config=config, module_spec=module_spec)
        self._learner.build()

    def call[T](self, function: Call[T]) -> T:
        return function(self._learner)


class RemoteLearner:
    """Keeps all that a new actor needs to go on from the last call."""

    def __init__(self, config: Any, module_spec: Any, reservation: Reservation) -> None:
        self._arguments, self._reservation = (config, module_spec, reservation.place.gpus), reservation
        self._load: Call[Any] | None = None
        self._snapshot: Arrays = {}
        self._online: list[Transitions] = []
        self._actor: Any = None

    def ask[T](self, function: Call[T]) -> T:
        """Call a function that leaves the networks as they are."""
        for _ in range(MOST_DEATHS):
            try:
                return answer((self._actor or self._start()).call.remote(function))
            except RayActorError as error:
                self.close()
                death = error
                note("The learner died. A new one takes over from its last block of updates.")
        raise UserError(f"The learner died {MOST_DEATHS} times in a row. It may lack memory. {death}")

    def change[T](self, function: Call[T]) -> T:
        result, self._snapshot = self.ask(lambda learner: (function(learner), learner.snapshot()))
        return result

    def load[T](self, function: Call[T]) -> T:
        result, self._load = self.change(function), function
        return result

    def add(self, rows: Transitions) -> None:
        self.ask(lambda learner: learner.trainer.buffer.add(rows))
        self._online.append(rows)

    def roll_back(self, snapshot: Arrays, online: list[Transitions]) -> None:
        self.change(lambda learner: learner.roll_back(snapshot, online))
        self._online = list(online)

    def snapshot(self) -> Arrays:
        return self._snapshot

    def close(self) -> None:
        if self._actor is not None:
            ray.kill(self._actor)
        self._actor = None

    def _start(self) -> Any:
        place, snapshot, online = self._reservation.place, self._snapshot, self._online
        self._actor = ray.remote(Learner).options(**self._reservation.options("learner")).remote(*self._arguments)
        if not ray.wait([self._actor.__ray_ready__.remote()], timeout=place.wait_seconds + START_SECONDS)[0]:
            raise place.unmet("The learner", [place.learner])
        if self._load:
            answer(self._actor.call.remote(self._load))
            answer(self._actor.call.remote(lambda learner: learner.roll_back(snapshot, online)))
        return self._actor
