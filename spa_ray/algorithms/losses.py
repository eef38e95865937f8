"""One function per equation.

Numbers refer to "State Proficiency-Based Adaptive Fine-Tuning for Offline-to-Online Reinforcement Learning".
"""

import torch
from torch import Tensor

Q_FLOOR = 0.01
"""The least mean |Q| that λ divides by. On a log without rewards Q tends to 0."""


def smooth_action(action: Tensor, noise: Tensor, clip: float) -> Tensor:
    """Blur the target actor's action with clipped noise (TD3)."""
    return (action + noise.clamp(-clip, clip)).clamp(-1, 1)


def td_target(returns: Tensor, discounts: Tensor, next_q: Tensor) -> Tensor:
    """Bootstrap from the most pessimistic critic (TD3). `next_q` is critics by rows."""
    return returns + discounts * next_q.amin(0)


def critic_loss(q: Tensor, target: Tensor) -> Tensor:
    """Sum each critic's mean squared error (TD3). `q` is critics by rows."""
    return (q - target).square().mean(-1).sum()


def q_weight(q: Tensor, alpha: Tensor | float) -> Tensor:
    """λ of Eq. 1. The paper prints it without the absolute value, which flips the loss when Q < 0."""
    return alpha / q.detach().abs().mean().clamp(min=Q_FLOOR)


def is_proficient(q: Tensor, threshold: Tensor) -> Tensor:
    """Mark the rows where the actor does at least as well as the reference policy (Eq. 2)."""
    return q >= threshold


def reference_action(offline_actor_action: Tensor, best_actor_action: Tensor) -> Tensor:
    """Measure a batch's offline rows, which come first, by π_off, and its online rows by π_opt (Eq. 3)."""
    return torch.cat([offline_actor_action, best_actor_action])


def value_loss(v: Tensor, q: Tensor) -> Tensor:
    """Regress V on Q at the stored action (Eq. 4)."""
    return (q - v).square().mean()


def correct_proficiency(proficient: Tensor, q: Tensor, v: Tensor) -> Tensor:
    """Unmark the rows where the actor does worse than the average action (Eq. 5)."""
    return proficient & (q >= v)


def spa_actor_loss(
    q: Tensor, action: Tensor, logged: Tensor, proficient: Tensor, alpha: Tensor | float, eta: Tensor | float
) -> Tensor:
    """Improve everywhere; stay near the logged action only where proficient (Eq. 6).

    With every row proficient and η = 1 this is TD3+BC (Eq. 1); with none, it is TD3.
    """
    distance = (action - logged).square().mean(-1)
    return (-q_weight(q, alpha) * q + eta * proficient * distance).mean()
