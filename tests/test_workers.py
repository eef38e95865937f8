import math
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
from helpers import random_policy
from hypothesis import given
from hypothesis import strategies as st

from spa_ray import load_dataset
from spa_ray.data.scaling import Scaling
from spa_ray.envs.seat import Seat
from spa_ray.envs.simulators import find_simulator
from spa_ray.envs.specs import Blueprint, find_spec
from spa_ray.planning.costs import Tariff, l1
from spa_ray.settings.schema import Collect
from spa_ray.uncertainty.guide import Guide
from spa_ray.workers.episodes import Exam, success_rate
from spa_ray.workers.exploration import Exploration
from spa_ray.workers.rollouts import Route, Stop


def open_seat(name, episode_steps=None):
    return Seat(Blueprint.of(find_spec(name), {}, episode_steps), None, timeout=60, rebuilds=0)


def open_world(name):
    return open_seat(name).world


def noisy(guide=None, **settings):
    return Exploration(Collect(**settings), guide)


def make_route(seat, **changes):
    world, size = seat.world, seat.world.layout.size
    policy = random_policy(
        Scaling(np.zeros(size, np.float32), np.ones(size, np.float32), world.action_bounds), world.layout
    )
    route = Route(policy, Tariff(l1, [0, 1]), np.zeros(2), None, 20, 1000, 1000, math.inf, noisy(noise=0.3), seed=0)
    return replace(route, **changes)


@pytest.fixture(scope="module")
def maze():
    return open_seat("PointMaze_Medium-v3")


def maze_stops(maze, count, seed=0):
    observations, states = maze.world.sample_starts(count, np.random.default_rng(seed))
    return [Stop(np.float64(o[:2]), state) for o, state in zip(observations, states, strict=True)]


@pytest.mark.parametrize(
    "name", ["Hopper-v5", "Walker2d-v5", "HalfCheetah-v5", "Walker2d-v4", "PointMaze_LargeDense-v3", "AntMaze_UMaze-v4"]
)
@pytest.mark.filterwarnings("ignore:.*out of date")
def test_a_restored_state_continues_exactly_as_the_original_did(name):
    world, other = open_world(name), open_world(name)
    actions = np.random.default_rng(0).uniform(-1, 1, (160, len(world.action_bounds[0])))
    world.reset(seed=1)
    for action in actions[:60]:
        observation = world.step(action)[0]
    assert np.array_equal(other.reset(seed=2, state=world.simulator.get_state()), observation)
    for action in actions[60:]:
        assert world.step(action)[1:3] == other.step(action)[1:3]
        assert np.array_equal(world.simulator.get_state(), other.simulator.get_state())


def test_a_logged_state_replays_its_row(hopper_log):
    data, world = load_dataset(hopper_log), open_world("Hopper-v5")
    for row in range(0, len(data), 97):
        assert np.array_equal(world.reset(0, data.states[row]), data.observations[row])
        assert world.step(data.actions[row])[0] == pytest.approx(data.next_observations[row], abs=1e-4)


def test_a_wrapped_simulator_is_not_trusted():
    assert find_simulator(gym.make("Hopper-v5")) is not None
    assert find_simulator(gym.wrappers.NormalizeObservation(gym.make("Hopper-v5"))) is None


def test_maze_starts_lie_in_every_free_cell_and_no_wall(maze):
    cells = {tuple(maze.world.env.unwrapped.maze.cell_xy_to_rowcol(stop.position)) for stop in maze_stops(maze, 400)}
    assert cells == set(map(tuple, np.argwhere(~maze.world.simulator.maze.walls)))


def test_a_route_starts_at_its_stops_and_is_fixed_by_its_seed(maze):
    stops = maze_stops(maze, 3)
    route = make_route(maze, stops=stops)
    rows = route.run(maze).rows
    assert rows.ends.tolist() == [19, 39, 59]
    assert not rows.terminals.any()
    assert np.array_equal(rows.states[rows.starts], [stop.state for stop in stops])
    assert route.run(open_seat("PointMaze_Medium-v3")).rows.fingerprint() == rows.fingerprint()
    assert replace(route, seed=1).run(maze).rows.fingerprint() != rows.fingerprint()


