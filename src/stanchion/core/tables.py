"""Delimited text files, as people and spreadsheets save them."""

import csv
import io
import re
import unicodedata
from collections import Counter
from itertools import chain
from typing import TYPE_CHECKING

import numpy as np

from stanchion.core.arrays import Array
from stanchion.core.errors import InputError
from stanchion.core.files import PathLike, read_text
from stanchion.core.numerals import MISSING, is_number, parse_columns

if TYPE_CHECKING:
    import pandas as pd

type Row = tuple[str, ...]

DELIMITERS = [",", ";", "\t", "|"]
SAMPLE_CHARACTERS = 20_000
SAMPLE_ROWS = 200
MOST_TITLE_ROWS = 10
TOTAL = re.compile(r"(?:(?:grand |row |column )?totals?|sum|summe|gesamt|合計):?", re.IGNORECASE)


def read_rows(path: PathLike) -> tuple[list[Row], str]:
    """Return the rows as trimmed cells, and the file's delimiter. An empty row between others is ()."""
    import clevercsv

    text = unicodedata.normalize("NFC", read_text(path)).replace("\N{NO-BREAK SPACE}", " ")
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(f"{path}, line {line}: a NUL byte, so this is not plain text. Save it as CSV.")
    text = _without_wrapping(text)
    if hint := re.match(r'"?sep=(.)"?\n', text):  # Excel's own way to name the delimiter.
        text, delimiter = text[hint.end() :], hint[1]
    else:
        sample = text[:SAMPLE_CHARACTERS]
        sample = sample[: sample.rfind("\n") + 1] if len(text) > len(sample) and "\n" in sample else sample
        dialect = clevercsv.Sniffer().sniff(sample, DELIMITERS) if sample.strip() else None
        delimiter = dialect.delimiter if dialect and dialect.delimiter else ","
    # The last line shows whether a quote was left open, which would swallow the rest in silence.
    reader = csv.reader(chain(io.StringIO(text), ["\0"]), delimiter=delimiter, skipinitialspace=True)
    try:
        rows = [cells if any(cells := tuple([cell.strip() for cell in row])) else () for row in reader]
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}. Is a quote left open?") from None
    if rows.pop() != ("\0",):
        raise InputError(f"{path}: a quote opened in row {len(rows) + 1} is never closed.")
    while rows and not rows[-1]:
        rows.pop()
    if not rows:
        raise InputError(f"{path} is empty.")
    rows = rows[next(position for position, row in enumerate(rows) if row) :]
    # Python's csv module on Windows can put an empty line after every row.
    return rows if any(rows[1::2]) else rows[::2], delimiter


def _without_wrapping(text: str) -> str:
    """Drop a Markdown fence and leading comments. The last comment may be the header, as numpy writes it."""
    if fence := re.match(r"\s*```.*\n", text):
        text = text[fence.end() :].rstrip().removesuffix("```")
    if comments := re.match(r"(?:# (.*\n)|#\n)+(?=(.*))", text):
        over_numbers = any(map(is_number, re.split(r"[,;|\s]", comments[2])))
        header = comments[1] if over_numbers and comments[1] else ""
        text = header + text[comments.end() :]
    return text


def read_table(path: PathLike) -> "pd.DataFrame":
    """Read a table with a header row. Columns of numbers become numbers, and the rest stay text."""
    import pandas as pd

    rows, delimiter = read_rows(path)
    cells = grid(path, rows)
    header, body = cells[0].tolist(), cells[1:]
    if all(re.fullmatch(r"[-+.,\d]*", cell) or (is_number(cell) and not cell.isalpha()) for cell in header):
        raise InputError(
            f"{path}: the first full row ({delimiter.join(header[:4])}) holds numbers, not column names. "
            "Add a header row, or quote the numbers if their commas are decimal marks."
        )
    names = [name or f"column {position + 1}" for position, name in enumerate(header)]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"{path} has more than one column called {repeated[0]!r}.")
    _refuse_second_header(path, body)
    table = pd.DataFrame(parse_columns(dict(zip(names, body.T, strict=True)), delimiter, str(path)))
    if len(body) > 1 and _ends_with_totals(path, body, table):
        return pd.DataFrame(parse_columns(dict(zip(names, body[:-1].T, strict=True)), delimiter, str(path)))
    return table


