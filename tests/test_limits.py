"""Whole campaigns, with real envs and solvers but no learner, against their budgets and caps."""

from types import SimpleNamespace

import numpy as np
import pytest
from helpers import SMALL, random_policy
from hypothesis import given
from hypothesis import strategies as st

from spa_ray import UserError, load_dataset
from spa_ray.algorithms.rllib.crew import LocalCrew
from spa_ray.collection.campaign import Campaign
from spa_ray.collection.scoreboard import Evaluation, Scoreboard
from spa_ray.collection.stopwatch import Stopwatch
from spa_ray.envs.scores import References
from spa_ray.envs.seat import Seat
from spa_ray.settings import make_settings
from spa_ray.task import prepare


@pytest.fixture(scope="module", autouse=True)
def small_pool():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("spa_ray.task.site.POOL", 100)
        yield


def carry_out(data, workers=2, **changes):
    """Return the finished campaign, the steps that it announced and those that the env took."""
    task = prepare(make_settings(SMALL, {"pretrain.updates": 0, "episode_steps": 30}, changes), data)
    campaign, policy = Campaign(task), random_policy(task.scaling, task.layout, 0.02)
    announced = campaign.steps_left + campaign.evaluations_left * campaign.limits.evaluation_steps
    seat = Seat(task.site.blueprint, task.layout, timeout=60, rebuilds=0)
    crew = LocalCrew(SimpleNamespace(sample=lambda job: (job.run(seat), seat.trouble, 0)))
    crew.size = workers
    while not campaign.is_done:
        steps, work = campaign.untrained_steps, campaign.fieldwork(policy, policy, workers)
        campaign.settle(work, work.carry_out(crew, Stopwatch()))
        campaign.advance(steps)
        assert campaign.progress.rounds < 200
    return campaign, announced, seat.steps


@given(
    strategy=st.sampled_from(["reset", "random", "greedy", "knapsack", "joint"]),
    workers=st.integers(1, 3),
    budget=st.sampled_from([None, 12, 25.5, 300]),
    step_cost=st.sampled_from([0, 0.05]),
    charge=st.booleans(),
    cap=st.sampled_from([None, 91, 300, 520, 2000]),
    seed=st.integers(0, 99),
)
def test_no_limit_is_ever_passed(maze_log, strategy, workers, budget, step_cost, charge, cap, seed):
    collect = {"strategy": strategy, "budget": budget, "step_cost": step_cost, "cost": "l1"}
    campaign, announced, taken = carry_out(
        load_dataset(maze_log), workers, collect=collect, evaluation={"charge": charge}, max_env_steps=cap, seed=seed
    )
    summary, true_cost = campaign.summary(), 0.0
    for worker in range(workers):
        position = campaign.task.site.home
        for rows in filter(len, (harvest.of_worker(worker) for harvest in campaign.harvests)):
            for first, last in zip(rows.starts, rows.ends, strict=True):
                true_cost += np.abs(rows.observations[first, :2] - position).sum()
                position = rows.next_observations[last, :2]
    true_cost += step_cost * (summary["env_steps"] + charge * summary["eval_steps"])

    assert summary["cost_spent"] == pytest.approx(true_cost, rel=1e-5)
    assert summary["cost_spent"] <= (budget or np.inf)
    assert taken == summary["env_steps"] + summary["eval_steps"] <= min(cap or np.inf, announced)
    assert (summary["stopped_by"] == "env_steps") == (summary["env_steps"] == 400)
    assert None not in (summary["offline_return"], summary["final_return"])


def test_evaluation_shrinks_before_collection_does(maze_log):
    campaign, _, _ = carry_out(load_dataset(maze_log), max_env_steps=560, evaluation={"every": 100, "episodes": 10})
    assert campaign.ledger.env_steps == 400
    # 160 steps are left: five single episodes, of which two fall between the offline and the last policy.
    assert [evaluation.env_steps for evaluation in campaign.scoreboard.history] == [0, 120, 240, 400]
    assert campaign.ledger.eval_steps == 150


def test_a_cap_too_small_to_evaluate_is_refused(maze_log):
    with pytest.raises(UserError, match="max_env_steps is 90"):
        carry_out(load_dataset(maze_log), max_env_steps=90)


def test_with_a_budget_all_workers_collect_from_planned_starts(hopper_log):
    data = load_dataset(hopper_log)
    first = carry_out(data, collect={"budget": 1000})[0].harvests[0]
    assert all(first.worker_rows)
    assert all((data.observations == start).all(axis=1).any() for start in first.rows.observations[first.rows.starts])


def test_while_no_state_is_known_collection_is_by_reset(hopper_log):
    data = load_dataset(hopper_log)
    stateless = type(data)(**data.arrays() | {"states": None}, origin=data.origin)
    first, second = (harvest.rows for harvest in carry_out(stateless, collect={"budget": 1000})[0].harvests[:2])
    assert np.abs(first.observations[first.starts, 1:]).max() <= 0.005
    assert all((first.observations == start).all(axis=1).any() for start in second.observations[second.starts])


def test_the_summary_separates_offline_last_worst_and_final():
    board = Scoreboard(final=Evaluation(5, 5, 70, 0.5))
    records = [board.record(Evaluation(i, i, value, 0.0)) for i, value in enumerate([20, 10, 80, 80, 50])]
    summary = board.summary(References(20, 120, "test"))
    assert records == [True, False, True, False, False]
    assert [summary[f"{name}_return"] for name in ("offline", "last", "worst", "final")] == [20, 70, 10, 70]
    assert (summary["final_score"], summary["final_success"]) == (50, 0.5)