@given(seed=st.integers(0, 99), allowance=st.floats(0, 30), step_cost=st.sampled_from([0, 0.1]), planned=st.booleans())
def test_a_worker_pays_what_really_happened_and_never_more_than_its_allowance(
    maze, seed, allowance, step_cost, planned
):
    stops, tariff = maze_stops(maze, 5, seed) if planned else None, Tariff(l1, [0, 1], step_cost)
    trip = make_route(maze, stops=stops, tariff=tariff, allowance=allowance, max_steps=90, seed=seed).run(maze)
    assert trip.cost <= allowance + 1e-12
    if rows := trip.rows:
        origins = np.vstack([[0, 0], rows.next_observations[rows.ends, :2]])
        assert trip.cost == pytest.approx(
            np.abs(rows.observations[rows.starts, :2] - origins[:-1]).sum() + step_cost * len(rows)
        )
        assert np.array_equal(trip.position, origins[-1])
        assert len(rows) <= 90


def test_under_reset_episodes_run_whole():
    seat = open_seat("Hopper-v5")
    rows = make_route(seat, rollout_steps=1000, target_steps=100).run(seat).rows
    assert rows.terminals[rows.ends].all()
    assert rows.starts[-1] < 100 <= len(rows)


def test_noise_is_held(maze):
    route = make_route(maze, max_steps=20, exploration=noisy(noise=0.1, noise_hold=5))
    still = random_policy(route.policy.scaling, maze.world.layout, gain=0)
    actions = replace(route, policy=still).run(maze).rows.actions
    assert np.flatnonzero(np.diff(actions[:, 0])).tolist() == [4, 9, 14]


def guide(state_score=None, pair_score=None):
    return Guide(state_score, pair_score, np.zeros(10), np.ones(10), threshold=0)


def test_the_most_uncertain_action_is_taken_at_the_set_rate(maze):
    exploration = noisy(guide(pair_score=lambda pairs: pairs[:, -1]), explore_rate=0.5, explore_actions=200)
    still = random_policy(make_route(maze).policy.scaling, maze.world.layout, gain=0)
    actions = make_route(maze, policy=still, exploration=exploration, max_steps=400).run(maze).rows.actions
    assert (actions[:, 1] > 0.2).mean() == pytest.approx(0.5, abs=0.08)
    assert abs(actions[:, 0].mean()) < 0.02


@pytest.mark.parametrize(("looks", "steps"), [([0, 1, 1, 0, 1], 16), ([0, 0, 0, 0, 0], 20), ([1, 0], 8)])
def test_a_rollout_ends_early_only_once_it_is_back_in_known_territory(maze, looks, steps):
    scores = iter(looks)
    exploration = noisy(guide(state_score=lambda rows: np.array([0, next(scores), 0, 0])), known_steps=4)
    trip = make_route(maze, stops=maze_stops(maze, 1), exploration=exploration).run(maze)
    assert trip.rows.timeouts.tolist() == [False] * (steps - 1) + [True]


def test_a_stop_whose_state_is_forbidden_is_passed_over():
    seat = open_seat("PointMaze_Medium-v3")
    stops = sorted(maze_stops(seat, 2), key=lambda stop: stop.position[0])
    seat.forbid(lambda row: row[0] == stops[1].position[0])
    rows = make_route(seat, stops=[Stop(stops[0].position, stop.state) for stop in stops]).run(seat).rows
    assert rows.observations[rows.starts, :2].tolist() == [stops[0].position.tolist()]


@pytest.mark.parametrize(("name", "success"), [("PointMaze_Large-v3", 0), ("lab:Tanks-v0", None)])
def test_evaluation_is_capped_and_knows_success_only_where_there_is_a_goal(name, success):
    seat = open_seat(name, episode_steps=4)
    episodes = Exam(make_route(seat).policy, [1, 2]).run(seat)
    assert [episode.steps for episode in episodes] == [4, 4]
    assert success_rate(episodes) == success
