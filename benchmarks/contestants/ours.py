"""spa-ray's trainer. It needs only torch and numpy."""

import argparse
from collections.abc import Callable

import numpy as np
import torch
from torch.utils._pytree import tree_map

from benchmarks.contestants import ACTIONS, BATCH, HIDDEN, make_log, serve
from spa_ray.algorithms.compiling import best_precision
from spa_ray.algorithms.state import Networks, State
from spa_ray.algorithms.trainer import Schedule, Trainer
from spa_ray.algorithms.update import Recipe
from spa_ray.data.buffer import ReplayBuffer
from spa_ray.data.scaling import Scaling, standardiser
from spa_ray.data.transitions import Transitions


def make_update(options: argparse.Namespace) -> Callable[[int], object]:
    data, device = Transitions(**make_log(observations=options.observations)), torch.device(options.device)
    scaling = Scaling(*standardiser(data.observations), np.float32([[-1] * ACTIONS, [1] * ACTIONS]))
    buffer = ReplayBuffer(data, scaling, gamma=0.99, n_step=3 if options.defaults else 1, device=device)
    buffer.add(data.take(slice(100_000)))
    networks = Networks.create(
        options.observations, ACTIONS, hidden=options.hidden, critics=2, layer_norm=options.defaults, seed=0
    )
    fast = not options.float32 and best_precision(device) == "bfloat16"
    trainer = Trainer(
        State.start(tree_map(lambda tensor: tensor.to(device), networks)),
        buffer,
        Recipe(precision=torch.bfloat16 if fast else None),
        Schedule(BATCH, offline_share=0.125, threads=options.threads),
    )
    if options.spa:
        return lambda updates: trainer.finetune("spa", updates, eta=1, seed=int(trainer.state.updates))
    return lambda updates: trainer.pretrain(updates, seed=int(trainer.state.updates))


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--spa", action="store_true")
    parser.add_argument("--defaults", action="store_true", help="LayerNorm and 3-step targets")
    parser.add_argument("--float32", action="store_true")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--observations", type=int, default=17)
    parser.add_argument("--hidden", type=int, nargs="+", default=HIDDEN)
    serve(make_update(parser.parse_args()))
