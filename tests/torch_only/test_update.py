"""The whole update, against plain autograd and torch.optim.Adam.

These tests use unittest, so that `make test-gpu` runs on a machine with nothing but torch and numpy.
"""

import copy
import unittest
from dataclasses import replace

import numpy as np
import torch
from rows import random_rows
from torch import nn

from spa_ray.algorithms import products
from spa_ray.algorithms.compiling import has_compiler
from spa_ray.algorithms.networks import act, init_mlp, q_value, state_value
from spa_ray.algorithms.state import Networks, State
from spa_ray.algorithms.trainer import BLOCK, Schedule, Trainer, Updates, assign
from spa_ray.algorithms.update import Recipe, constrained_rows
from spa_ray.data.buffer import Batch, ReplayBuffer
from spa_ray.data.scaling import Scaling

BATCH, OFFLINE, RATE = 32, 8, 1e-3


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
    """Algorithm 1 of SPA's paper and of IQL's, written the usual way and sharing no code with ours."""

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
            target = returns + discounts * self.value(s2)[:, 0] if method == "iql" else target
        stored = [q(critic, s, a) for critic in self.critics]
        self.descend(self.critics, sum(nn.functional.mse_loss(each, target) for each in stored))
        if method == "iql":
            gain = torch.min(*(q(critic, s, a) for critic in self.target_critics)).detach() - self.value(s)[:, 0]
            weight = torch.exp(3 * gain.detach()).clamp(max=100)
            self.descend(self.value, ((0.7 - (gain < 0).float()).abs() * gain**2).mean())
            self.descend(self.actor, (weight[:, None] * (self.actor(s) - a) ** 2).mean())
            self.masks.append(torch.ones(BATCH))
            self.follow()
            return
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
        self.follow()

    def follow(self):
        with torch.no_grad():
            for follower, leader in ((self.target_actor, self.actor), (self.target_critics, self.critics)):
                for old, new in zip(follower.parameters(), leader.parameters(), strict=True):
                    old.copy_(0.9 * old + 0.1 * new)


class Products(unittest.TestCase):
    """Only AMD's processors use these in an update, so they are tested apart."""

    @unittest.skipUnless(torch.backends.mkldnn.is_available(), "needs oneDNN")
    def test_each_rewrite_gives_the_plain_product(self):
        generator = torch.Generator().manual_seed(0)
        for columns in (3, 64):
            a, b = (torch.randn(80, size, generator=generator) for size in (80, columns))
            for left in (a, a.T):
                if (product := products._product(left, b)) is not NotImplemented or columns < products.THIN:
                    torch.testing.assert_close(product, left @ b, atol=1e-4, rtol=1e-4)


