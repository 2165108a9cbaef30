"""Delimited text files, as people and spreadsheets save them."""

import csv
import io
import re
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from stanchion.core.arrays import Array
from stanchion.core.errors import InputError
from stanchion.core.files import PathLike, read_text
from stanchion.core.numerals import parse_columns

if TYPE_CHECKING:
    import pandas as pd

DELIMITERS = [",", ";", "\t", "|"]
SAMPLE_CHARACTERS = 20_000
SAMPLE_ROWS = 200


def read_rows(path: PathLike) -> tuple[list[list[str]], str]:
    """Return the rows that hold anything, as trimmed cells, and the file's delimiter."""
    import clevercsv

    text = read_text(path)
    if hint := re.match(r'"?sep=(.)"?\n', text):  # Excel's own way to name the delimiter.
        text, delimiter = text[hint.end() :], hint[1]
    else:
        sample = text[: text.find("\n", SAMPLE_CHARACTERS) + 1 or None]
        dialect = clevercsv.Sniffer().sniff(sample, DELIMITERS) if sample.strip() else None
        delimiter = (dialect and dialect.delimiter) or ","
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    try:
        rows = [cells for row in reader if any(cells := [cell.strip() for cell in row])]
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}.") from None
    if not rows:
        raise InputError(f"{path} is empty.")
    return rows, delimiter


def read_table(path: PathLike) -> "pd.DataFrame":
    """Read a table with a header row. Columns of numbers become numbers, and the rest stay text."""
    import pandas as pd

    rows, delimiter = read_rows(path)
    start = header_position(rows)
    header, body = rows[start], rows[start + 1 :]
    if all(re.fullmatch(r"[-+.,\d]*", cell) for cell in header):
        raise InputError(
            f"{path}: the first full row ({delimiter.join(header[:4])}) holds numbers, not column names. "
            "Add a header row, or quote the numbers if their commas are decimal marks."
        )
    names = [name or f"column {position + 1}" for position, name in enumerate(header)]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"{path} has more than one column called {repeated[0]!r}.")
    cells = _rectangle(path, body, len(header))
    columns = {name: cells[:, i] for i, name in enumerate(names) if header[i] or any(cells[:, i])}
    return pd.DataFrame(parse_columns(columns, delimiter, str(path)))


def header_position(rows: Sequence[Sequence[str]]) -> int:
    """The position of the first row that is as wide as the table. Rows above it are titles or notes."""
    widths = [max(i for i, cell in enumerate(row, 1) if cell) for row in rows[:SAMPLE_ROWS]]
    usual = max(Counter(widths).items(), key=lambda item: (item[1], item[0]))[0]
    return next(position for position, width in enumerate(widths) if width >= usual)


def _rectangle(path: PathLike, body: list[list[str]], width: int) -> Array:
    for number, row in enumerate(body, 1):
        if len(row) != width:
            if any(row[width:]):
                raise InputError(
                    f"{path}: data row {number} has {len(row)} cells, but the header has {width}."
                )
            row[:] = (row + [""] * width)[:width]
    return np.array(body, dtype=object).reshape(len(body), width)
