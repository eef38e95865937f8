"""`spa-ray report`, and its statistics."""

import re
import shutil

import numpy as np
import pytest
from helpers import SMALL, TESTS
from scipy.stats import trim_mean

import spa_ray
from spa_ray import UserError
from spa_ray.cli import main
from spa_ray.reports.records import cost_at
from spa_ray.reports.statistics import bootstrap_interval, interquartile_mean
from spa_ray.runs.folder import Run

FIXTURES = TESTS / "fixtures/format-1"
NASTY = "<img src=x onerror=document.title=1> {{7*7}} $a^$"


def text_of(path):
    return " ".join(re.sub(r"<style>.*</style>|<[^>]*>", " ", path.read_text("utf-8"), flags=re.S).split())


def test_the_interquartile_mean_ignores_outliers_and_its_interval_narrows():
    values = np.random.default_rng(0).normal(size=400)
    assert interquartile_mean(values[:11]) == pytest.approx(trim_mean(values[:11], 0.25))
    assert interquartile_mean(np.array([1, 2, 3, 1000])) == 2.5
    few, many = (bootstrap_interval(list(values[:count])) for count in (16, 400))
    assert many[0] < 0 < many[1]
    assert 3 < np.ptp(few) / np.ptp(many) < 8
    assert bootstrap_interval([1.0]) is None


def test_a_policy_is_priced_at_the_rows_that_it_was_trained_on():
    metrics = [{"env_steps": steps, "cost_spent": cost} for steps, cost in ((0, 5), (200, 25), (300, 30))]
    assert cost_at([0, 200, 300], metrics).tolist() == [0, 25, 30]


def test_finished_and_unfinished_runs_are_reported_without_their_dataset(tmp_path, capsys):
    done, cut = (shutil.copytree(FIXTURES / name, tmp_path / name) for name in ("finished", "interrupted"))
    done = done.rename(tmp_path / NASTY)
    assert main(["report", str(done), str(cut), str(cut), "--out", str(tmp_path / "page.html")]) == 0
    page, text, summary = (
        (tmp_path / "page.html").read_text("utf-8"),
        text_of(tmp_path / "page.html"),
        Run(done).summary,
    )
    assert f"{summary['worst_return']:.3g} {summary['last_return']:.3g} {summary['final_return']:.3g} 400" in text
    assert text.count("(unfinished)") == 1
    assert "They need its dataset" in text
    assert "&lt;img src=x onerror=document.title=1&gt; {{7*7}}" in page
    assert all(source.startswith("data:image/png") for source in re.findall(r'(?:src|href)="([^"]*)', page))
    assert str(tmp_path / "page.html") in capsys.readouterr().out


def test_a_report_needs_a_run_and_replaces_no_other_file(tmp_path):
    with pytest.raises(UserError, match="holds no run"):
        spa_ray.report(tmp_path)
    (tmp_path / "mine.html").write_text("mine")
    with pytest.raises(UserError, match="is not a report"):
        spa_ray.report(FIXTURES / "finished", out=tmp_path / "mine.html")


@pytest.mark.long
@pytest.mark.usefixtures("cluster")
def test_a_sweep_in_a_maze_shows_every_picture_in_a_browser(maze_log, tmp_path):
    from playwright.sync_api import sync_playwright

    settings = SMALL | {"dataset": maze_log, "collect.budget": 60, "out": tmp_path / NASTY}
    page = spa_ray.report(spa_ray.sweep(grid={"finetune.eta": [0.1, 1]}, seeds=2, **settings))
    with sync_playwright() as playwright:
        tab, requests = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page(), []
        tab.on("request", lambda request: requests.append(request.url))
        tab.goto(page.as_uri())
        assert tab.title() == tab.inner_text("h1") == str(tmp_path / NASTY)
        assert tab.locator(".groups td:first-child").all_inner_texts() == ["finetune.eta = 0.1", "finetune.eta = 1.0"]
        assert tab.locator(".runs tr").count() == 1 + 4
        assert tab.evaluate("[...document.images].map(image => image.naturalWidth > 500)") == [True] * 8
        tab.set_viewport_size({"width": 400, "height": 800})
        assert tab.evaluate("document.documentElement.scrollWidth") <= 400
    assert [url for url in requests if not url.startswith("data:")] == [page.as_uri()]
