"""What the machinery around the update costs: whole runs, one worker's loop, and more workers."""

import json
import math
import subprocess
import sys
import tempfile
from pathlib import Path

import gymnasium as gym
import numpy as np
import torch

from benchmarks.contestants import make_log
from benchmarks.timing import Contestant, interleave, print_table, ratio, spread, timed
from spa_ray import SPAConfig, start_ray
from spa_ray.algorithms.networks import init_mlp
from spa_ray.collection.campaign import Policies
from spa_ray.collection.stopwatch import Stopwatch
from spa_ray.data.scaling import Scaling
from spa_ray.envs.seat import Seat
from spa_ray.envs.specs import Blueprint
from spa_ray.planning.costs import Tariff, l2
from spa_ray.policy import Policy
from spa_ray.settings.schema import Collect
from spa_ray.workers.exploration import Exploration
from spa_ray.workers.rollouts import Route


def whole_runs(log: Path, rounds: int = 3) -> list[list[str]]:
    """Time `spa-ray train` on HalfCheetah by its own metrics, between timings of the bare loop."""
    bare = {"pretrain": Contestant("ours --defaults"), "finetune": Contestant("ours --defaults --spa")}
    rates: dict[str, list[list[float]]] = {phase: [[], []] for phase in bare}
    for attempt in range(rounds):
        out = log.with_name(f"run-{attempt}")
        flags = f"--env HalfCheetah-v5 --pretrain.updates 16000 --finetune.env_steps 14000 --seed {attempt}"
        before = {phase: contestant() for phase, contestant in bare.items()}
        command = [sys.executable, "-m", "spa_ray", "train", "--dataset", log, "--out", out, *flags.split()]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        metrics = [json.loads(line) for line in (out / "metrics.jsonl").read_text().splitlines()]
        for phase, contestant in bare.items():
            # The first iteration compiles, and the run's last one holds the closing evaluations.
            first, *_, last = [entry for entry in metrics[:-1] if entry["phase"] == phase]
            rates[phase][0].append((last["updates"] - first["updates"]) / (last["time"] - first["time"]))
            rates[phase][1].append((before[phase] + contestant()) / 2)
    return [row(f"`spa-ray train` ÷ the bare update loop, {phase}", *pair) for phase, pair in rates.items()]


def one_worker(steps: int = 10_000) -> list[str]:
    seat, env = Seat(Blueprint.of(gym.spec("Hopper-v5"), {}, None), None, timeout=60, rebuilds=0), gym.make("Hopper-v5")
    actor = {name: p.numpy() for name, p in init_mlp([11, 256, 256, 3], torch.Generator().manual_seed(0)).items()}
    mean, deviation = np.zeros(11, np.float32), np.ones(11, np.float32)
    policy = Policy(actor, Scaling(mean, deviation, seat.world.action_bounds), seat.world.layout)
    route = Route(
        policy, Tariff(l2, [0]), np.zeros(1), None, 1000, steps, steps, math.inf, Exploration(Collect()), seed=0
    )

    def bare() -> None:
        rng, (observation, _) = np.random.default_rng(0), env.reset(seed=0)
        for _ in range(steps):
            x = (observation.astype(np.float32) - mean) / deviation
            for i in range(2):
                x = np.maximum(x @ actor[f"weight{i}"] + actor[f"bias{i}"], 0)
            action = np.tanh(x @ actor["weight2"] + actor["bias2"]) + rng.normal(0, 0.1, 3)
            observation, _, terminated, truncated, _ = env.step(action.clip(-1, 1))
            if terminated or truncated:
                observation, _ = env.reset()

    rates = interleave({"ours": lambda: steps / timed(lambda: route.run(seat)), "bare": lambda: steps / timed(bare)}, 7)
    return row("A worker's steps ÷ a bare Gymnasium loop, on Hopper", rates["ours"], rates["bare"])


def more_workers(log: Path) -> list[str]:
    """Time rounds of collection, without their updates, in an env that sleeps 5 ms a step."""
    start_ray()
    config = SPAConfig().environment("benchmarks.envs:Noise-v0", env_config={"delay": 0.005})
    config = config.settings(dataset=log, pretrain={"updates": 0}, evaluation={"episodes": 1, "every": 10**9})

    def collector(workers: int):
        algorithm = config.copy().env_runners(num_env_runners=workers).build_algo()
        campaign, policy = algorithm.campaign, algorithm.policy()

        def one_round() -> None:
            work = campaign.fieldwork(Policies(policy, policy, policy), workers)
            campaign.settle(work, work.carry_out(algorithm.crew, Stopwatch()))

        one_round()  # It waits for the workers to start, and holds an evaluation.
        return lambda: 1 / timed(one_round) * len(campaign.harvests[-1].rows)

    rates = interleave({"8": collector(8), "1": collector(1)}, 3)
    return row("Collection with 8 workers ÷ with 1, at 5 ms a step", rates["8"], rates["1"])


def row(name: str, ours: list[float], base: list[float]) -> list[str]:
    return [name, ratio(ours, base), spread(ours), spread(base)]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        np.savez(log := Path(folder) / "log.npz", **make_log())
        print_table(["", "Ratio", "Per second", "Against"], [*whole_runs(log), one_worker(), more_workers(log)])
