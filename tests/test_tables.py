"""Tables as people and spreadsheets save them."""

from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import pytest

from spa_ray import UserError, load_dataset

pytestmark = pytest.mark.filterwarnings("ignore::spa_ray.errors.Note")

TIMES = [datetime(2026, 3, 12, 23, 58) + timedelta(minutes=minutes) for minutes in (0, 1, 2, 3, 30, 31, 32)]
LEVELS = [1200.5, 1201.25, 1203, 1204.5, 900, 901.5, 902]
COLUMNS = {"time": "time", "observations": ["Level °"], "actions": ["valve"], "reward": "test_tables:rise"}


def rise(row, following):
    return following["level °"] - row["level °"]


def lines(date="%Y-%m-%d %H:%M:%S", number=str, separator=","):
    rows = [
        (t.strftime(date), number(x), number(i / 2), "ok") for i, (t, x) in enumerate(zip(TIMES, LEVELS, strict=True))
    ]
    return [separator.join(row) for row in [("time", "Level °", "valve", "remark"), *rows]]


@pytest.fixture
def load(tmp_path):
    def save_and_load(lines, encoding="utf-8", newline="\n", **settings):
        (tmp_path / "plant log.csv").write_text("\n".join(lines) + "\n", encoding=encoding, newline=newline)
        return load_dataset(tmp_path / "plant log.csv", **COLUMNS | settings)

    return save_and_load


def test_a_gap_ends_an_episode_but_not_as_a_terminal(load):
    data = load(lines())
    assert data.observations[:, 0].tolist() == [1200.5, 1201.25, 1203, 900, 901.5]
    assert data.rewards.tolist() == [0.75, 1.75, 1.5, 1.5, 0.5]
    assert data.actions[:, 0].tolist() == [0, 0.5, 1, 2, 2.5]
    assert (data.timeouts.tolist(), data.terminals.any()) == ([0, 0, 1, 0, 1], False)
    assert (data.origin.observation_names, data.origin.action_names) == (("Level °",), ("valve",))
    assert data.origin.sample_places(data.origin.dropped[0].numbers) == "line 5, line 8"
    assert len(load(lines(), max_gap=3600)) == 6


def german(number):
    return f"{number:,}".translate(str.maketrans(",.", ".,"))


@pytest.mark.parametrize(
    "saved",
    [
        lines(separator="\t"),
        lines(separator=", "),
        lines(separator=";"),
        lines("%d.%m.%Y %H:%M", german, ";"),
        lines(number=lambda number: f'"{german(number)}"'),
        lines(number=lambda number: f'"{number:,}"'),
        lines(number=lambda number: f"{number:E}"),
        lines("%m/%d/%Y %I:%M:%S %p"),
        lines("%d/%m/%Y %H:%M"),
        lines("%m/%d/%y %H:%M"),
        lines("%d/%m/%y %H:%M"),
        lines("%d-%b-%Y %H:%M"),
        lines("%Y/%m/%d %H:%M"),
        lines("%Y-%m-%dT%H:%M:%S.000+01:00"),
        lines("%s"),
        lines("%Y%m%d%H%M"),
        lines("%Y%m%d%H%M%S"),
        [line.replace("ok", '"ok, but\nloud"') for line in lines()],
        ["Plant 7, exported in March", "", *lines()],
        ["sep=;", *lines(separator=";")],
        [lines()[0].upper(), *lines()[:0:-1]],
        [*lines()[:3], "", ",,,", "  ", *lines()[3:], ",,,", ""],
        [line + ",," for line in lines()],
        [lines()[0], *(line.removesuffix(",ok") for line in lines()[1:3]), *lines()[3:]],
    ],
    ids=lambda saved: saved[1],
)
@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_a_table_as_it_was_saved_gives_the_same_rows(load, saved, encoding, newline):
    assert load(saved, encoding, newline).fingerprint() == load(lines()).fingerprint()


def changed(row, old, new):
    return [line.replace(old, new) if i == row else line for i, line in enumerate(lines())]


@pytest.mark.parametrize(
    ("saved", "settings", "message"),
    [
        (lines(), {"observations": None}, "with the columns .*'valve'"),
        (lines(), {"actions": ["valv"]}, r"no column valv\. Did you mean valve"),
        (changed(0, "remark", "valve"), {}, "2 columns named valve"),
        (changed(3, "1203", ""), {}, "nothing in Level ° at line 4"),
        (["Title", "", *changed(3, "1203", "#N/A")], {}, "'#N/A' in Level ° at line 6"),
        (changed(2, "1201.25", "1201,25"), {}, "Row #3: Expected 4 columns, got 5"),
        (changed(2, "23:59", "23:58"), {}, "at line 3. So has line 2"),
        (changed(4, "2026-03-13", "Friday"), {}, "'Friday 00:01:00' in time at line 5"),
        ([line.replace("/13/", "/02/").replace("/12/", "/01/") for line in lines("%m/%d/%Y %H:%M")], {}, "time_format"),
        (lines(number=lambda number: f'"{number % 100 + 1:.3f}"'.replace(".", ",")), {}, "data.decimal"),
        (lines(), {"reward": "profit"}, "no column profit"),
        (lines(), {"reward": "math:hypot"}, "whole columns"),
        (lines(), {"terminal": "valve"}, "'0.5' in valve at line 3"),
        (changed(3, "ok", '"stuck'), {}, "quote that opens at line 4"),
        (lines()[:1], {}, "holds no rows"),
        ([""], {}, "holds no table"),
    ],
)
def test_what_cannot_be_read_for_certain_is_refused_with_its_cause(load, saved, settings, message):
    with pytest.raises(UserError, match=message):
        load(saved, **settings)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_refused_with_the_remedy(load, encoding):
    with pytest.raises(UserError, match="Save it as CSV UTF-8"):
        load(lines(), encoding)


def test_a_missing_value_drops_the_rows_that_need_it(load):
    data = load(changed(3, "1203", "Bad input"), drop_missing=True)
    assert data.observations[:, 0].tolist() == [1200.5, 900, 901.5]
    assert data.timeouts.tolist() == [1, 0, 1]


def test_episodes_may_be_interleaved_and_cells_may_be_lists():
    frame = pd.DataFrame({"run": list("ababab"), "t": [0, 0, 1, 1, 2, 2], "x": [[i, -i] for i in range(6)], "u": 1})
    data = load_dataset(frame, episode="run", time="t", observations="x", actions="u", reward="u")
    assert np.hstack([data.observations, data.next_observations])[:, ::2].tolist() == [[0, 2], [2, 4], [1, 3], [3, 5]]
    assert data.origin.observation_names == ("x[0]", "x[1]")


def test_columns_named_for_what_is_no_table_are_refused(tanks_log):
    with pytest.raises(UserError, match=r"data\.reward is for tables"):
        load_dataset(tanks_log, reward="test_tables:rise")
