"""Numbers as spreadsheets write them: decimal points or commas, grouped digits, TRUE and FALSE."""

import re
from collections.abc import Mapping

import numpy as np

from stanchion.core.arrays import Array
from stanchion.core.errors import InputError

MISSING = frozenset(
    {"", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "None", "<NA>"}
    | {"#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?"}
)
WORDS = {"true": 1.0, "false": 0.0, "inf": np.inf, "-inf": -np.inf, "infinity": np.inf, "-infinity": -np.inf}
GROUPERS = " '\N{NARROW NO-BREAK SPACE}\N{RIGHT SINGLE QUOTATION MARK}"
FULL_WIDTH = {ord(plain) + 0xFEE0: plain for plain in "0123456789+-.,"}
PLAIN_FORMS = FULL_WIDTH | {ord("\N{MINUS SIGN}"): "-"}
# Accountants write -5 as (5) or 5-.
LEDGER_NEGATIVE = re.compile(r"\((.+)\)|(.+)-")


class Convention:
    """One choice of decimal mark. The other mark groups thousands."""

    def __init__(self, decimal: str, grouper: str) -> None:
        whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{grouper}{GROUPERS}]\d{{3}})+)"
        self.decimal = decimal
        self.pattern = re.compile(rf"[-+]?(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][-+]?\d+)?")
        self.plain = re.compile(rf"[-+0-9eE\n{decimal}]*")
        self.translation = str.maketrans({decimal: "."} | dict.fromkeys(grouper + GROUPERS, ""))

    def number(self, cell: str) -> float | None:
        if cell in MISSING:
            return np.nan
        cell = cell.translate(PLAIN_FORMS)
        if negative := LEDGER_NEGATIVE.fullmatch(cell):
            cell = "-" + (negative[1] or negative[2])
        return float(cell.translate(self.translation)) if self.pattern.fullmatch(cell) else WORDS.get(cell.lower())

    def numbers(self, cells: list[str]) -> Array | None:
        """The cells as floats, or None if one of them is not a number."""
        if any(self.number(cell) is None for cell in cells[:20]):
            return None
        present = ["nan" if cell in MISSING else cell for cell in cells]
        if self.plain.fullmatch("\n".join(present).replace("nan", "")):
            try:
                points = present if self.decimal == "." else [cell.replace(",", ".") for cell in present]
                return np.array(points, dtype=float)
            except ValueError:
                pass  # A date, or a minus sign at the end: the pattern decides.
        known: dict[str, float | None] = dict.fromkeys(cells)
        for cell in known:
            if (value := self.number(cell)) is None:
                return None
            known[cell] = value
        return np.array([known[cell] for cell in cells], dtype=float)


POINT, COMMA = Convention(".", ","), Convention(",", ".")


def is_number(cell: str) -> bool:
    """Whether a cell is a number under either convention, and is not missing."""
    return cell not in MISSING and (POINT.number(cell) is not None or COMMA.number(cell) is not None)


def parse_columns(columns: Mapping[str, Array], delimiter: str, source: str) -> dict[str, Array]:
    """Turn each column of text that holds only numbers into numbers, and missing cells into NaN or None.

    "1.234" and "1,234" each have two readings. The rest of the file decides; failing that, a point is
    decimal except between semicolons, and anything else is refused.
    """
    readings = {name: _readings(cells.tolist()) for name, cells in columns.items()}
    # The conventions of the columns that can be read in only one way.
    one_way = [point for point, comma in readings.values() if (point is None) != (comma is None)]
    proven = {COMMA if point is None else POINT for point in one_way}
    parsed = {}
    for name, cells in columns.items():
        point, comma = readings[name]
        if point is None or comma is None or np.array_equal(point, comma, equal_nan=True):
            numbers = comma if point is None else point
        elif len(proven) == 1:
            numbers = comma if COMMA in proven else point
        elif delimiter != ";" and not any("," in cell for cell in cells):
            numbers = point
        else:
            row = int(np.argmax((point != comma) & ~np.isnan(point)))
            raise InputError(
                f"{source}: {cells[row]!r} in column {name!r}, data row {row + 1}, could be {point[row]:g} "
                f"or {comma[row]:g}. Save the file with commas between cells and no thousands separators."
            )
        if numbers is None:
            # Among labels only an empty cell or R's NA is missing; "null" may be somebody's category.
            parsed[name] = cells.copy()
            parsed[name][(cells == "") | (cells == "NA")] = None
        else:
            whole = np.all(np.abs(numbers) < 2**53) and np.all(numbers == np.round(numbers))
            parsed[name] = numbers.astype(np.int64) if whole else numbers
    return parsed


def _readings(cells: list[str]) -> tuple[Array | None, Array | None]:
    point, text = POINT.numbers(cells), "".join(cells)
    reads_alike = text.isascii() and "." not in text and "," not in text
    return point, point if reads_alike else COMMA.numbers(cells)