def grid(path: PathLike, rows: list[Row]) -> Array:
    """The table as a rectangle of text, without the titles above it, notes below it and empty columns."""
    start = _first_row(rows)
    header, body = rows[start], _without_notes(rows[start + 1 :], len(rows[start]))
    above = rows[start - 1] if start else ()
    if 1 < len(above) == len(header) - 1 and above[-1] and any(map(is_number, header)):
        header, body = ("", *above), [header, *body]  # R leaves out the cell over its row names.
    width = len(header)
    if sum(map(bool, header)) > 1 or (width > 1 and any(map(any, (row[1:] for row in body[:SAMPLE_ROWS])))):
        body = [row for row in body if row]  # In a single column, an empty row is a missing value.
    if set(map(len, body)) != {width}:
        for number, row in enumerate(body, 1):
            if any(row[width:]):
                raise InputError(f"{path}: data row {number} has {len(row)} cells, but the header has {width}.")
        body = [(row + ("",) * width)[:width] for row in body]
    cells = np.fromiter(chain(header, chain.from_iterable(body)), dtype=object).reshape(-1, width)
    used = [any(column) for column in cells.T]
    return cells if all(used) else cells[:, used]


def _first_row(rows: list[Row]) -> int:
    """The position of the first row that is as wide as the table and is not part of a title block."""
    widths = [max((i for i, cell in enumerate(row, 1) if cell), default=0) for row in rows[:SAMPLE_ROWS]]
    usual = max(Counter(filter(None, widths)).items(), key=lambda item: (item[1], item[0]))[0]
    start = next(position for position, width in enumerate(widths) if width >= usual)
    for position in range(start + 2, min(len(widths) - 1, MOST_TITLE_ROWS)):
        row = rows[position][: widths[position]]
        is_header = not rows[position - 1] and len(row) >= usual and all(map(_is_word, row[1:] or row))
        # A title block has no numbers where the table has them, or no place for them at all.
        if is_header and any(map(is_number, rows[position + 1])) and not _holds_data(rows[start:position]):
            return position
    return start


def _holds_data(rows: list[Row]) -> bool:
    return len(rows) > 2 and any(is_number(cell) for row in rows[1:] for cell in row)


def _is_word(cell: str) -> bool:
    return cell not in MISSING and not is_number(cell)


def _without_notes(body: list[Row], width: int) -> list[Row]:
    """Drop lines of text at the end that fill one cell of a wider table and are set off by an empty row."""
    end = len(body)
    while width > 1 and end and (not body[end - 1] or (_is_word(body[end - 1][0]) and not any(body[end - 1][1:]))):
        end -= 1
    return body[: body.index((), end)] if () in body[end:] else body


def _refuse_second_header(path: PathLike, body: Array) -> None:
    """Units or a title under the first row would turn every column of numbers into text."""
    sample = body[:SAMPLE_ROWS].tolist()
    first = next((position for position, row in enumerate(sample) if any(map(is_number, row))), 0)
    if 0 < first <= MOST_TITLE_ROWS:
        for column in zip(*sample, strict=True):
            below = column[first:]
            if any(map(_is_word, column[:first])) and any(map(is_number, below)) and not any(map(_is_word, below)):
                raise InputError(
                    f"{path}: data row 1 ({', '.join(sample[0][:4])}) has text where the rows below have "
                    "numbers. Keep one header row, remove units and titles, and write missing values as NA."
                )


def _ends_with_totals(path: PathLike, body: Array, table: "pd.DataFrame") -> bool:
    labelled = [i for i, cell in enumerate(body[-1]) if TOTAL.fullmatch(cell) and cell not in body[:-1, i]]
    numbers = table.select_dtypes("number").to_numpy(dtype=float)
    given = np.isfinite(numbers[-1]) & (numbers[-1] != 0)
    adds_up = np.isclose(np.nansum(numbers[:-1, given], axis=0), numbers[-1, given], rtol=1e-3)
    if labelled and adds_up.any():
        return True
    unlabelled = len(body) > 2 and not body[-1, 0] and adds_up.size and adds_up.all()
    if labelled or unlabelled:
        raise InputError(
            f"{path}: the last row ({', '.join(body[-1, :4])}) looks like totals. Remove it or, if it is "
            "data, give it another label."
        )
    return False
