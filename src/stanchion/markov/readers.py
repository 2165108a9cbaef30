"""Transition tables, sequences and edge lists in delimited text files."""

import re
import unicodedata
from collections import Counter
from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
import pandas as pd

from stanchion.core.arrays import Array
from stanchion.core.errors import InputError
from stanchion.core.files import PathLike
from stanchion.core.numerals import MISSING, PLAIN_FORMS, is_number, parse_columns
from stanchion.core.tables import TOTAL, Row, grid, read_rows

SOURCES = frozenset({"from", "source", "src", "origin"})
TARGETS = frozenset({"to", "target", "dst", "destination"})
GAPS = frozenset({"", "NA", "N/A", "n/a", "#N/A", "NaN", "nan"})
# A percentage or a fraction, as its numerator and denominator.
RATIO = re.compile(r"(.+?) ?(?:%|/ ?([1-9]\d*))")


def read_transitions(path: PathLike) -> pd.DataFrame | dict[Hashable, dict[Hashable, float]] | Array:
    """Read a square table, with or without names along the top and the side, or rows of from, to, value."""
    cells, delimiter = _cells(path)
    if _end_columns(cells[0]) or (cells.shape[1] == 3 and len(cells) > 1 and all(map(_is_name, cells[:, 1]))):
        return _nested(path, _edges(path, cells, delimiter))
    if len(cells) > 1 and all(map(_is_name, cells[1:, -1])) and set(cells[1:, -1]) <= set(cells[0]):
        cells = np.roll(cells, 1, axis=1)  # The names of the rows are on the right.
    if len(cells) > 2 and TOTAL.fullmatch(cells[-1, 0]):
        cells = cells[:-1]
    if cells.shape[1] > 2 and TOTAL.fullmatch(cells[0, -1]) and cells[0, -1] not in cells[1:, 0]:
        cells = cells[:, :-1]
    has_top, has_side = _named_sides(cells)
    body = cells[1:] if has_top else cells
    first_column = 1 if has_side else 0
    if not body.size:
        raise InputError(f"{path} has a header but no rows.")
    side = body[:, 0].tolist() if has_side else None
    values = _values(path, body[:, first_column:], delimiter, side)
    names = cells[0, first_column:].tolist() if has_top else side
    if names is None:
        return values
    if (side is None and len(names) != len(values)) or len(names) != values.shape[1]:
        raise InputError(f"{path} has {len(values)} rows of {values.shape[1]} numbers; the table must be square.")
    side = side or names
    spelling = {name.casefold(): name for name in side}
    labels = _labels([*side, *(name if name in side else spelling.get(name.casefold(), name) for name in names)])
    return pd.DataFrame(values, index=labels[: len(side)], columns=labels[len(side) :])


def _named_sides(cells: Array) -> tuple[bool, bool]:
    """Whether the first row, and the first column, hold names. Names may be numbers."""
    top, side = cells[0, 1:], cells[1:, 0]
    if not is_number(cells[0, 0]) and set(top) == set(side):
        return True, True
    is_one_taller = len(cells) == cells.shape[1] + 1 and all(cell.isdigit() for cell in cells[0])
    has_top = any(map(_is_name, top)) or is_one_taller
    return has_top, any(map(_is_name, side)) or (has_top and not cells[0, 0])


def read_edges(path: PathLike) -> pd.DataFrame:
    """Read rows of source, target and optionally weight, with or without a header."""
    return _edges(path, *_cells(path))


def read_sequences(path: PathLike, known: pd.Index | None) -> list[list[Any]]:
    """Read a sequence on each line, or one sequence down a single column. NA marks a gap."""
    rows, _ = read_rows(path)
    names = None if known is None else {str(state): state for state in known.tolist()}
    if all(len(row) <= 1 for row in rows) and (len(rows) == 1 or _are_sentences(rows)):
        rows = [tuple(row[0].split()) if row else () for row in rows]
    rows = _without_titles(path, rows, names)
    filled = [row for row in rows if row]
    if len(filled) > 1 and not any(any(row[1:]) for row in filled):
        if len(filled) < len(rows):
            raise InputError(
                f"{path} has an empty line after {rows.index(())} states. Write NA there if a value is "
                "missing or a new sequence begins; otherwise remove the line."
            )
        filled = [tuple(row[0] for row in filled)]
    elif len(filled) > 1 and names is None:
        _refuse_other_columns(path, filled)
    texts = list(dict.fromkeys(cell for row in filled for cell in row))
    texts = [text for text in texts if text not in GAPS or text in (names or ())]
    if names is None:
        labels = dict(zip(texts, _labels(texts), strict=True))
    else:
        labels = {text: names.get(text, text) for text in texts}
    return [list(map(labels.get, row)) for row in filled]


def refuse_respellings(path: PathLike, labels: Iterable[Hashable]) -> None:
    """A typed file that has both "rain" and "Rain." more likely means one state than two."""
    spellings: dict[str, str] = {}
    for label in labels:
        if isinstance(label, str) and len(label) > 1:
            first = spellings.setdefault(unicodedata.normalize("NFKC", label).casefold().rstrip("."), label)
            if first != label:
                raise InputError(
                    f"{path} has both {first!r} and {label!r}. Spell them alike or, if they are different "
                    "states, list every state with states=."
                )


def _are_sentences(rows: list[Row]) -> bool:
    """Whether lines hold states between spaces, rather than one state each, such as "light rain"."""
    lengths = [len(row[0].split()) for row in rows[:200] if row]
    return sum(lengths) > 3 * len(lengths)


