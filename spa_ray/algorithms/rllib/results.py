"""What `train()` returns. docs/metrics.md explains each entry."""

import math
import time
from typing import Any

from spa_ray.collection.campaign import Campaign

_STATS = ("critic_loss", "actor_loss", "value_loss", "q", "constrained_offline", "constrained_online")


def round_result(campaign: Campaign, stats: dict[str, float], seconds: dict[str, float]) -> dict[str, Any]:
    """Report the same keys every time, as Tune expects, with NaN for what is not yet known."""
    ledger, history, references = campaign.ledger, campaign.scoreboard.history, campaign.task.references
    latest, best = history[-1] if history else None, campaign.scoreboard.best
    latest_return = latest.mean_return if latest else math.nan
    returns = {"episode_return_mean": latest_return}
    own_metrics = campaign.task.loss.metrics if campaign.task.loss else ()
    return {
        "done": campaign.is_done,
        "spa": {
            "phase": "finetune" if campaign.progress.trained_steps else "pretrain",
            "time": time.time(),
            "updates": campaign.progress.updates,
            "env_steps": ledger.env_steps,
            "eval_steps": ledger.eval_steps,
            "cost_spent": ledger.cost_spent,
            "cost_lost": ledger.cost_lost,
            "return": latest_return,
            "return_at": latest.env_steps if latest else math.nan,
            "score": references.score(latest_return) if references else math.nan,
            "success": latest.success if latest and latest.success is not None else math.nan,
            "best_return": best.mean_return if best else math.nan,
            **{name: stats.get(name, math.nan) for name in (*_STATS, *own_metrics)},
            **{f"seconds_{name}": value for name, value in seconds.items()},
        },
        # Where RLlib's users and tools look.
        "num_env_steps_sampled_lifetime": ledger.env_steps,
        "env_runners": returns | {"num_env_steps_sampled_lifetime": ledger.env_steps},
        "evaluation": {"env_runners": returns},
    }
