"""A user's actor loss: loading it, and trying it out before any training depends on it."""

import functools
import math
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.fx.experimental.proxy_tensor import make_fx

from spa_ray.algorithms.update import ActorLoss, loss_and_metrics
from spa_ray.errors import UserError
from spa_ray.plugins import describe, load_function

_SIGNATURE = (
    "It takes (q, action, logged, proficient, alpha, eta) and finetune.actor_loss_args, and returns one number as a "
    "tensor, or that and a dict of metrics."
)


class LossCheck(NamedTuple):
    metrics: list[str]
    behaviour: list[float]
    """Its values and gradients on fixed inputs. They change when its code does, but not with a comment or a move."""

    def behaves_like(self, behaviour: list[float]) -> bool:
        pairs = zip(self.behaviour, behaviour, strict=False)
        return bool(behaviour) and all(math.isclose(a, b, rel_tol=1e-4, abs_tol=1e-7) for a, b in pairs)


def load_loss(name: str, arguments: dict[str, Any]) -> ActorLoss:
    return functools.partial(load_function(name, "finetune.actor_loss"), **arguments)


def check_loss(loss: ActorLoss, rows: int, action_size: int, traced: bool) -> LossCheck:
    def run(q: Tensor, action: Tensor, logged: Tensor, proficient: Tensor, eta: Tensor) -> Any:
        def call(q: Tensor, action: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
            return loss_and_metrics(loss, q, action, logged, proficient, 2.5, eta)

        return torch.func.grad_and_value(call, argnums=(0, 1), has_aux=True)(q, action)

    def behaviour() -> LossCheck:
        numbers = []
        for scale in (0.1, 10, 1000):
            gradients, (value, metrics) = run(*_inputs(rows, action_size, scale))
            numbers += [float(value), *(float(gradient.norm()) for gradient in gradients)]
        return LossCheck(list(metrics), numbers)

    try:
        first, second = behaviour(), behaviour()
    except Exception as error:
        raise UserError(f"finetune.actor_loss failed on a trial batch: {describe(error)}. {_SIGNATURE}") from error
    if not all(map(math.isfinite, first.behaviour[:3])) or not any(first.behaviour[1:3]):
        raise UserError("On a trial batch, finetune.actor_loss gave NaN, infinity or no gradient. Correct it.")
    first, second = (LossCheck(c.metrics, torch.tensor(c.behaviour).nan_to_num().tolist()) for c in (first, second))
    if first != second:
        raise UserError("finetune.actor_loss gave two results for one batch. Keep randomness and state out of it.")
    try:
        if traced:
            make_fx(run, tracing_mode="fake")(*_inputs(rows, action_size, 1))
    except Exception as error:
        raise UserError(
            f"finetune.actor_loss cannot be compiled ({str(error).splitlines()[0]}). Use torch.where in place of `if` "
            "and of indexing by a mask, and make constants inside it; or set `--learner.compile false`."
        ) from error
    return first


def _inputs(rows: int, action_size: int, scale: float) -> tuple[Tensor, ...]:
    """Return a batch that is the same with every version of torch, so no generator makes it."""
    wave = torch.arange(rows * (2 * action_size + 2), dtype=torch.float64).square().sin().float()
    q, coin, action, logged = wave.split([rows, rows, rows * action_size, rows * action_size])
    return scale * q, action.view(rows, -1).clone(), logged.view(rows, -1).clone(), coin > 0, torch.tensor(0.3)
