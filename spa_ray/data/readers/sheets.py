"""A table's cells, found by the names that a user typed, with errors that point into the file."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet
from pyarrow import compute

from spa_ray.data.memory import check_fits
from spa_ray.data.origin import Dropped
from spa_ray.data.readers.delimited import find_column, read_delimited
from spa_ray.data.readers.numbers import decimal_marks, to_numbers
from spa_ray.errors import UserError, note, suggest
from spa_ray.settings.schema import Data


@dataclass
class Sheet:
    name: str
    table: pa.Table
    lines: np.ndarray
    """The number by which the user knows each row."""
    place: str
    lenient: bool
    """Whether a cell without a number becomes NaN, rather than an error."""
    decimal: str = "."
    dropped: tuple[Dropped, ...] = ()

    @property
    def header(self) -> list[str]:
        return [name.strip() for name in self.table.column_names]

    def has(self, name: str) -> bool:
        return bool(find_column(name, self.header))

    def cells(self, name: str) -> pa.ChunkedArray:
        found = find_column(name, self.header)
        if len(found) > 1:
            raise UserError(f"{self.name} has {len(found)} columns named {name}. Rename all but one.")
        if not found:
            raise UserError(f"{self.name} has no column {name}.{suggest(name, self.header)} It has {self.header}.")
        cells = self.table.column(found[0])
        return cells.cast(cells.type.value_type) if pa.types.is_dictionary(cells.type) else cells

    def numbers(self, name: str) -> np.ndarray:
        """Return a column as float64, with one more axis if its cells are lists."""
        cells = self.cells(name)
        if is_text(cells):
            values = to_numbers(cells, self.decimal)
        elif hasattr(cells.type, "value_type"):
            if compute.count_distinct(compute.list_value_length(cells), mode="all").as_py() > 1:
                raise UserError(f"In {self.name}, the lists in {name} differ in length. Give each row as many values.")
            values = compute.list_flatten(cells).to_numpy().astype(np.float64).reshape(len(cells), -1)
        else:
            values = cells.cast(pa.float64(), safe=False).to_numpy()
        if not self.lenient and not (finite := np.isfinite(values).reshape(len(cells), -1).all(axis=1)).all():
            advice = "Put a number there, or drop such rows with `--data.drop_missing true`."
            raise self.refuse(name, int(finite.argmin()), advice)
        return values

    def refuse(self, name: str, row: int, advice: str) -> UserError:
        cell = self.cells(name)[row].as_py()
        shown = "nothing" if cell in (None, "") else repr(cell)
        return UserError(f"{self.name} has {shown} in {name} at {self.where(row)}. {advice}")

    def where(self, row: int) -> str:
        return self.place.replace("%", str(self.lines[row]))

    def drop(self, unwanted: np.ndarray, reason: str) -> None:
        if unwanted.any():
            note(f"{self.name}: dropped {unwanted.sum():,} rows, since {reason}.")
            self.dropped += (Dropped(reason, self.lines[unwanted]),)
            self.table, self.lines = self.table.filter(~unwanted), self.lines[~unwanted]


def is_text(cells: pa.ChunkedArray) -> bool:
    return cells.type in (pa.string(), pa.large_string())


def open_sheet(source: Path | Any, name: str, options: Data) -> Sheet:
    named = [*(options.observations or ()), *(options.actions or ()), options.reward, options.time]
    wanted, place = [each for each in named if each], "row %"
    if isinstance(source, Path) and source.suffix.lower() != ".parquet":
        (table, lines, separator), place = read_delimited(source, name, wanted), "line %"
    else:
        table = _read_parquet(source, name) if isinstance(source, Path) else pa.table(source)
        viewed = [f.with_type(pa.large_string()) if f.type == pa.string_view() else f for f in table.schema]
        table = table.cast(pa.schema(viewed))  # Polars has its own type for text, on which Arrow cannot compute.
        lines, separator = np.arange(len(table)), None
    if not len(table):
        raise UserError(f"{name} holds no rows. Export it again.")
    sheet = Sheet(name, table, lines, place, options.drop_missing)
    texts = [cells for each in wanted if sheet.has(each) and is_text(cells := sheet.cells(each))]
    marks = [options.decimal] if options.decimal else decimal_marks(texts, comma_is_usual=separator == ";")
    if len(marks) > 1:
        raise UserError(f"In {name}, a number such as 1,250 or 1.250 can be read in two ways. Set data.decimal.")
    sheet.decimal = marks[0]
    return sheet


def _read_parquet(path: Path, name: str) -> pa.Table:
    with pyarrow.parquet.ParquetFile(path) as file:
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        check_fits(name, 16 * sum(group.column(i).num_values for group in groups for i in range(group.num_columns)))
        return file.read()
