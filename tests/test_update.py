"""The whole update, against plain autograd and torch.optim.Adam, and compiled against uncompiled."""

import copy

import numpy as np
import pytest
import torch
from helpers import random_rows
from torch import nn

from spa_ray.algorithms.compiling import has_compiler
from spa_ray.algorithms.networks import init_mlp, q_value, state_value
from spa_ray.algorithms.state import Networks, State
from spa_ray.algorithms.trainer import Schedule, Trainer, assign
from spa_ray.algorithms.update import Recipe
from spa_ray.data.buffer import Batch, ReplayBuffer
from spa_ray.data.scaling import Scaling

BATCH, OFFLINE, RATE = 32, 8, 1e-3
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
needs_compiler = pytest.mark.skipif(not has_compiler(), reason="needs a C++ compiler")


def make_trainer(layer_norm=True, compiled=False, device="cpu", precision=None):
    rng, generator = np.random.default_rng(0), torch.Generator().manual_seed(1)
    scaling = Scaling(np.zeros(3, np.float32), np.ones(3, np.float32), np.float32([[-1, -1], [1, 1]]))
    buffer = ReplayBuffer(random_rows(rng, 200), scaling, gamma=0.9, n_step=2, device=device)
    buffer.add(random_rows(rng, 100))
    networks = Networks.create(3, 2, hidden=[24, 24], critics=2, layer_norm=layer_norm, seed=0)
    state = State.start(torch.utils._pytree.tree_map(lambda tensor: tensor.to(device), networks))
    for reference in (state.offline_actor, state.best_actor):  # Unlike each other, so that mixing them up shows.
        assign(reference, init_mlp([3, 24, 24, 2], generator))
    recipe = Recipe(learning_rate=RATE, tau=0.1, precision=precision)
    return Trainer(state, buffer, recipe, Schedule(BATCH, OFFLINE / BATCH, compiled=compiled))


def as_module(params, *last):
    layers = []
    for i in range(3):
        layers.append(nn.Linear(*params[f"weight{i}"].shape))
        layers[-1].load_state_dict({"weight": params[f"weight{i}"].T, "bias": params[f"bias{i}"]})
        if f"gain{i}" in params:
            layers.append(nn.LayerNorm(24))
            layers[-1].load_state_dict({"weight": params[f"gain{i}"], "bias": params[f"shift{i}"]})
        layers.append(nn.ReLU())
    return nn.Sequential(*layers[:-1], *last)


class Reference:
    """Algorithm 1 of the paper, written the usual way and sharing no code with ours."""

    def __init__(self, state):
        self.actor, self.offline, self.best = (
            as_module(params, nn.Tanh()) for params in (state.actor.params, state.offline_actor, state.best_actor)
        )
        self.critics, self.value = (
            nn.ModuleList(as_module(c.params) for c in state.critics),
            as_module(state.value.params),
        )
        self.target_actor, self.target_critics = copy.deepcopy(self.actor), copy.deepcopy(self.critics)
        self.optimisers = {m: torch.optim.Adam(m.parameters(), RATE) for m in (self.actor, self.critics, self.value)}
        self.masks = []

    def descend(self, module, loss):
        self.optimisers[module].zero_grad()
        loss.backward()
        self.optimisers[module].step()

    def update(self, count, batch, noise, method, eta):
        s, a, returns, discounts, s2 = batch

        def q(critic, states, actions):
            return critic(torch.cat([states, actions], 1))[:, 0]

        with torch.no_grad():
            a2 = (self.target_actor(s2) + (0.2 * noise).clamp(-0.5, 0.5)).clamp(-1, 1)
            target = returns + discounts * torch.min(*(q(critic, s2, a2) for critic in self.target_critics))
        stored = [q(critic, s, a) for critic in self.critics]
        self.descend(self.critics, sum(nn.functional.mse_loss(each, target) for each in stored))
        if method == "spa":
            self.descend(self.value, nn.functional.mse_loss(self.value(s)[:, 0], stored[0].detach()))
        if count % 2:
            return

        action = self.actor(s)
        own = q(self.critics[0], s, action)
        with torch.no_grad():
            thresholds = [q(self.critics[0], s, actor(s)) for actor in (self.offline, self.best)]
            proficient = (own >= torch.where(torch.arange(BATCH) < OFFLINE, *thresholds)) & (own >= self.value(s)[:, 0])
            weight = {"spa": eta * proficient, "td3bc": 1, "td3": 0}[method]
            self.masks.append(proficient.float())
        distance = ((action - a) ** 2).mean(1)
        self.descend(self.actor, -2.5 / own.abs().mean().item() * own.mean() + (weight * distance).mean())
        with torch.no_grad():
            for follower, leader in ((self.target_actor, self.actor), (self.target_critics, self.critics)):
                for old, new in zip(follower.parameters(), leader.parameters(), strict=True):
                    old.copy_(0.9 * old + 0.1 * new)


