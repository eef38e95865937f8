"""How often SPA's mask, as training computes it, agrees with a float64 reference on a run's trained networks."""

import argparse
from dataclasses import replace
from pathlib import Path

import torch
from torch.utils._pytree import tree_map

from spa_ray import SPA
from spa_ray.algorithms.compiling import InPlace
from spa_ray.algorithms.networks import act, q_value
from spa_ray.algorithms.update import constrained_rows
from spa_ray.data.buffer import Batch

BATCHES = 200


def agreement(run: Path) -> float:
    algorithm = SPA.from_checkpoint(run / "checkpoint")
    (reply,) = algorithm.learner_group.foreach_learner(lambda learner: learner.trainer)
    trainer = reply.get()
    offline_rows = round(trainer.schedule.offline_share * trainer.schedule.batch_size)
    recipe = replace(trainer.recipe, method="spa", offline_rows=offline_rows)
    exact_state = tree_map(torch.Tensor.double, trainer.state)

    def mask(recipe, state, rows):
        observations = Batch.of(rows, trainer.buffer.observation_size).observations
        q = q_value(state.critics[0].params, observations, act(state.actor.params, observations, recipe.precision))
        return constrained_rows(recipe, state, observations, q)

    compiled = InPlace(lambda state, rows: (state, {"mask": mask(recipe, state, rows)}), trainer.state, compiled=True)
    agreed = [
        compiled(rows) == mask(replace(recipe, precision=None), exact_state, rows.double())
        for batches, _ in trainer.draw(BATCHES, offline_rows, seed=0)
        for rows in batches
    ]
    algorithm.stop()
    return torch.cat(agreed).double().mean().item()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="+", type=Path)
    for run in parser.parse_args().runs:
        print(f"{run}: {agreement(run):.2%}")
