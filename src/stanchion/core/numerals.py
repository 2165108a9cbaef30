"""Numbers as spreadsheets write them: decimal points or commas, grouped digits, TRUE and FALSE."""

import re
from collections.abc import Mapping

import numpy as np

from stanchion.core.arrays import Array
from stanchion.core.errors import InputError

MISSING = frozenset({"", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null"})
WORDS = {"true": 1.0, "false": 0.0, "inf": np.inf, "-inf": -np.inf, "infinity": np.inf, "-infinity": -np.inf}
GROUPERS = " '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{RIGHT SINGLE QUOTATION MARK}"


def _pattern(decimal: str, grouper: str) -> re.Pattern[str]:
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{grouper}{GROUPERS}]\d{{3}})+)"
    return re.compile(rf"[-+\N{{MINUS SIGN}}]?(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][-+]?\d+)?")


CONVENTIONS = {
    decimal: (
        _pattern(decimal, grouper),
        str.maketrans({decimal: ".", "\N{MINUS SIGN}": "-"} | dict.fromkeys(grouper + GROUPERS, "")),
    )
    for decimal, grouper in (".,", ",.")
}


def parse_columns(columns: Mapping[str, Array], delimiter: str, source: str) -> dict[str, Array]:
    """Turn each column of text that holds only numbers into numbers, and missing cells into NaN or None.

    "1.234" and "1,234" each have two readings. The rest of the file decides; failing that, a point is
    decimal except between semicolons, and anything else is refused.
    """
    readings = {
        name: {mark: _numbers(cells, mark) for mark in CONVENTIONS} for name, cells in columns.items()
    }
    evidence = {
        mark for by_mark in readings.values() for mark, other in (".,", ",.")
        if by_mark[mark] is not None and by_mark[other] is None
    }  # fmt: skip
    parsed = {}
    for name, cells in columns.items():
        point, comma = readings[name].values()
        if point is None or comma is None or np.array_equal(point, comma, equal_nan=True):
            numbers = comma if point is None else point
        elif len(evidence) == 1:
            numbers = readings[name][next(iter(evidence))]
        elif delimiter != ";" and not any("," in cell for cell in cells):
            numbers = point
        else:
            row = int(np.nanargmax(np.abs(point - comma) > 0))
            raise InputError(
                f"{source}: {cells[row]!r} in column {name!r}, data row {row + 1}, could be {point[row]:g} or "
                f"{comma[row]:g}. Save the file with commas between cells and no thousands separators."
            )
        if numbers is None:
            # Among labels only an empty cell or R's NA is missing; "null" may be somebody's category.
            parsed[name] = np.where((cells == "") | (cells == "NA"), None, cells)
        else:
            whole = np.all(np.abs(numbers) < 2**53) and np.all(numbers == np.round(numbers))
            parsed[name] = numbers.astype(np.int64) if whole else numbers
    return parsed


def _numbers(cells: Array, decimal: str) -> Array | None:
    pattern, translation = CONVENTIONS[decimal]
    values = []
    for cell in cells.tolist():
        if pattern.fullmatch(cell):
            values.append(float(cell.translate(translation)))
        elif cell in MISSING:
            values.append(np.nan)
        elif (word := WORDS.get(cell.lower())) is not None:
            values.append(word)
        else:
            return None
    return np.array(values, dtype=float)
