"""Tune's logger callbacks, on a run that is no Tune trial."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from spa_ray.files import make_folder
from spa_ray.runs.folder import Run
from spa_ray.settings import Settings


class _AsTrial:
    """What Tune's loggers read from a trial. They write to the run's `logs/`."""

    checkpoint = None

    def __init__(self, run: Run, settings: Settings) -> None:
        self.path = self.local_path = self.local_experiment_path = str(run.path.absolute() / "logs")
        self.trial_id = self.experiment_dir_name = run.path.absolute().name
        self.config, self.evaluated_params = settings.model_dump(mode="json"), {"eta": settings.finetune.eta}
        self._run = run

    def init_local_path(self) -> None:
        make_folder(self._run.path / "logs")

    def get_ray_actor_ip(self) -> None:
        """The run has no actor of its own."""

    def __str__(self) -> str:
        return self.trial_id


@contextmanager
def logging_to(callbacks: Sequence[Any], run: Run, settings: Settings) -> Iterator[Callable[[dict[str, Any]], None]]:
    """Yield a function that hands an iteration's result to each callback."""
    trial = _AsTrial(run, settings)

    def tell(event: str, iteration: int = 0, **details: Any) -> None:
        for callback in callbacks:
            getattr(callback, event)(iteration=iteration, trials=[trial], trial=trial, **details)

    for callback in callbacks:
        trial.init_local_path()
        callback.setup(stop=None, num_samples=1, total_num_samples=1)
    tell("on_trial_start")
    ending = "on_trial_error"
    try:
        yield lambda result: tell(
            "on_trial_result", result["training_iteration"], result=result | {"config": trial.config}
        )
        ending = "on_trial_complete"
    finally:
        tell(ending)
        for callback in callbacks:
            callback.on_experiment_end(trials=[trial])
