from dataclasses import replace

import numpy as np
import pytest
from rows import random_rows

from spa_ray import UserError, fit_uncertainty, load_dataset
from spa_ray.collection.candidates import FALL_STEPS, BufferStarts, thin
from spa_ray.data.transitions import concatenate
from spa_ray.planning.regions import Fence


def test_neighbours_equal_a_brute_force_search_without_the_own_episode():
    rng = np.random.default_rng(0)
    parts = [random_rows(rng, rows, end_rate=0.01) for rows in (900, 3, 50, 1200, 20)]
    estimator, data = fit_uncertainty(parts[0], "neighbours"), concatenate(parts)
    for part in parts[1:]:
        estimator.add(part)
    points = data.observations / parts[0].observations.std(axis=0)
    distances = np.linalg.norm(points[:, None] - points, axis=-1)
    assert estimator(data.observations) == pytest.approx(np.sort(distances)[:, :5].mean(axis=1), abs=1e-5)
    distances[data.episodes[:, None] == data.episodes] = np.inf
    assert estimator(data.observations, data.episodes) == pytest.approx(
        np.sort(distances)[:, :5].mean(axis=1), abs=1e-5
    )


@pytest.mark.parametrize(("method", "contrast"), [("gaps", 3), ("neighbours", 10)])  # The first is a logarithm.
def test_a_region_stops_attracting_once_it_is_covered(method, contrast):
    rng = np.random.default_rng(0)
    log, new = random_rows(rng, 2000), random_rows(rng, 2000)
    estimator, probes = fit_uncertainty(log, method), np.array([[0, 0, 0], [8, 8, 8]])
    known, missing = estimator(probes)
    estimator.add(replace(new, observations=new.observations + 8))
    assert missing > contrast * known
    assert estimator(probes)[1] < 2 * known


def wide_rows(rng, rows):
    return replace(random_rows(rng, rows, end_rate=0.02), observations=rng.normal(size=(rows, 16)).astype(np.float32))


def test_gaps_finds_a_hole_in_two_columns_of_many_where_neighbours_does_not():
    rng = np.random.default_rng(0)
    log, probes = wide_rows(rng, 10_000), wide_rows(rng, 600).observations
    inside = [np.linalg.norm(rows[:, 3:5] - 0.5, axis=1) < 0.6 for rows in (log.observations, probes)]

    def auroc(method):
        scores = fit_uncertainty(log.take(~inside[0]), method)(probes)
        return (scores[inside[1], None] > scores[~inside[1]]).mean()

    assert auroc("gaps") > 0.8 > 0.6 > auroc("neighbours")


def test_gaps_does_not_depend_on_the_batches_and_leaves_the_own_episode_out(monkeypatch):
    monkeypatch.setattr("spa_ray.uncertainty.gaps.MOST_POINTS", 3000)
    monkeypatch.setattr("spa_ray.uncertainty.gaps.LEAF", 64)
    rng = np.random.default_rng(0)
    log, *parts = (random_rows(rng, rows, end_rate=0.01) for rows in (900, 3, 500, 1201))
    lone = replace(random_rows(rng, 400, end_rate=0), observations=rng.normal(9, 0.1, (400, 3)).astype(np.float32))
    stepwise, at_once, data = fit_uncertainty(log), fit_uncertainty(log), concatenate([log, *parts, lone])
    for part in (*parts, lone):
        stepwise(part.observations)
        stepwise.add(part)
    at_once.add(data.take(slice(len(log), None)))
    scores = stepwise(data.observations, data.episodes)
    assert np.array_equal(scores, at_once(data.observations, data.episodes))
    assert scores[-400:].min() > np.quantile(scores[:-400], 0.99) > np.median(stepwise(lone.observations))


@pytest.mark.parametrize("rows", [1, 5, 300])
def test_gaps_scores_a_log_of_one_episode_and_a_constant_column(rows):
    log = random_rows(np.random.default_rng(0), rows, end_rate=0)
    log.observations[:, 1] = 2
    estimator = fit_uncertainty(log)
    assert np.isfinite(estimator(log.observations, log.episodes)).all()
    assert estimator(log.observations[0] + [0, 50, 0]) > estimator(log.observations).max()


def test_a_guide_tells_known_states_and_untried_actions():
    rng = np.random.default_rng(0)
    log = random_rows(rng, 3000)
    guide = fit_uncertainty(replace(log, actions=np.abs(log.actions))).guide(seed=0)
    assert guide.is_known(np.zeros((2, 3)))
    assert not guide.is_known(np.array([[0, 0, 0], [0, 6, 0]]))
    assert guide.most_uncertain(np.zeros(3), np.array([[0.5, 0.5], [-0.5, 0.5], [0.9, 0.1]])) == 1


def test_contrastive_scores_far_states_higher_and_resumes_exactly(tanks_log, monkeypatch):
    monkeypatch.setattr("spa_ray.uncertainty.contrastive.FIRST_UPDATES", 200)
    data = load_dataset(tanks_log)
    estimator, twin, probes = (
        fit_uncertainty(data, "contrastive"),
        fit_uncertainty(data, "contrastive"),
        data.observations[:50],
    )
    before = estimator(probes)
    assert estimator(probes + 10 * data.observations.std(axis=0)).min() > before.max()
    twin.set_state(estimator.get_state())
    for each in (estimator, twin):
        each.add(data.take(slice(100)))
    assert np.array_equal(estimator(probes), twin(probes))
    assert not np.array_equal(estimator(probes), before)


def test_observations_of_another_width_are_refused(tanks_log):
    with pytest.raises(UserError, match=r"shape \(2, 5\)"):
        fit_uncertainty(load_dataset(tanks_log))(np.zeros((2, 5)))


def test_buffer_starts_need_a_state_and_keep_away_from_terminations():
    rng, row = np.random.default_rng(0), np.arange(100)
    starts = BufferStarts(log := random_rows(rng, 100), Fence([0], []))
    assert starts.draw(10, rng) is None
    starts.add(replace(log, terminals=row == 49, timeouts=row == 99, states=row[:, None]))
    drawn = starts.draw(1000, rng)
    rows = np.ravel(drawn.states)
    assert sorted(rows) == [*range(50 - FALL_STEPS), *range(50, 100)]
    assert np.array_equal(drawn.observations, log.observations[rows])
    assert np.array_equal(drawn.episodes, len(log.ends) + (rows >= 50))


def test_thinning_keeps_the_best_of_each_crowd():
    positions = np.repeat(np.arange(5.0), 4)[:, None]
    assert thin(positions, prizes=np.tile([1, 3, 2, 0], 5)).tolist() == [1, 5, 9, 13, 17]
