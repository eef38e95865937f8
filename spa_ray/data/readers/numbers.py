"""Numbers as spreadsheets write them, with a decimal point or comma and perhaps marks between the thousands."""

import numpy as np
import pyarrow as pa
from pyarrow import compute

_OTHER = {".": ",", ",": "."}


def decimal_marks(columns: list[pa.ChunkedArray], comma_is_usual: bool) -> list[str]:
    """Return the marks that make a number of most cells. Two of them mean that the cells are ambiguous."""
    telling = [cells for cells in columns if _holds(cells, ",") or (comma_is_usual and _holds(cells, "."))]
    fits = {mark: sum(compute.sum(_is_number(cells, mark)).as_py() for cells in telling) for mark in _OTHER}
    if fits["."] != fits[","]:
        return [max(fits, key=fits.__getitem__)]
    if not fits["."]:
        return ["."]
    # Commas that could part thousands do so, if another column shows a decimal point.
    return ["."] if not comma_is_usual and any(_shows_point(cells) for cells in columns) else [".", ","]


def to_numbers(cells: pa.ChunkedArray, mark: str) -> np.ndarray:
    """Return float64, with NaN for each cell that holds no number. True and false count as 1 and 0."""
    valid = _is_number(cells, mark)
    plain = compute.replace_substring(cells, _OTHER[mark], "") if _holds(cells, _OTHER[mark]) else cells
    plain = compute.replace_substring(plain, ",", ".") if mark == "," else plain
    if not compute.all(valid).as_py():
        flags = compute.index_in(compute.utf8_lower(cells), pa.array(["false", "true"])).cast(plain.type)
        plain = compute.if_else(valid, plain, flags)
    return plain.cast(pa.float64()).to_numpy()


def _is_number(cells: pa.ChunkedArray, mark: str) -> pa.ChunkedArray:
    whole = rf"(\d+|[1-9]\d{{0,2}}([{_OTHER[mark]}]\d{{3}})+)"
    return compute.match_substring_regex(cells, rf"^[-+]?({whole}([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?\d+)?$")


def _holds(cells: pa.ChunkedArray, text: str) -> bool:
    return bool(compute.any(compute.match_substring(cells, text)).as_py())


def _shows_point(cells: pa.ChunkedArray) -> bool:
    return bool(compute.any(compute.and_not(_is_number(cells, "."), _is_number(cells, ","))).as_py())