@pytest.mark.parametrize(
    ("method", "layer_norm", "compiled", "device"),
    [
        ("spa", True, False, "cpu"),
        ("spa", False, False, "cpu"),
        ("td3bc", True, False, "cpu"),
        ("td3", False, False, "cpu"),
        pytest.param("spa", True, True, "cpu", marks=needs_compiler),
        pytest.param("spa", True, False, "cuda", marks=needs_gpu),
        pytest.param("spa", True, True, "cuda", marks=needs_gpu),
    ],
)
def test_the_update_agrees_with_autograd_and_adam(method, layer_norm, compiled, device):
    trainer = make_trainer(layer_norm, compiled, device)
    state, reference = trainer.state, Reference(trainer.state)
    for count, (rows, noise) in enumerate(trainer._batches(40, OFFLINE, seed=5), start=1):
        reference.update(count, Batch.of(rows.cpu(), 3), noise.cpu(), method, eta=0.7)
    stats = trainer.finetune(method, 40, eta=0.7, seed=5)

    pairs = [(state.actor.params, reference.actor), (state.target_actor, reference.target_actor)]
    pairs += [(state.value.params, reference.value), *zip(state.target_critics, reference.target_critics, strict=True)]
    pairs += [(critic.params, module) for critic, module in zip(state.critics, reference.critics, strict=True)]
    for params, module in pairs:
        torch.testing.assert_close(as_module(params).state_dict(), module.state_dict(), atol=2e-5, rtol=1e-4)
    shares = [stats["constrained_offline"], stats["constrained_online"]]
    masks = torch.stack(reference.masks)
    expected = {"spa": [part.mean().item() for part in masks.tensor_split([OFFLINE], 1)], "td3bc": [1, 1], "td3": [0, 0]}
    assert shares == pytest.approx(expected[method])
    assert 0.05 < masks.mean() < 0.95


def test_pretraining_reads_only_the_log_and_constrains_all_of_it():
    trainer = make_trainer()
    trainer.buffer.online.fill_(torch.nan)
    stats = trainer.pretrain(6, seed=0)
    assert np.isfinite(list(stats.values())).all()
    assert stats["constrained_offline"] == 1


def test_the_actor_keeps_its_rhythm_across_blocks():
    trainer = make_trainer()
    assert ["actor_loss" in trainer.pretrain(1, seed) for seed in range(4)] == [False, True, False, True]


def test_finetuning_begins_with_the_actor_as_both_references_and_v_fitted_to_q():
    trainer = make_trainer()
    trainer.pretrain(50, seed=0)
    state, log = trainer.state, Batch.of(trainer.buffer.offline, 3)

    def error():
        q = q_value(state.critics[0].params, log.observations, log.actions)
        return (state_value(state.value.params, log.observations) - q).square().mean()

    trainer.begin_finetuning(value_updates=0, seed=0)
    at_first = error()
    trainer.begin_finetuning(value_updates=200, seed=0)
    assert error() < at_first
    for reference in (state.offline_actor, state.best_actor):
        torch.testing.assert_close(reference, state.actor.params, atol=0, rtol=0)


def test_bfloat16_stays_near_float32():
    plain, fast = make_trainer(), make_trainer(precision=torch.bfloat16)
    exact, rounded = plain.finetune("spa", 20, 1.0, seed=0), fast.finetune("spa", 20, 1.0, seed=0)
    assert rounded != exact
    assert rounded == pytest.approx(exact, rel=0.05, abs=0.02)
