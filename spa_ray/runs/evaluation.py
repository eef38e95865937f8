"""`spa-ray evaluate`: run a run's policy on new episodes, in this process."""

import json
import math
import os
from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import Any

import numpy as np
from gymnasium.envs.registration import EnvSpec

from spa_ray.envs.layout import Layout
from spa_ray.envs.scores import References
from spa_ray.envs.seat import Seat
from spa_ray.envs.spaces import layout_of
from spa_ray.envs.specs import Blueprint, check_stored_spec, find_spec
from spa_ray.envs.world import World
from spa_ray.errors import UserError
from spa_ray.planning.regions import Fence
from spa_ray.plugins import describe, load_function
from spa_ray.policy import Policy
from spa_ray.reports.statistics import interval
from spa_ray.runs.folder import Run
from spa_ray.runs.video import check_video_file, film
from spa_ray.seeding import derive_seed
from spa_ray.workers.episodes import Episode, mean_return, play, success_rate

Named = str | Callable[..., Any]


def evaluate(
    run: Run | str | os.PathLike[str],
    episodes: int | None = None,
    *,
    baseline: Named | None = None,
    video: str | os.PathLike[str] | None = None,
    env: Named | None = None,
) -> dict[str, Any]:
    """Return the mean return with its 95% interval, the worst episode, and the score and success where known.

    `baseline` is a controller to run on the same seeds, `video` a file for the first episode, and `env` another env.
    """
    run = Run.open(run)
    policy, settings = run.policy, run.settings
    count = settings.evaluation.episodes if episodes is None else episodes
    if count < 1:
        raise UserError(f"episodes is {count}. Ask for at least 1.")
    rival = load_function(baseline, "--baseline") if isinstance(baseline, str) else baseline
    file = check_video_file(video) if video else None
    seeds = [derive_seed(settings.seed, "evaluate", i) for i in range(count)]
    with closing(open_seat(run, env, filmed=bool(file))) as seat:
        fit_seat(seat, policy)
        theirs = [seat.insist(partial(_play_baseline, baseline=rival, seed=seed)) for seed in seeds if rival]
        ours = [seat.insist(partial(film, controller=policy, seed=seeds[0], path=file))] if file else []
        ours += [seat.insist(partial(play, controller=policy, seed=seed)) for seed in seeds[len(ours) :]]

    references = References(**stored) if (stored := run.record["references"]) and env is None else None
    result = _figures(ours, seeds, references)
    if theirs:
        gains = [a.total_reward - b.total_reward for a, b in zip(ours, theirs, strict=True)]
        result |= {"baseline": _figures(theirs, seeds, references), "wins": sum(gain > 0 for gain in gains)}
        result |= {"gain": math.fsum(gains) / count, "gain_interval": interval(gains)}
    return result


def open_seat(run: Run, env: Named | None = None, filmed: bool = False) -> Seat:
    """Make room for the env that a run was trained in, or for another."""
    settings, record = run.settings, run.record
    if env:
        blueprint = Blueprint.of(find_spec(env), settings.env_kwargs, settings.episode_steps)
    elif settings.env and not settings.env.startswith("__main__:") and "." not in settings.env.partition(":")[2]:
        blueprint = Blueprint(find_spec(settings.env), settings.env_kwargs, record["episode_steps"])
    elif record["dataset_env"]:
        check_stored_spec(record["dataset_env"])
        spec = EnvSpec.from_json(json.dumps(record["dataset_env"]))
        blueprint = Blueprint(spec, settings.env_kwargs, record["episode_steps"])
    else:
        raise UserError(f"{run.path} was trained without an env, or in one that has no name. Give one with `--env`.")
    if filmed:
        blueprint = Blueprint(blueprint.spec, blueprint.kwargs | {"render_mode": "rgb_array"}, blueprint.episode_steps)
    seat = Seat(blueprint, None, settings.resources.env_timeout, settings.resources.env_rebuilds)
    if settings.collect.forbidden:
        seat.forbid(Fence(record["coordinates"], settings.collect.forbidden))
    return seat


def fit_seat(seat: Seat, policy: Policy) -> None:
    """Check that the env suits the policy, and have it lay its rows out as the policy does."""
    world = seat.insist(lambda world: world)

    def spaces(layout: Layout, bounds: np.ndarray) -> str:
        return f"observes {layout} and acts in {bounds.shape[1:]}"

    own, bounds = layout_of(world.env.observation_space, world.name), policy.scaling.action_bounds
    if set(own.parts) != set(policy.layout.parts) or world.action_bounds.shape != bounds.shape:
        raise UserError(
            f"The policy {spaces(policy.layout, bounds)}, but {world.name} {spaces(own, world.action_bounds)}. "
            "Give the env that it was trained for."
        )
    seat.layout = world.layout = policy.layout


def _play_baseline(world: World, baseline: Callable[..., Any], seed: int) -> Episode:
    """A class is built anew for each episode, so that it can keep a state. Actions are clipped, as the policy's are."""
    (low, high), controller = world.action_bounds, None

    def act(observation: Any) -> np.ndarray:
        nonlocal controller
        try:
            controller = controller or (baseline() if isinstance(baseline, type) else baseline)
            action = np.asarray_chkfinite(controller(observation), low.dtype).reshape(low.shape)
        except Exception as error:
            advice = f"It takes one observation, and returns one action of shape {low.shape}."
            raise UserError(f"The baseline failed with {describe(error)}. {advice}") from error
        return np.clip(action, low, high)

    return play(world, act, seed)


def _figures(episodes: list[Episode], seeds: list[int], references: References | None) -> dict[str, Any]:
    returns, mean = [episode.total_reward for episode in episodes], mean_return(episodes)
    return {
        "episodes": len(episodes),
        "returns": returns,
        "mean_return": mean,
        "interval": interval(returns),
        "worst_return": min(returns),
        "worst_seed": seeds[int(np.argmin(returns))],
        "score": references.score(mean) if references else None,
        "score_references": references and references._asdict(),
        "success": success_rate(episodes),
    }
