"""`spa-ray evaluate`: run a run's policy on new episodes, in this process."""

import json
import math
import os
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium.envs.registration import EnvSpec
from scipy import special

from spa_ray.envs.scores import References
from spa_ray.envs.specs import Blueprint, find_spec
from spa_ray.envs.world import World
from spa_ray.errors import UserError
from spa_ray.runs.folder import Run
from spa_ray.seeding import derive_seed
from spa_ray.workers.episodes import Exam, mean_return, success_rate


def evaluate(run: Run | str | os.PathLike[str], episodes: int | None = None) -> dict[str, Any]:
    """Return the mean return with its 95% interval, the worst episode, and the score and success where known."""
    run = run if isinstance(run, Run) else Run(Path(run).expanduser())
    policy, settings, references = run.policy, run.settings, run.record["references"]
    episodes = settings.evaluation.episodes if episodes is None else episodes
    if episodes < 1:
        raise UserError(f"episodes is {episodes}. Ask for at least 1.")
    with closing(open_world(run)) as world:
        results = Exam(policy, [derive_seed(settings.seed, "evaluate", i) for i in range(episodes)]).run(world)
    returns, mean = [episode.total_reward for episode in results], mean_return(results)
    margin = (
        special.stdtrit(episodes - 1, 0.975) * np.std(returns, ddof=1) / math.sqrt(episodes) if episodes > 1 else None
    )
    return {
        "episodes": episodes,
        "mean_return": mean,
        "interval": None if margin is None else (mean - float(margin), mean + float(margin)),
        "worst_return": min(returns),
        "score": References(**references).score(mean) if references else None,
        "success": success_rate(results),
    }


def open_world(run: Run) -> World:
    """Build the env that a run was trained in."""
    settings, stored = run.settings, run.record["dataset_env"]
    if not settings.env and not stored:
        raise UserError(f"{run.path} was trained without an env. Use `spa_ray.load_policy` in a loop of your own.")
    spec = find_spec(settings.env) if settings.env else EnvSpec.from_json(json.dumps(stored))
    return World(Blueprint.of(spec, settings.env_kwargs, settings.episode_steps), run.policy.layout)
