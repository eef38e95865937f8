"""Putting a table's rows in order, and finding the gaps between its episodes."""

import re
import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.tseries.api import guess_datetime_format
from pyarrow import compute

from spa_ray.data.readers.numbers import to_numbers
from spa_ray.data.readers.sheets import Sheet, is_text
from spa_ray.errors import UserError
from spa_ray.settings.schema import Data

GAP = 1.5
"""A step this many times as long as the median one is a gap: it has room for a row that was not logged."""
_PACKED_DATE = re.compile(r"(19|20)\d{10}(\d\d)?")


class Timeline(NamedTuple):
    order: np.ndarray
    """The sheet's rows, in the order in which they happened."""
    ends: np.ndarray
    """Which of them, in that order, end an episode."""


def read_timeline(sheet: Sheet, options: Data) -> Timeline:
    for name in filter(None, (options.time, options.episode)):
        blank = pd.isna(cells := sheet.cells(name).to_pandas()) | (cells == "")
        if blank.any() and (blank.all() or not options.drop_missing):
            raise sheet.refuse(name, blank.argmax(), "Fill it in, or drop such rows with `--data.drop_missing true`.")
        sheet.drop(blank.to_numpy(), f"their {name} is missing")
    episodes = np.zeros(len(sheet.lines), dtype=np.int64)
    if options.episode:
        episodes = pd.factorize(sheet.cells(options.episode).to_pandas(), sort=False)[0]
    if not options.time:
        return Timeline(np.arange(len(episodes)), np.diff(episodes, append=-1) != 0)

    first, *others = (_timeline(sheet, times, episodes, options) for times in _readings(sheet, options.time, options))
    if any(
        not (np.array_equal(first.order, other.order) and np.array_equal(first.ends, other.ends)) for other in others
    ):
        advice = "It can be read with the day or the month first. Set data.time_format, such as `%d/%m/%Y %H:%M:%S`."
        raise sheet.refuse(options.time, 0, advice)
    return first


def _timeline(sheet: Sheet, times: np.ndarray, episodes: np.ndarray, options: Data) -> Timeline:
    began = np.full(episodes.max() + 1, np.inf)
    np.minimum.at(began, episodes, times)
    order = np.lexsort((times, episodes, began[episodes]))
    steps, within = np.diff(times[order]), np.diff(episodes[order]) == 0
    if len(twice := np.flatnonzero(within & (steps == 0))):
        raise sheet.refuse(
            str(options.time),
            order[twice[0] + 1],
            f"So has {sheet.where(order[twice[0]])}. Remove repeated rows, keep the seconds and the time zone when "
            "you export, or name data.episode if the clock starts again.",
        )
    longest = options.max_gap or GAP * np.median(steps[within] if within.any() else 0)
    return Timeline(order, np.append(~within | (steps > longest), True))


def _readings(sheet: Sheet, name: str, options: Data) -> list[np.ndarray]:
    """Return the column in seconds or in its own unit, once for each way in which all of it can be read."""
    cells = sheet.cells(name)
    if pa.types.is_temporal(cells.type) and not pa.types.is_time(cells.type):
        return [_seconds(cells.to_pandas(date_as_object=False))]
    if _is_count(cells, sheet.decimal) and not options.time_format:
        if not np.isfinite(times := sheet.numbers(name)).all():
            raise sheet.refuse(name, int(np.isfinite(times).argmin()), "Put a time there.")
        return [times]

    texts = compute.cast(cells, pa.large_string()).to_pandas()
    readings = [_dates(texts, form, day_first) for form, day_first in _forms(texts, options.time_format)]
    if whole := [_seconds(dates) for dates in readings if not dates.isna().any()]:
        return whole
    row = max(dates.isna().argmax() for dates in readings)
    raise sheet.refuse(name, row, "Write all times alike, or set data.time_format, such as `%d/%m/%Y %H:%M:%S`.")


def _is_count(cells: pa.ChunkedArray, decimal: str) -> bool:
    """Tell whether a column counts time in some unit. 202601050700 is a date, although it is a number too."""
    first = cells[:1].cast(pa.string())
    return bool(np.isfinite(to_numbers(first, decimal if is_text(cells) else ".")[0])) and not _PACKED_DATE.fullmatch(
        first[0].as_py()
    )


def _forms(texts: pd.Series, given: str | None) -> set[tuple[str, bool]]:
    """Return the formats that the time stamps may have, each with whether the day comes first."""
    if given:
        return {(given, False)}
    year_first = texts[0][:4].isdigit()
    if year_first and _dates(texts[:1], "ISO8601", False).notna().all():
        return {("ISO8601", False)}
    orders = [False] if year_first or texts[0][0].isalpha() else [True] if "." in texts[0][:3] else [False, True]
    examples = texts[:: len(texts) // 50 + 1]
    with warnings.catch_warnings(action="ignore"):  # It warns when an example allows only the other order.
        guesses = {guess_datetime_format(text, dayfirst=order) for text in examples for order in orders} - {None}
    return {(form, False) for form in guesses} or {("mixed", order) for order in orders}


def _dates(texts: pd.Series, form: str, day_first: bool) -> pd.Series:
    try:
        dates = pd.to_datetime(texts, format=form, dayfirst=day_first, utc=True, errors="coerce")
    except ValueError as error:
        raise UserError(f"data.time_format cannot be {form!r}. Write it like `%d/%m/%Y %H:%M:%S`.") from error
    if form == "mixed":  # There pandas swaps day and month in single rows, wherever that makes a date.
        month = texts.str.extract(r"^(\d\d?)[-/.](\d\d?)[-/.]")[int(day_first)].astype(float)
        return dates.mask(month > 12)
    return dates


def _seconds(times: pd.Series) -> np.ndarray:
    return (times - times.min()).dt.total_seconds().to_numpy()
