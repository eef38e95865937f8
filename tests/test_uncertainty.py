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


def test_a_region_stops_attracting_once_it_is_covered():
    rng = np.random.default_rng(0)
    log, new = random_rows(rng, 2000), random_rows(rng, 2000)
    estimator, probes = fit_uncertainty(log, "neighbours"), np.array([[0, 0, 0], [8, 8, 8]])
    known, missing = estimator(probes)
    estimator.add(replace(new, observations=new.observations + 8))
    assert missing > 10 * known
    assert estimator(probes)[1] < 2 * known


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