def _without_titles(path: PathLike, rows: list[Row], names: dict[str, Any] | None) -> list[Row]:
    """Drop a header that cannot be data. Refuse one that could be, as it might hold a transition."""
    if len(rows) == 1:
        return rows
    if names is not None:
        return rows[next((i for i, row in enumerate(rows) if any(cell in names for cell in row)), 0) :]
    seen = Counter(cell for row in rows for cell in row)
    start = next((i for i, row in enumerate(rows) if any(seen[cell] > 1 for cell in row if cell)), 0)
    below = {cell for row in rows[start:] for cell in row} - GAPS
    if not start or (all(map(is_number, below)) and not any(is_number(cell) for row in rows[:start] for cell in row)):
        return rows[start:]
    raise InputError(
        f"{path}: nothing in the first row ({', '.join(rows[0][:4])}) occurs again, so it may be a header or "
        "a title. Name the column of states with column=, or list every state with states=."
    )


def _refuse_other_columns(path: PathLike, rows: list[Row]) -> None:
    seen = Counter(cell for row in rows for cell in row)
    if len(seen) < seen.total() and all(seen[row[0]] == 1 for row in rows):
        raise InputError(
            f"{path}: the first column ({rows[0][0]}, {rows[1][0]}, ...) looks like row names, not states. "
            "Remove it, name the column of states with column=, or list every state with states=."
        )


def _cells(path: PathLike) -> tuple[Array, str]:
    rows, delimiter = read_rows(path)
    if all(len(row) <= 1 for row in rows):  # Separated by spaces, as numpy.savetxt and R write.
        rows = [tuple(cell.strip('"') for cell in row[0].split()) if row else () for row in rows]
    return grid(path, rows), delimiter


def _is_name(cell: str) -> bool:
    ratio = RATIO.fullmatch(cell)
    return cell not in MISSING and not is_number(ratio[1] if ratio else cell)


def _labels(texts: Iterable[str]) -> list[Any]:
    """Whole numbers if all the labels are written as such, and otherwise the text."""
    texts = list(texts)
    plain = [text if text.isascii() else text.translate(PLAIN_FORMS) for text in texts]
    if all(re.fullmatch(r"(?:0|-?[1-9]\d{0,17})(?:\.0)?", text) for text in plain):
        return [int(text.removesuffix(".0")) for text in plain]
    return texts


def _values(path: PathLike, cells: Array, delimiter: str, side: list[str] | None) -> Array:
    """Numbers, percentages and fractions as floats. An empty cell is 0."""
    codes, texts = pd.factorize(cells.ravel())
    divisors = np.ones(len(texts))
    for position, text in enumerate(texts):
        if ("%" in text or "/" in text) and (ratio := RATIO.fullmatch(text)):
            texts[position], divisors[position] = ratio[1], float(ratio[2] or 100)
    texts[texts == ""] = "0"
    numbers = parse_columns({"of values": texts}, delimiter, str(path))["of values"]
    if numbers.dtype == object:
        row, column = divmod(next((i for i, cell in enumerate(cells.flat) if _is_name(cell)), -1), cells.shape[1])
        if row < 0:
            raise InputError(f"{path} mixes decimal points with decimal commas.")
        raise InputError(f"{path}: row {side[row] if side else row + 1!r} has {cells[row, column]!r}, not a number.")
    return (numbers / divisors)[codes].reshape(cells.shape)


def _end_columns(header: Array) -> list[int]:
    """The positions of the source and target columns, or nothing unless the header names both."""
    found = [[i for i, cell in enumerate(header) if cell.casefold() in names] for names in (SOURCES, TARGETS)]
    return [columns[0] for columns in found] if all(found) else []


def _edges(path: PathLike, cells: Array, delimiter: str) -> pd.DataFrame:
    top = cells[0]
    if ends := _end_columns(top):
        remarks = [i for i in range(len(top)) if all(_is_name(cell) or not cell for cell in cells[1:200, i])]
        cells = cells[1:, ends + [i for i in range(len(top)) if i not in ends + remarks]]
    elif len(cells) > 1 and any(_is_name(top[i]) and all(map(is_number, cells[1:200, i])) for i in range(len(top))):
        cells = cells[1:]
    elif len(cells) > 2 and _is_name(top[0].casefold()) and not {*cells[0, :2]} & {*cells[1:, :2].flat}:
        raise InputError(
            f"{path}: the first row ({', '.join(cells[0])}) may be a header or an edge. "
            "Begin the file with a row that names the columns source and target."
        )
    if cells.shape[1] not in (2, 3):
        raise InputError(f"{path} has {cells.shape[1]} columns, not source, target and at most one weight.")
    if len(cells) and TOTAL.fullmatch(cells[-1, 0]) and not cells[-1, 1]:
        cells = cells[:-1]
    if (empty := np.flatnonzero(cells == "")).size:
        raise InputError(f"{path}: data row {empty[0] // cells.shape[1] + 1} has an empty cell.")
    codes, texts = pd.factorize(cells[:, :2].ravel())
    table = pd.DataFrame(pd.Index(_labels(texts)).to_numpy()[codes].reshape(-1, 2), columns=["source", "target"])
    return table.assign(weight=_values(path, cells[:, 2:], delimiter, None)[:, 0]) if cells.shape[1] == 3 else table


def _nested(path: PathLike, edges: pd.DataFrame) -> dict[Hashable, dict[Hashable, float]]:
    if "weight" not in edges:
        raise InputError(f"{path} lists moves, but has no column of probabilities or counts.")
    table: dict[Hashable, dict[Hashable, float]] = {source: {} for source in edges["source"].tolist()}
    for source, target, value in edges.itertuples(index=False):
        if target in table[source]:
            raise InputError(f"{path} lists the move from {source!r} to {target!r} twice.")
        table[source][target] = value
        table.setdefault(target, {})
    return table
