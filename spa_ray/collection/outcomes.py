"""Jobs, and what comes of them."""

from collections.abc import Callable
from typing import Any, NamedTuple

from spa_ray.envs.seat import Trouble
from spa_ray.errors import EnvError
from spa_ray.workers.episodes import Exam
from spa_ray.workers.rollouts import Route

Jobs = list[tuple[int, Route | Exam]]
"""Each with the worker that it is for."""


class Outcome(NamedTuple):
    worker: int
    job: Route | Exam
    result: Any
    """What the job returned, or None if it was lost and not sent again."""
    trouble: Trouble
    seconds: float = 0.0
    """How long the worker was at it."""
    lost_attempts: int = 0


Send = Callable[[int, Route | Exam], Outcome]
"""Has one job carried out, and waits for it."""


def report_trouble(outcomes: list[Outcome]) -> None:
    """Tell of the envs that failed, and stop the run if one is past rebuilding."""
    for outcome in outcomes:
        if outcome.trouble.is_fatal:
            raise EnvError(f"The env keeps failing, so the run stops. {outcome.trouble.errors[-1]}")
        outcome.trouble.report()
