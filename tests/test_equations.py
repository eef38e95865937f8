"""Each equation, on values worked out beforehand."""

import math

import pytest
import torch
from torch import tensor

from spa_ray.algorithms import losses
from spa_ray.algorithms.steadying import average_weight, eta_for
from spa_ray.uncertainty.contrastive import contrastive_loss, disagreement

ACTION = tensor([[0.5, 0.0], [1.0, -1.0]])
LOGGED = tensor([[0.0, 0.0], [0.0, 1.0]])  # The mean squared distances are 0.125 and 2.5.
Q = tensor([2.0, -6.0])  # λ = 2.5 / 4, so the mean of -λQ is 1.25.


def test_target_noise_is_clipped_and_so_is_the_action():
    smoothed = losses.smooth_action(tensor([0.0, 0.9, -0.2]), tensor([0.8, 0.3, -0.1]), clip=0.5)
    assert smoothed.tolist() == pytest.approx([0.5, 1.0, -0.3])


def test_target_takes_the_lower_critic_and_stops_at_a_terminal():
    target = losses.td_target(tensor([1.0, 2.0]), tensor([0.5, 0.0]), tensor([[10.0, 7.0], [8.0, 9.0]]))
    assert target.tolist() == [5.0, 2.0]


def test_critic_loss_sums_over_critics():
    assert losses.critic_loss(tensor([[1.0, 3.0], [2.0, 6.0]]), tensor([0.0, 2.0])) == 1 + 10


@pytest.mark.parametrize(("q", "expected"), [([2.0, -6.0], 0.625), ([-5.0, -5.0], 0.5), ([0.0, 0.0], 250)])
def test_lambda_is_positive_and_finite(q, expected):
    assert losses.q_weight(tensor(q), 2.5) == pytest.approx(expected)


def test_eq_1_constrains_every_row():
    assert losses.spa_actor_loss(Q, ACTION, LOGGED, tensor([True, True]), 2.5, 1.0) == 1.25 + 1.3125


def test_eq_2_counts_a_tie_as_proficient():
    assert losses.is_proficient(tensor([1.0, 2.0, 3.0]), tensor([2.0, 2.0, 2.0])).tolist() == [False, True, True]


def test_eq_3_puts_offline_rows_first():
    assert losses.reference_action(tensor([[0.25]]), tensor([[0.5], [1.0]])).tolist() == [[0.25], [0.5], [1.0]]


def test_eq_4():
    assert losses.value_loss(v=tensor([1.0, 5.0]), q=tensor([2.0, 2.0])) == 5


def test_eq_5_only_removes_rows():
    proficient, q = tensor([True, True, True, False]), tensor([1.0, 2.0, 3.0, 9.0])
    assert losses.correct_proficiency(proficient, q, torch.full((4,), 2.0)).tolist() == [False, True, True, False]


@pytest.mark.parametrize(("proficient", "expected"), [([False, True], 1.25 + 0.5), ([False, False], 1.25)])
def test_eq_6_averages_the_constraint_over_all_rows(proficient, expected):
    assert losses.spa_actor_loss(Q, ACTION, LOGGED, tensor(proficient), 2.5, 0.4) == pytest.approx(expected)


def test_no_gradient_flows_through_lambda():
    q = Q.clone().requires_grad_()
    losses.spa_actor_loss(q, ACTION, LOGGED, tensor([True, True]), 2.5, 1.0).backward()
    assert q.grad.tolist() == [-0.3125, -0.3125]


def test_contrastive_objective():
    v, positive, negative = tensor([[1.0, 0.0]]), tensor([[math.log(3), 1.0]]), tensor([[0.0, 5.0]])
    loss = contrastive_loss(v, positive, negative, positive + tensor([0.0, 2.0]), weight=0.5)
    assert loss == pytest.approx(-math.log(3 / 4) - math.log(1 / 2) + 0.5 * 4)


def test_disagreement_is_the_largest_pairwise_distance():
    assert disagreement(tensor([[[0.0, 0.0]], [[3.0, 4.0]], [[1.0, 1.0]]])).tolist() == [5.0]


def test_eta_falls_with_the_distance_from_the_log_between_its_bounds():
    assert [eta_for(distance) for distance in (0, 0.025, 0.1, 2)] == pytest.approx([3, 2, 0.5, 0.1])


def test_the_average_is_short_at_first_and_then_keeps_its_horizon():
    assert [average_weight(1000, total, 5000) for total in (1000, 2000, 4000, 10_000, 50_000)] == [1, 1, 0.5, 0.2, 0.2]
