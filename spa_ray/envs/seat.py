"""One licence seat: at most one live env, which is rebuilt when it fails."""

from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field, replace
from typing import Any

from spa_ray.envs.layout import Layout
from spa_ray.envs.specs import Blueprint
from spa_ray.envs.watchdog import watchdog
from spa_ray.envs.world import World
from spa_ray.errors import EnvError, note


@dataclass
class Trouble:
    """What went wrong with the env during one job."""

    errors: list[str] = field(default_factory=list)
    wasted_steps: int = 0
    """The steps of the attempts that failed."""
    is_fatal: bool = False
    """The env has failed too often in a row to be rebuilt again."""

    def report(self) -> None:
        for error in self.errors:
            note(f"{error} The env was rebuilt, and nothing of that attempt is kept.")


class Seat:
    def __init__(self, blueprint: Blueprint, layout: Layout | None, timeout: float, rebuilds: int) -> None:
        self.blueprint, self.layout, self._timeout, self._rebuilds = blueprint, layout, timeout, rebuilds
        self.trouble = Trouble()
        self._world: World | None = None
        self._failures = self._closed_steps = self._closings = 0

    @property
    def world(self) -> World:
        if self._world is None:
            self._world = World(self.blueprint, self.layout)
        return self._world

    @property
    def steps(self) -> int:
        """Every step that was asked of this seat's envs."""
        return self._closed_steps + (self._world.steps if self._world else 0)

    def forbid(self, fence: Callable[[Any], Any]) -> None:
        """Keep episodes from starting in more places, in the env that is there and in any that replaces it."""
        self.blueprint = replace(self.blueprint, fences=(*self.blueprint.fences, fence))
        if self._world:
            self._world.fences = self.blueprint.fences

    def watched(self, expendable: bool = False) -> AbstractContextManager[None]:
        """Begin a job, in which a hang is a failure like any other. An `expendable` process ends if that fails."""
        self.trouble = Trouble()
        message = (
            f"{self.blueprint.spec.id} gave no answer for {self._timeout:g} s. "
            "If it is only slow, raise resources.env_timeout."
        )
        return watchdog(lambda: (self._closings, self._world and self._world.calls), self._timeout, message, expendable)

    def attempt[T](self, work: Callable[[World], T]) -> T | None:
        """Return what `work` returns, or None if the env fails. The next attempt then gets a new one."""
        before = self.steps
        try:
            result = work(self.world)
        except EnvError as error:
            self._failures += 1
            self.trouble.errors.append(str(error))
            self.trouble.wasted_steps += self.steps - before
            self.trouble.is_fatal = self._failures > self._rebuilds
            with suppress(Exception):  # Its first error is the one to report.
                self.close()
            return None
        if self.steps > before:
            self._failures = 0
        return result

    def insist[T](self, work: Callable[[World], T], expendable: bool = False) -> T:
        """Make a job of `work`: attempt it until it succeeds, or raise the env's error."""
        with self.watched(expendable):
            while (results := self.attempt(lambda world: [work(world)])) is None:
                if self.trouble.is_fatal:
                    raise EnvError(self.trouble.errors[-1])
        self.trouble.report()
        return results[0]

    def close(self) -> None:
        world, self._closed_steps = self._world, self.steps
        self._world, self._closings = None, self._closings + 1
        if world is not None:
            world.close()
