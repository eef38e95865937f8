"""Whole campaigns, with real envs and solvers but no learner, against their budgets and caps."""

from types import SimpleNamespace
from unittest.mock import patch

import gymnasium as gym
import lab
import numpy as np
import pytest
from helpers import SMALL, random_policy, write_minari
from hypothesis import given
from hypothesis import strategies as st

from spa_ray import UserError, load_dataset
from spa_ray.algorithms.rllib.crew import LocalCrew
from spa_ray.collection.campaign import Campaign, Policies
from spa_ray.collection.scoreboard import Evaluation, Scoreboard
from spa_ray.collection.stopwatch import Stopwatch
from spa_ray.data.transitions import concatenate
from spa_ray.envs.scores import References
from spa_ray.envs.seat import Seat
from spa_ray.envs.specs import find_spec
from spa_ray.envs.world import World
from spa_ray.settings import make_settings
from spa_ray.task import prepare


@pytest.fixture(scope="module", autouse=True)
def small_pool():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("spa_ray.task.ground.POOL", 100)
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
        steps, work = campaign.untrained_steps, campaign.fieldwork(Policies(policy, policy, policy), workers)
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
    regions=st.booleans(),
    seed=st.integers(0, 99),
)
def test_no_limit_is_ever_passed(maze_log, strategy, workers, budget, step_cost, charge, cap, regions, seed):
    collect = {"strategy": strategy, "budget": budget, "step_cost": step_cost, "cost": "lab:uphill_rows"}
    if regions:
        collect["forbidden"] = [{"low": [None, 0.4], "high": [None, None]}]
        collect["sensitive"] = [{"centre": [1, -1], "radius": 0.7, "alpha": 0.5}]
    starts, reset = [], World.reset

    def recorded(*arguments, **options):
        starts.append(reset(*arguments, **options))
        return starts[-1]

    with patch.object(World, "reset", recorded):
        campaign, announced, taken = carry_out(
            load_dataset(maze_log),
            workers,
            collect=collect,
            evaluation={"charge": charge},
            max_env_steps=cap,
            seed=seed,
        )
    assert not regions or max(start[1] for start in starts) < 0.4
    summary, true_cost = campaign.summary(), 0.0
    for worker in range(workers):
        position = campaign.task.site.ground.home
        for rows in filter(len, (harvest.of_worker(worker) for harvest in campaign.harvests)):
            for first, last in zip(rows.starts, rows.ends, strict=True):
                start = np.float64(rows.observations[first, :2])
                true_cost += lab.uphill(position, start)
                if regions and np.hypot(*start - [1, -1]) <= 0.7:
                    true_cost += 0.5 / (lab.uphill(start, [1, -1]) + 0.1)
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


def test_no_row_of_the_buffer_in_a_forbidden_region_is_a_start(hopper_log):
    data = load_dataset(hopper_log)
    height = float(np.median(data.observations[:, 0]))
    collect = {"budget": 1000, "coordinates": [0], "forbidden": [{"low": [None], "high": [height]}]}
    for harvest in carry_out(data, collect=collect)[0].harvests:
        assert harvest.rows.observations[harvest.rows.starts, 0].min() > height


@pytest.mark.parametrize("uncertainty", ["gaps", "contrastive"])
def test_guided_exploration_changes_the_actions_under_any_strategy(maze_log, uncertainty, monkeypatch):
    monkeypatch.setattr("spa_ray.uncertainty.contrastive.FIRST_UPDATES", 5)
    monkeypatch.setattr("spa_ray.uncertainty.contrastive.REFRESH_UPDATES", 1)
    collect = {"strategy": "reset", "uncertainty": uncertainty, "noise": 0.1, "explore_rate": 1, "known_steps": 5}
    campaign = carry_out(load_dataset(maze_log), collect=collect)[0]
    lengths = np.linalg.norm(campaign.harvests[0].rows.actions, axis=1)
    assert campaign.ledger.env_steps == 400
    assert lengths.mean() > 0.14  # Plain noise of 0.1 would give 0.125.


def test_an_ant_starts_all_over_its_maze_and_pays_for_the_way_round_the_walls(tmp_path):
    write_minari(tmp_path / "log", gym.make(find_spec("AntMaze_UMaze-v5"), max_episode_steps=30), 3)
    collect = {"strategy": "random", "cost": "maze", "home": [-4, 4]}
    campaign = carry_out(load_dataset(tmp_path / "log"), 1, collect=collect)[0]
    rows, maze = concatenate([harvest.rows for harvest in campaign.harvests]), campaign.task.site.ground.maze
    starts, ends = rows.observations[rows.starts, :2], rows.next_observations[rows.ends, :2]
    origins = np.vstack([[-4, 4], ends[:-1]])
    assert np.ptp(starts, axis=0).min() > 6
    assert campaign.ledger.cost_spent == pytest.approx(maze.distance(origins, starts).sum(), rel=1e-5)
    assert campaign.ledger.cost_spent > np.abs(starts - origins).sum()
    assert campaign.task.replay_steps


def test_the_summary_separates_offline_last_worst_and_final():
    board = Scoreboard(final=Evaluation(5, 5, 70, 0.5))
    records = [board.record(Evaluation(i, i, value, 0.0)) for i, value in enumerate([20, 10, 80, 80, 50])]
    summary = board.summary(References(20, 120, "test"))
    assert records == [True, False, True, False, False]
    assert [summary[f"{name}_return"] for name in ("offline", "last", "worst", "final")] == [20, 70, 10, 70]
    assert (summary["final_score"], summary["final_success"]) == (50, 0.5)
