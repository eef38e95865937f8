"""Numbers as spreadsheets write them, with a decimal point or comma and perhaps marks between the thousands."""

from contextlib import suppress

import numpy as np
import pyarrow as pa
from pyarrow import compute

_OTHER = {".": ",", ",": "."}


def decimal_marks(columns: list[pa.ChunkedArray], comma_is_usual: bool) -> list[str]:
    """Return the marks that make a number of most cells. Two of them mean that the cells are ambiguous."""
    telling = [cells for cells in columns if holds(cells, ",") or (comma_is_usual and holds(cells, "."))]
    fits = {
        mark: sum(compute.sum(_is_number(cells, mark), min_count=0).as_py() for cells in telling) for mark in _OTHER
    }
    if fits["."] != fits[","]:
        return [max(fits, key=fits.__getitem__)]
    if not fits["."]:
        return ["."]
    # Commas that could part thousands do so, if another column shows a decimal point.
    return ["."] if not comma_is_usual and any(_shows_point(cells) for cells in columns) else [".", ","]


def to_numbers(cells: pa.ChunkedArray, mark: str) -> np.ndarray:
    """Return float64, with NaN for each cell that holds no number. True and false count as 1 and 0."""
    plain = compute.replace_substring(cells, ",", ".") if mark == "," else cells
    if mark == "." or not holds(cells, "."):
        with suppress(pa.ArrowInvalid):  # Only a column that is not all plain numbers needs a look at each cell.
            return plain.cast(pa.float64()).to_numpy()
    cells = compute.replace_substring(cells, "\N{MINUS SIGN}", "-")
    plain = compute.replace_substring(compute.replace_substring(cells, _OTHER[mark], ""), mark, ".")
    flags = compute.index_in(compute.utf8_lower(cells), pa.array(["false", "true"])).cast(plain.type)
    return compute.if_else(_is_number(cells, mark), plain, flags).cast(pa.float64()).to_numpy()


def _is_number(cells: pa.ChunkedArray, mark: str) -> pa.ChunkedArray:
    whole = rf"(\d+|[1-9]\d{{0,2}}([{_OTHER[mark]}]\d{{3}})+)"
    return compute.match_substring_regex(cells, rf"^[-+]?({whole}([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?\d+)?$")


def holds(cells: pa.ChunkedArray, text: str) -> bool:
    """Search the column's bytes as a whole, which is many times quicker than cell by cell."""
    return any(text.encode() in bytes(chunk.buffers()[2] or b"") for chunk in cells.chunks)


def _shows_point(cells: pa.ChunkedArray) -> bool:
    return bool(compute.any(compute.and_not(_is_number(cells, "."), _is_number(cells, ","))).as_py())
