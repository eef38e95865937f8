"""The Learner."""

from typing import NoReturn

import torch
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.core.learner.torch.torch_learner import TorchLearner

from spa_ray.algorithms.compiling import best_precision, has_compiler
from spa_ray.algorithms.losses import spa_actor_loss
from spa_ray.algorithms.networks import Params
from spa_ray.algorithms.own_loss import load_loss
from spa_ray.algorithms.state import Networks, State
from spa_ray.algorithms.trainer import Schedule, Trainer, assign
from spa_ray.algorithms.update import Recipe
from spa_ray.data.buffer import ReplayBuffer
from spa_ray.data.scaling import Scaling
from spa_ray.data.transitions import Transitions
from spa_ray.files import Arrays
from spa_ray.settings import Settings
from spa_ray.settings.schema import Network


class SPALearner(TorchLearner):
    """Owns the networks and the whole buffer on its device. Its `trainer` runs a round's updates in one call."""

    trainer: Trainer

    def configure_optimizers(self) -> None:
        """Register none: Adam is part of the compiled update."""

    def compute_loss_for_module(self, **kwargs: object) -> NoReturn:
        raise TypeError("SPA's learner samples its own buffer and takes no batches. Call the Algorithm's `train`.")

    def load(self, settings: Settings, data: Transitions, scaling: Scaling) -> tuple[str, str, bool]:
        """Take the log on. Return the device, the precision and whether the update is compiled, as chosen here."""
        learner, replay, module = settings.learner, settings.replay, self.module[DEFAULT_MODULE_ID].to(self.device)
        module.observation_mean.copy_(torch.tensor(scaling.observation_mean))
        module.observation_spread.copy_(torch.tensor(scaling.observation_spread))
        precision = best_precision(self.device) if learner.precision == "auto" else learner.precision
        compiled = bool(learner.compile) and has_compiler()
        own = settings.finetune.actor_loss
        assert learner.reward_scale is not None
        self.trainer = Trainer(
            State.start(module.networks()),
            ReplayBuffer(
                data,
                scaling,
                gamma=learner.gamma,
                n_step=replay.n_step,
                reward_scale=learner.reward_scale,
                device=self.device,
            ),
            Recipe(
                method=settings.pretrain.method,
                alpha=learner.alpha,
                learning_rate=learner.learning_rate,
                tau=learner.tau,
                target_noise=learner.target_noise,
                target_noise_clip=learner.target_noise_clip,
                mask=settings.finetune.mask,
                correction=settings.finetune.correction,
                expectile=learner.expectile,
                beta=learner.beta,
                precision=torch.bfloat16 if precision == "bfloat16" else None,
                actor_loss=load_loss(own, settings.finetune.actor_loss_args) if own else spa_actor_loss,
            ),
            Schedule(replay.batch_size, replay.offline_share, learner.policy_delay, compiled, int(learner.threads)),
        )
        return str(self.device), precision, compiled

    def actors(self) -> list[Arrays]:
        """Return copies of the current actor, of its average and of the best so far."""
        state = self.trainer.state
        return [_to_numpy(actor) for actor in (state.actor.params, state.average_actor, state.best_actor)]

    def set_best(self, actor: Arrays) -> None:
        assign(self.trainer.state.best_actor, _to_torch(actor))

    def replace_critics(self, network: Network, seed: int) -> None:
        sizes = self.trainer.buffer.observation_size, self.trainer.buffer.action_size
        self.trainer.replace_critics(Networks.create(*sizes, **network.model_dump(), seed=seed))

    def snapshot(self) -> Arrays:
        return _to_numpy(self.trainer.state.named_tensors())

    def roll_back(self, snapshot: Arrays, online: list[Transitions]) -> None:
        """Return to a snapshot, and to the online rows that there were then."""
        assign(self.trainer.state.named_tensors(), _to_torch(snapshot))
        self.trainer.buffer.clear_online()
        for rows in online:
            self.trainer.buffer.add(rows)


def _to_numpy(tensors: Params) -> Arrays:
    return {name: tensor.to("cpu", copy=True).numpy() for name, tensor in tensors.items()}


def _to_torch(arrays: Arrays) -> Params:
    return {name: torch.tensor(array) for name, array in arrays.items()}
