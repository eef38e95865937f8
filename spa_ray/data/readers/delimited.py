"""Reading the cells of a CSV file as text, under the line that names the wanted columns."""

import csv
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
from pyarrow import compute

from spa_ray.data.memory import check_fits
from spa_ray.data.readers.numbers import holds
from spa_ray.errors import UserError

HEADER_LINES = 100
"""How far down a file its header may stand."""


def read_delimited(path: Path, name: str, wanted: list[str]) -> tuple[pa.Table, np.ndarray, str]:
    """Return the rows that hold anything, the number of each one's line, and the separator."""
    check_fits(name, 3 * path.stat().st_size)
    above, separator, header = _find_header(path, name, wanted)
    ragged: dict[int, list[str]] = {}

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        """A row may lack the empty cells at its end, or have more of them."""
        cells = next(csv.reader([row.text], delimiter=separator))
        ragged[row.number] = (cells + [""] * len(header))[: len(header)]
        return "error" if any(cell.strip() for cell in cells[len(header) :]) else "skip"

    table = pyarrow.csv.read_csv(
        path,
        pyarrow.csv.ReadOptions(skip_rows=above + 1, column_names=header, use_threads=False),
        pyarrow.csv.ParseOptions(
            delimiter=separator, ignore_empty_lines=False, newlines_in_values=True, invalid_row_handler=set_aside
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(header, pa.string())),
    )
    lines = above + 2 + np.arange(len(table) + len(ragged))
    if ragged:
        rest = pa.Table.from_arrays([pa.array(cells) for cells in zip(*ragged.values(), strict=True)], header)
        table = pa.concat_tables([table, rest]).take(np.argsort(np.isin(lines, list(ragged)), kind="stable").argsort())
    _check_quotes(table, lines, separator, name)
    table = pa.Table.from_arrays([compute.utf8_trim_whitespace(cells) for cells in table.columns], header)
    filled = sum(compute.binary_length(cells).to_numpy() for cells in table.columns) > 0
    return table if np.all(filled) else table.filter(filled), lines[filled], separator


def find_column(name: str, header: list[str]) -> list[int]:
    """Find a column by its name or, if none has just that name, in any letter case."""
    exact = [i for i, each in enumerate(header) if each.strip() == name.strip()]
    return exact or [i for i, each in enumerate(header) if each.strip().casefold() == name.strip().casefold()]


def _find_header(path: Path, name: str, wanted: list[str]) -> tuple[int, str, list[str]]:
    """Return the line that names most of the wanted columns: how many stand above it, its separator and its cells."""
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            lines = list(islice(file, HEADER_LINES))
        readings = [
            (above, separator, next(csv.reader([line], delimiter=separator)))
            for above, line in enumerate(lines)
            for separator in ",;\t|"
        ]
    except (UnicodeDecodeError, csv.Error) as error:
        raise UserError(f"{name} is not text in UTF-8 ({error}). Save it as CSV UTF-8.") from error
    if not any(len(cells) > 1 for _, _, cells in readings):
        raise UserError(f"{name} holds no table: no line has columns, parted by commas, ; or tabs. Export it again.")
    return max(readings, key=lambda r: (sum(bool(find_column(each, r[2])) for each in wanted), len(r[2])))


def _check_quotes(table: pa.Table, lines: np.ndarray, separator: str, name: str) -> None:
    """A remark may span lines. But a cell that holds a whole row comes of a quote that was never closed."""
    row = rf"[\r\n]([^\r\n{separator}]*[{separator}]){{{min(table.num_columns - 1, 100)}}}"
    for cells in table.columns:
        if (
            holds(cells, "\n")
            and (first := compute.index(compute.match_substring_regex(cells, row), True).as_py()) >= 0
        ):
            raise UserError(f"In {name}, a quote that opens at line {lines[first]} swallows the rows below. Close it.")