class OnTheCpu(unittest.TestCase):
    device = "cpu"

    def check_against_the_reference(self, method, layer_norm, compiled):
        trainer = make_trainer(layer_norm, compiled, self.device)
        state, reference, count = trainer.state, Reference(trainer.state), 0
        for updates, seed in ((45, 5), (40, 6)):  # Whole blocks and a part of one, from an even and an odd count.
            reference.masks.clear()
            for batches, noises in trainer.draw(updates, OFFLINE, seed):
                for rows, noise in zip(batches.cpu(), noises.cpu(), strict=True):
                    reference.update(count := count + 1, Batch.of(rows, 3), noise, method, eta=0.7)
            stats = trainer.finetune(method, updates, eta=0.7, seed=seed)

        pairs = [(state.actor.params, reference.actor), (state.target_actor, reference.target_actor)]
        pairs += [
            (state.value.params, reference.value),
            *zip(state.target_critics, reference.target_critics, strict=True),
        ]
        pairs += [(critic.params, module) for critic, module in zip(state.critics, reference.critics, strict=True)]
        for params, module in pairs:
            torch.testing.assert_close(as_module(params).state_dict(), module.state_dict(), atol=2e-5, rtol=1e-4)
        masks = torch.stack(reference.masks)
        shares = {"td3bc": [1, 1], "td3": [0, 0], "iql": [1, 1]}
        shares["spa"] = [part.mean() for part in masks.tensor_split([OFFLINE], 1)]
        np.testing.assert_allclose([stats["constrained_offline"], stats["constrained_online"]], shares[method], 1e-6)
        assert method != "spa" or 0.05 < masks.mean() < 0.95, "the mask is nearly constant, so it went untested"

    def test_each_method_agrees_with_the_reference(self):
        for method, layer_norm in (("spa", True), ("spa", False), ("td3bc", True), ("td3", False), ("iql", True)):
            with self.subTest(method=method, layer_norm=layer_norm):
                self.check_against_the_reference(method, layer_norm, compiled=False)

    @unittest.skipUnless(has_compiler(), "needs a C++ compiler")
    def test_the_compiled_update_agrees_with_the_reference(self):
        self.check_against_the_reference("spa", layer_norm=True, compiled=True)

    def test_pretraining_reads_only_the_log_and_constrains_all_of_it(self):
        trainer = make_trainer(device=self.device)
        trainer.buffer.online.observations.fill_(torch.nan)
        stats = trainer.pretrain(6, seed=0)
        assert np.isfinite(list(stats.values())).all()
        assert stats["constrained_offline"] == 1

    def test_new_critics_start_afresh_and_leave_the_actor(self):
        trainer, networks = (
            make_trainer(device=self.device),
            Networks.create(3, 2, hidden=[24, 24], critics=2, layer_norm=True, seed=9),
        )
        trainer.pretrain(4, seed=0)
        before, fresh = copy.deepcopy(trainer.state.named_tensors()), State.start(networks).named_tensors()
        trainer.replace_critics(networks)
        for name, tensor in trainer.state.named_tensors().items():
            expected = before if "actor" in name or name == "updates" else fresh
            assert torch.equal(tensor.cpu(), expected[name].cpu()), name

    def test_the_actor_keeps_its_rhythm_across_calls(self):
        trainer = make_trainer(device=self.device)
        assert ["actor_loss" in trainer.pretrain(1, seed) for seed in range(4)] == [False, True, False, True]

    def test_finetuning_begins_with_the_actor_as_both_references_and_v_fitted_to_q(self):
        trainer = make_trainer(device=self.device)
        trainer.pretrain(50, seed=0)
        state, buffer = trainer.state, trainer.buffer
        log = Batch.of(buffer.gather(buffer.offline, torch.arange(200, device=self.device)), 3)

        def error():
            q = q_value(state.critics[0].params, log.observations, log.actions)
            return (state_value(state.value.params, log.observations) - q).square().mean()

        trainer.begin_finetuning(value_updates=0, seed=0)
        at_first = error()
        trainer.begin_finetuning(value_updates=200, seed=0)
        assert error() < at_first
        for reference in (state.offline_actor, state.best_actor):
            torch.testing.assert_close(reference, state.actor.params, atol=0, rtol=0)

    def test_each_ablation_changes_the_mask_as_the_paper_says(self):
        trainer = make_trainer(device=self.device)
        state, rows = trainer.state, torch.randn(4000, 3, generator=torch.Generator().manual_seed(0)).to(self.device)

        def value(actor):
            return q_value(state.critics[0].params, rows, act(actor, rows))

        def mask(**ablation):
            return constrained_rows(Recipe("spa", 1000, **ablation), state, rows, q)

        q = value(state.actor.params)
        beats_v, spa, plain = q >= state_value(state.value.params, rows), mask(), mask(correction="none")
        assert torch.equal(mask(mask="offline"), beats_v & (q >= value(state.offline_actor)))
        assert torch.equal(mask(mask="best"), beats_v & (q >= value(state.best_actor)))
        assert torch.equal(plain & beats_v, spa)
        for random, among in ((mask(mask="random"), torch.ones_like(spa)), (mask(correction="random"), plain)):
            assert not (random & ~among).any()
            for part in (slice(1000), slice(1000, None)):
                assert random[part].sum() == spa[part].sum()
            pair = torch.stack([random, spa])[:, 1000:][:, among[1000:]].float()
            assert torch.corrcoef(pair)[0, 1].abs() < 0.1

    def test_the_v_that_iql_trained_is_kept_for_finetuning(self):
        trainer = make_trainer(device=self.device)
        trainer.recipe = replace(trainer.recipe, method="iql")
        assert "value_loss" in trainer.pretrain(3, seed=0)
        trained = copy.deepcopy(trainer.state.value.params)
        trainer.begin_finetuning(value_updates=0, seed=0)
        torch.testing.assert_close(trainer.state.value.params, trained, atol=0, rtol=0)

    def test_bfloat16_stays_near_float32(self):
        exact, rounded = (
            make_trainer(device=self.device, precision=precision).finetune("spa", 20, 1.0, seed=0)
            for precision in (None, torch.bfloat16)
        )
        assert rounded != exact
        torch.testing.assert_close(rounded, exact, rtol=0.05, atol=0.02)


@unittest.skipUnless(torch.cuda.is_available(), "needs a GPU")
class OnAGpu(OnTheCpu):
    device = "cuda"

    def test_compiled_iql_agrees_with_the_reference(self):
        self.check_against_the_reference("iql", layer_norm=True, compiled=True)

    def test_the_host_never_waits_inside_a_block(self):
        trainer = make_trainer(compiled=True, device="cuda")
        updates, eta = Updates(trainer.recipe, trainer.state, 3, trainer.schedule), torch.ones((), device="cuda")
        blocks = trainer.draw(3 * BLOCK, BATCH, seed=0)
        updates.run(0, *next(blocks), eta)
        torch.cuda.set_sync_debug_mode("error")
        self.addCleanup(torch.cuda.set_sync_debug_mode, "default")
        for block in blocks:
            updates.run(0, *block, eta)
        torch.cuda.set_sync_debug_mode("default")
        assert trainer.state.updates == 3 * BLOCK
