"""The update of TD3+BC, SPA and TD3: three pure steps, each from a state and a batch to the next state."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import Tensor
from torch.func import grad, grad_and_value

from spa_ray.algorithms import ablations, losses
from spa_ray.algorithms.adam import Trained, adam
from spa_ray.algorithms.networks import Params, act, q_value, state_value
from spa_ray.algorithms.state import State
from spa_ray.data.buffer import Batch

Method = Literal["spa", "td3bc", "td3", "iql"]
Stats = dict[str, Tensor]
ActorLoss = Callable[..., Tensor | tuple[Tensor, dict[str, Any]]]
"""A function with the arguments of `losses.spa_actor_loss`. It may return metrics beside the loss."""


@dataclass(frozen=True)
class Recipe:
    """The constants that are compiled into the update."""

    method: Method = "td3bc"
    offline_rows: int = 256
    """How many of a batch's rows, from the first, are offline."""
    alpha: float = 2.5
    learning_rate: float = 3e-4
    tau: float = 0.005
    target_noise: float = 0.2
    target_noise_clip: float = 0.5
    mask: Literal["dual", "offline", "best", "random"] = "dual"
    correction: Literal["value", "none", "random"] = "value"
    expectile: float = 0.7
    beta: float = 3.0
    precision: torch.dtype | None = None
    actor_loss: ActorLoss = losses.spa_actor_loss


def critic_step(recipe: Recipe, state: State, batch: Batch, noise: Tensor) -> tuple[State, Stats]:
    """Move the critics toward the TD3 target and, under SPA, V toward the first critic."""
    next_action = act(state.target_actor, batch.next_observations, recipe.precision)
    next_action = losses.smooth_action(next_action, recipe.target_noise * noise, recipe.target_noise_clip)
    next_q = [q_value(c, batch.next_observations, next_action, recipe.precision) for c in state.target_critics]
    target = losses.td_target(batch.returns, batch.discounts, torch.stack(next_q))
    state, stats, q = fit_critics(recipe, state, batch, target)
    if recipe.method == "spa":
        state, value_stats = value_step(recipe, state, batch.observations, q)
        stats |= value_stats
    return state, stats


def fit_critics(recipe: Recipe, state: State, batch: Batch, target: Tensor) -> tuple[State, Stats, Tensor]:
    """Take one step toward `target`. Also return the first critic's values, from before it."""

    def loss(critics: list[Params]) -> tuple[Tensor, Tensor]:
        q = torch.stack([q_value(c, batch.observations, batch.actions, recipe.precision) for c in critics])
        return losses.critic_loss(q, target), q[0]

    gradients, (error, q) = grad_and_value(loss, has_aux=True)([critic.params for critic in state.critics])
    critics = [adam(c, g, recipe.learning_rate) for c, g in zip(state.critics, gradients, strict=True)]
    return state._replace(critics=critics, updates=state.updates + 1), {"critic_loss": error, "q": q.mean()}, q


def value_step(recipe: Recipe, state: State, observations: Tensor, q: Tensor) -> tuple[State, Stats]:
    """Move V toward `q`, the first critic's value of the stored actions."""

    def loss(value: Params) -> Tensor:
        return losses.value_loss(state_value(value, observations, recipe.precision), q)

    gradients, error = grad_and_value(loss)(state.value.params)
    return state._replace(value=adam(state.value, gradients, recipe.learning_rate)), {"value_loss": error}


def constrained_rows(recipe: Recipe, state: State, observations: Tensor, q: Tensor) -> Tensor:
    """Mark the rows where the actor is held to the logged action. `q` is Q1(s, π(s)), at full precision."""
    if recipe.method != "spa":
        return torch.full_like(q, recipe.method == "td3bc", dtype=torch.bool)
    split, critic = [recipe.offline_rows], state.critics[0].params
    offline, online = observations.tensor_split(split)
    reference = losses.reference_action(
        act(state.best_actor if recipe.mask == "best" else state.offline_actor, offline, recipe.precision),
        act(state.offline_actor if recipe.mask == "offline" else state.best_actor, online, recipe.precision),
    )
    proficient = mask = losses.is_proficient(q, q_value(critic, observations, reference))
    if recipe.correction != "none":
        mask = losses.correct_proficiency(proficient, q, state_value(state.value.params, observations))
    if recipe.correction == "random":
        mask = torch.cat(
            [ablations.correct_at_random(*part) for part in torch.stack([proficient, mask]).tensor_split(split, 1)]
        )
    if recipe.mask == "random":
        mask = torch.cat([ablations.mask_at_random(part) for part in mask.tensor_split(split)])
    return mask


def loss_and_metrics(actor_loss: ActorLoss, *arguments: Any) -> tuple[Tensor, Stats]:
    """Call an actor loss. Each of its metrics is averaged, and gets a name that cannot be one of ours."""
    result = actor_loss(*arguments)
    error, metrics = result if isinstance(result, tuple) else (result, {})
    return error, {f"loss/{name}": (value * error.new_ones(())).detach().mean() for name, value in metrics.items()}


def actor_step(recipe: Recipe, state: State, batch: Batch, eta: Tensor) -> tuple[State, Stats]:
    """Move the actor by Eq. 6, and the target networks toward the trained ones."""
    # SPA's mask compares nearly equal values, which bfloat16 would often put in the wrong order.
    q_precision = None if recipe.method == "spa" else recipe.precision

    def loss(actor: Params) -> tuple[Tensor, Stats]:
        action = act(actor, batch.observations, recipe.precision)
        q = q_value(state.critics[0].params, batch.observations, action, q_precision)
        constrained = constrained_rows(recipe, state, batch.observations, q.detach())
        error, metrics = loss_and_metrics(recipe.actor_loss, q, action, batch.actions, constrained, recipe.alpha, eta)
        return error, {"actor_loss": error, **constrained_shares(recipe, constrained), **metrics}

    gradients, stats = grad(loss, has_aux=True)(state.actor.params)
    return move_actor(recipe, state, gradients), stats


def constrained_shares(recipe: Recipe, constrained: Tensor) -> Stats:
    offline, online = constrained[: recipe.offline_rows], constrained[recipe.offline_rows :]
    return {
        "constrained_offline": offline.sum() / max(len(offline), 1),
        "constrained_online": online.sum() / max(len(online), 1),
    }


def move_actor(recipe: Recipe, state: State, gradients: Params) -> State:
    """Take one step with the actor, and let the target networks follow the trained ones."""

    def follow(target: Params, network: Trained) -> Params:
        return {name: t + recipe.tau * (network.params[name] - t) for name, t in target.items()}

    actor = adam(state.actor, gradients, recipe.learning_rate)
    return state._replace(
        actor=actor,
        target_actor=follow(state.target_actor, actor),
        target_critics=[follow(t, c) for t, c in zip(state.target_critics, state.critics, strict=True)],
    )
