"""A run's evaluations, and the figures that come of them."""

from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

from spa_ray.envs.scores import References


@dataclass(frozen=True)
class Evaluation:
    updates: int
    env_steps: int
    """The collected steps that the policy had been trained on."""
    mean_return: float
    success: float | None


@dataclass
class Scoreboard:
    history: list[Evaluation] = field(default_factory=list)
    """On one set of episode seeds, beginning with the offline policy."""
    final: Evaluation | None = None
    """The best of them again, on fresh episodes."""

    def record(self, evaluation: Evaluation) -> bool:
        """Add an evaluation, and tell whether it beats all before it."""
        if not evaluation.env_steps:
            self.history.clear()  # Pre-training was extended.
        self.history.append(evaluation)
        return self.best is evaluation

    @property
    def best(self) -> Evaluation | None:
        return max(self.history, key=lambda evaluation: evaluation.mean_return, default=None)

    def summary(self, references: References | None) -> dict[str, Any]:
        offline = next((e for e in self.history if not e.env_steps), None)
        tuned = [e for e in self.history if e.env_steps]
        final = self.final if tuned else offline  # With one policy nothing was chosen, so no fresh episodes are needed.
        returns = [e.mean_return for e in tuned or self.history]
        figures = {
            "offline_return": offline.mean_return if offline else None,
            "final_return": final.mean_return if final else None,
            "last_return": fmean(returns[-3:]) if returns else None,
            "worst_return": min(returns, default=None),
        }
        summary: dict[str, Any] = dict(figures)
        if references:
            for name, value in figures.items():
                summary[name.replace("_return", "_score")] = None if value is None else references.score(value)
            summary["score_references"] = references._asdict()
        if any(e.success is not None for e in self.history):
            summary |= {"offline_success": offline and offline.success, "final_success": final and final.success}
        return summary
