"""What Prometheus can scrape from a Ray cluster. docs/clusters.md explains each gauge."""

import math
import time
from collections import Counter, defaultdict
from typing import Any

from ray.util.metrics import Gauge

from spa_ray.collection.outcomes import Outcome
from spa_ray.workers.rollouts import Trip

OF_A_RUN = {
    "updates_per_second": "In the latest iteration",
    "return": "Of the latest evaluation",
    "constrained_offline": "The share of offline rows on which the actor is constrained",
    "constrained_online": "The share of online rows on which the actor is constrained",
    "budget_left": "What the run may still spend",
    "solve_seconds": "The planner's time in the latest iteration",
}
OF_A_WORKER = {
    "steps_per_second": "While it was at its latest job",
    "cost": "What its routes have cost since the run was started or resumed",
    "failures": "Its deaths and its env's failures since then",
    "idle_seconds": "Its time without a job since fine-tuning was started or resumed",
}


class Gauges:
    def __init__(self, run: str) -> None:
        self._run = run
        self._of_run = {name: Gauge(f"spa_{name}", text, ("run",)) for name, text in OF_A_RUN.items()}
        self._of_worker = {
            name: Gauge(f"spa_worker_{name}", text, ("run", "worker")) for name, text in OF_A_WORKER.items()
        }
        self._totals: dict[int, Counter[str]] = defaultdict(Counter)
        self._first_round: float | None = None

    def iteration(self, metrics: dict[str, Any], updates_per_second: float, budget: float | None) -> None:
        values = metrics | {
            "updates_per_second": updates_per_second,
            "budget_left": math.nan if budget is None else budget - metrics["cost_spent"],
            "solve_seconds": metrics["seconds_planning"],
        }
        for name, gauge in self._of_run.items():
            if not math.isnan(values[name]):
                gauge.set(values[name], {"run": self._run})

    def round(self, outcomes: list[Outcome], began: float) -> None:
        """Take a round's outcomes. `began` is by `time.monotonic`."""
        self._first_round = self._first_round or began
        for outcome in outcomes:
            result, totals = outcome.result, self._totals[outcome.worker]
            is_trip = isinstance(result, Trip)
            steps = len(result.rows or ()) if is_trip else sum(episode.steps for episode in result or ())
            failures = outcome.lost_attempts + len(outcome.trouble.errors)
            totals.update({"cost": result.cost if is_trip else 0, "failures": failures, "busy": outcome.seconds})
            values: dict[str, float] = {"cost": totals["cost"], "failures": totals["failures"]}
            values["idle_seconds"] = time.monotonic() - self._first_round - totals["busy"]
            if outcome.seconds:
                values["steps_per_second"] = steps / outcome.seconds
            for name, value in values.items():
                self._of_worker[name].set(value, {"run": self._run, "worker": str(outcome.worker + 1)})
