"""The update of "Offline Reinforcement Learning with Implicit Q-Learning", which never asks Q of a new action."""

import torch
from torch import Tensor
from torch.func import grad_and_value

from spa_ray.algorithms.adam import adam
from spa_ray.algorithms.networks import Params, act, q_value, state_value
from spa_ray.algorithms.state import State
from spa_ray.algorithms.update import Recipe, Stats, constrained_shares, fit_critics, move_actor
from spa_ray.data.buffer import Batch

MOST_WEIGHT = 100


def expectile_loss(advantage: Tensor, expectile: float) -> Tensor:
    """Weigh the actions that beat V more than the others, so that V tends to the value of the best logged ones."""
    return (torch.where(advantage < 0, 1 - expectile, expectile) * advantage.square()).mean()


def weighted_imitation_loss(action: Tensor, logged: Tensor, advantage: Tensor, beta: float) -> Tensor:
    """Imitate each logged action, by its advantage. The paper's actor is a Gaussian; ours is its mean."""
    weight = (beta * advantage).exp().clamp(max=MOST_WEIGHT)
    return (weight * (action - logged).square().mean(-1)).mean()


def critic_step(recipe: Recipe, state: State, batch: Batch, noise: Tensor) -> tuple[State, Stats]:
    """Move the critics toward the return plus V."""
    following = state_value(state.value.params, batch.next_observations, recipe.precision)
    state, stats, _ = fit_critics(recipe, state, batch, batch.returns + batch.discounts * following)
    return state, stats


def actor_step(recipe: Recipe, state: State, batch: Batch, eta: Tensor) -> tuple[State, Stats]:
    """Move V and the actor, which both go by the advantage of the stored action."""
    targets = [q_value(c, batch.observations, batch.actions, recipe.precision) for c in state.target_critics]
    q = torch.stack(targets).amin(0)

    def value_loss(value: Params) -> tuple[Tensor, Tensor]:
        advantage = q - state_value(value, batch.observations, recipe.precision)
        return expectile_loss(advantage, recipe.expectile), advantage

    def actor_loss(actor: Params) -> Tensor:
        action = act(actor, batch.observations, recipe.precision)
        return weighted_imitation_loss(action, batch.actions, advantage, recipe.beta)

    gradients, (value_error, advantage) = grad_and_value(value_loss, has_aux=True)(state.value.params)
    state = state._replace(value=adam(state.value, gradients, recipe.learning_rate))
    gradients, error = grad_and_value(actor_loss)(state.actor.params)
    shares = constrained_shares(recipe, torch.ones_like(q))
    return move_actor(recipe, state, gradients), {"value_loss": value_error, "actor_loss": error, **shares}
