"""SPA's mask against Monte Carlo returns, as in Table 5 of its paper: python -m benchmarks.monte_carlo RUN...

A state is truly proficient if the actor's action, followed by the actor, returns at least as much as the reference
policy's action followed by the actor. The run's log must hold simulator states.
"""

import sys
from contextlib import closing
from dataclasses import replace
from typing import NamedTuple

import numpy as np

import spa_ray
from benchmarks.timing import print_table
from spa_ray.data.transitions import concatenate
from spa_ray.envs.world import World
from spa_ray.files import group
from spa_ray.policy import Policy
from spa_ray.reports.proficiency import judge
from spa_ray.runs.evaluation import open_seat
from spa_ray.runs.folder import Run
from spa_ray.settings import make_settings

STATES = 200
"""Of each kind."""
NEGLIGIBLE = 0.005
"""A rollout ends when the discount has fallen this low."""
CORRECTIONS = {"SPA": "value", "SPA-SA": "none", "SPA-RC": "random"}
COLUMNS = ["States", "Truly proficient", "Precision", "Recall"]


class Counts(NamedTuple):
    states: int
    proficient: int
    marked: int
    rightly_marked: int

    def row(self) -> list[str]:
        shares = [
            (self.proficient, self.states),
            (self.rightly_marked, self.marked),
            (self.rightly_marked, self.proficient),
        ]
        return [f"{self.states:,}", *(f"{part / whole:.0%}" if whole else "" for part, whole in shares)]


def true_value(world: World, state: np.ndarray, first: Policy, actor: Policy, gamma: float) -> float:
    """The env and the policies are deterministic, so one rollout gives it."""
    observation, policy, total, discount = world.reset(0, state), first, 0.0, 1.0
    while discount > NEGLIGIBLE:
        observation, reward, terminated, truncated, _ = world.step(policy.act(observation))
        total, discount, policy = total + discount * reward, discount * gamma * (not (terminated or truncated)), actor
    return total


def check_masks(run: Run) -> dict[str, Counts]:
    """Count how each variant's mask agrees with the truth, on the run's last networks."""
    rng = np.random.default_rng(0)
    checkpoint, gamma = run.load_checkpoint(), run.settings.learner.gamma
    actor, offline_actor, best_actor = (
        replace(run.policy, actor=group(part, checkpoint.learner))
        for part in ("actor.params", "offline_actor", "best_actor")
    )
    log, collected = (
        spa_ray.load_dataset(run.settings.dataset),
        concatenate([each.rows for each in checkpoint.harvests]),
    )
    offline, online = (data.take(rng.choice(len(data), STATES)) for data in (log, collected))
    kinds = [(offline, offline_actor)]
    if not np.array_equal(actor.act(online.observations), best_actor.act(online.observations)):
        kinds.append((online, best_actor))  # Otherwise the actor would be compared with itself.
    with closing(open_seat(run)) as seat:
        truth = np.array(
            [
                true_value(seat.world, state, actor, actor, gamma)
                >= true_value(seat.world, state, reference, actor, gamma)
                for data, reference in kinds
                for state in data.states
            ]
        )
    scaled = actor.scaling.observations_in(np.vstack([data.observations for data, _ in kinds]))
    counts = {}
    for variant, correction in CORRECTIONS.items():
        settings = make_settings(checkpoint.settings, {"finetune.correction": correction})
        _, mask = judge(replace(checkpoint, settings=settings), actor.scaling, scaled, STATES)
        counts[variant] = Counts(len(truth), *(int(each.sum()) for each in (truth, mask, truth & mask)))
    return counts


if __name__ == "__main__":
    rows = (
        [name, mask, *counts.row()] for name in sys.argv[1:] for mask, counts in check_masks(Run.open(name)).items()
    )
    print_table(["Run", "Mask", *COLUMNS], rows)
