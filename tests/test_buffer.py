from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from rows import random_rows

from spa_ray.data.buffer import Batch, ReplayBuffer
from spa_ray.data.scaling import Scaling, reward_scale, standardiser
from spa_ray.envs.layout import Layout, Part

PLAIN = Scaling(np.zeros(3, np.float32), np.ones(3, np.float32), np.float32([[-1, -1], [1, 1]]))


@given(seed=st.integers(0, 999), rows=st.integers(1, 60), n_step=st.integers(1, 12))
def test_multi_step_targets_stop_where_the_episode_does(seed, rows, n_step):
    data = random_rows(np.random.default_rng(seed), rows)
    with patch("spa_ray.data.buffer.CHUNK", 7):
        buffer = ReplayBuffer(data, PLAIN, gamma=0.9, n_step=n_step, reward_scale=2)
    table = Batch.of(buffer.gather(buffer.offline, torch.arange(rows)), 3)
    for first in range(rows):
        total, discount = 0.0, 1.0
        for row in range(first, first + n_step):
            total, discount = total + discount * data.rewards[row], 0.9 * discount
            if data.terminals[row] or data.timeouts[row]:
                break
        assert table.returns[first] == pytest.approx(2 * total, abs=1e-5)
        assert table.discounts[first] == pytest.approx(0 if data.terminals[row] else discount)
        assert np.array_equal(table.next_observations[first], data.next_observations[row])
        assert np.array_equal(table.observations[first], data.observations[first])


@pytest.mark.parametrize("offline_rows", [0, 3, 8])
def test_each_batch_has_its_offline_share_first_and_reaches_every_row(offline_rows):
    def rewarded(rewards):
        return replace(random_rows(np.random.default_rng(0), len(rewards)), rewards=np.float32(rewards))

    buffer = ReplayBuffer(rewarded([-1, -2]), PLAIN, gamma=0.9, n_step=1)
    for rewards in ([1], [2, 3], [4, 5, 6, 7]):
        buffer.add(rewarded(rewards))
    returns = Batch.of(buffer.sample(50, offline_rows, 8 - offline_rows, torch.Generator().manual_seed(0)), 3).returns
    assert set(returns[:, :offline_rows].flatten().tolist()) == ({-1, -2} if offline_rows else set())
    assert set(returns[:, offline_rows:].flatten().tolist()) == (set(range(1, 8)) if offline_rows < 8 else set())


def test_columns_of_any_scale_are_standardised_and_constant_ones_left_alone():
    rows = np.float32([[1e-6, 5000, 7.3], [3e-6, 9000, 7.3]])
    assert Scaling(*standardiser(rows), PLAIN.action_bounds).observations_in(rows) == pytest.approx(
        np.array([[-1, -1, 0], [1, 1, 0]]), abs=1e-5
    )


def test_a_goal_is_scaled_like_the_position():
    layout = Layout((Part(("achieved_goal",), (1,)), Part(("desired_goal",), (1,)), Part(("speed",), (1,))))
    assert standardiser(np.array([[0, 5.0, 0], [8, 5.5, 0.5]]), layout)[1].tolist() == [4, 4, 0.25]


def test_lopsided_actions_are_scaled_in_and_out():
    scaling = replace(PLAIN, action_bounds=np.float32([[0, -2, 3], [100, 2, 3]]))
    actions = np.float32([[0, 2, 3], [75, -1, 3]])
    assert scaling.actions_in(actions).tolist() == [[-1, 1, 0], [0.5, -0.5, 0]]
    assert np.array_equal(scaling.actions_out(scaling.actions_in(actions)), actions)
    assert scaling.actions_out(np.float32([5, -5, 5])).tolist() == [100, -2, 3]


@pytest.mark.parametrize(("rewards", "factor"), [([0, 0], 1), ([1, -3], 1), ([5, -1000], 0.01), ([0.001], 100)])
def test_only_extreme_rewards_are_rescaled(rewards, factor):
    assert reward_scale(np.array(rewards)) == pytest.approx(factor)
