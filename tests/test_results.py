"""The tables of docs/results.md, from runs whose figures are known."""

import math

from benchmarks.campaigns import load
from benchmarks.learning_report import PAGE, Shelf, comparison, filled, slowdown, steps_to_reach
from benchmarks.recipes import DEFAULT, PAPER, RESULTS, SHORT, jobs


def run(*scores):
    return {
        "steps": [5000 * i for i in range(len(scores))],
        "score": scores,
        "offline_score": scores[0],
        "worst_score": min(scores[1:]),
        "last_score": scores[-1],
        "constrained_offline": 0.5,
        "constrained_online": 0.25,
    }


def test_a_row_sums_up_its_own_seeds_and_a_missing_recipe_is_named():
    runs = [run(50, 60, 99), run(50, 46, 100), run(50, 20, 101)]
    shelf = Shelf({job.key: each for job, each in zip(jobs("lab/arm-v0", DEFAULT, SHORT, 3), runs, strict=True)})
    assert comparison(shelf, ["lab/arm-v0"], {"ours": DEFAULT, "theirs": PAPER}).splitlines()[2:] == [
        "| lab/arm-v0 | ours | 50.0 | 100.0 ± 2.5 | 99, 100, 101 | 4 (0–30) | 50%, 25% |",
        "| lab/arm-v0 | theirs |  | not run |  |  |  |",
    ]


def test_one_lucky_seed_does_not_reach_the_rivals_score():
    runs = [run(0, 90, 90), run(0, 10, 80)]
    assert steps_to_reach(runs, [run(0, 70), run(0, 90)]) == 10_000
    assert steps_to_reach(runs, [run(0, 86)]) == math.inf


def test_a_late_evaluation_is_not_counted_early():
    assert steps_to_reach([run(0, 80, 80) | {"steps": [0, 6000, 10_000]}], [run(0, 80)]) == 10_000


def test_wall_times_are_compared_only_on_one_machine_and_include_pretraining():
    def timed(seed, seconds, precision="float32"):
        where = {"processor": "AMD EPYC", "device": "cpu", "precision": precision, "torch": "2.16.0"}
        return where | {"seed": seed, "seconds": seconds, "pretraining_seconds": 100}

    rivals = [timed(0, 300), timed(1, 10, "bfloat16")]
    assert slowdown([timed(0, 500), timed(1, 500)], rivals) == 1.5
    assert math.isnan(slowdown([timed(1, 500)], rivals))


def test_the_page_shows_the_stored_runs():
    page = PAGE.read_text(encoding="utf-8")
    assert filled(page, Shelf(load(RESULTS))) == page, "Run `make docs`."
    assert filled(page, Shelf({})) != page
