"""What the user handed over as data, gathered under the program's own names."""

import os
import re
import sys
from collections.abc import Iterator, KeysView, Mapping, ValuesView
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from stanchion.core.errors import InputError, listing
from stanchion.core.files import PathLike, read_text
from stanchion.language.indexing import counted_size, size_variables
from stanchion.language.program import DATA, Program

OTHER_FORMATS = {
    ".xlsx", ".xls", ".ods", ".parquet", ".feather", ".rds", ".rdata", ".r", ".nc", ".npy", ".npz", ".gz", ".zip",
}  # fmt: skip


@dataclass
class SuppliedData:
    """Raw values by declared name, which of them are columns of one table, and the keys and headers left over."""

    values: dict[str, Any] = field(default_factory=dict)
    columns: set[str] = field(default_factory=set)
    spare_keys: list[str] = field(default_factory=list)
    spare_headers: list[str] = field(default_factory=list)


def is_pandas(value: object, kind: str) -> bool:
    """Test for a pandas type without importing pandas for those who never use it."""
    return "pandas" in sys.modules and isinstance(value, getattr(sys.modules["pandas"], kind, ()))


def read_json(path: PathLike) -> Any:
    import jiter

    text = read_text(path)
    try:
        return jiter.from_json(text.encode(), allow_inf_nan=True, catch_duplicate_keys=True)
    except ValueError as error:
        line = int(found[1]) if (found := re.search(r"line (\d+)", str(error))) else 1
        shown = "".join(text.split("\n", line)[line - 1 : line]).strip()
        quoted = f" That line is {shown!r}." if 0 < len(shown) < 80 else "" if text.strip() else " It is empty."
        raise InputError(f"{path} is not valid JSON: {error}.{quoted}") from None


def loaded(data: Any) -> Any:
    """A mapping or a DataFrame, read from its file if `data` is a path."""
    if isinstance(data, str | os.PathLike):
        suffix = Path(data).suffix.lower()
        if suffix in OTHER_FORMATS:
            raise InputError(f"{data}: only JSON and CSV files are read. Save it as one, or pass a DataFrame.")
        if suffix != ".json":
            from stanchion.core.tables import read_table

            return read_table(data)
        if not isinstance(content := read_json(data), dict):
            raise InputError(f'{data} must hold one JSON object, such as {{"N": 2, "y": [1, 0]}}.')
        return content
    if data is None or isinstance(data, Mapping) or is_pandas(data, "DataFrame"):
        return {} if data is None else data
    raise InputError(f"Data must be a mapping, a DataFrame, or a JSON or CSV path, not a {type(data).__name__}.")


def gather(program: Program, data: Any, constants: Any) -> SuppliedData:
    """A value given by name takes precedence over a column, and `constants` over `data`."""
    supplied = SuppliedData()
    data, constants = loaded(data), loaded(constants)
    for mapping in (source for source in (data, constants) if isinstance(source, Mapping)):
        given = {name: mapping[name] for name in program.names(DATA) if name in mapping}
        supplied.values |= {
            name: list(x) if isinstance(x, Iterator | ValuesView | KeysView) else x for name, x in given.items()
        }
        supplied.spare_keys += [str(key) for key in mapping if key not in given]
    if not isinstance(data, Mapping):
        supplied.columns = _take_columns(program, data, supplied)
    if not isinstance(constants, Mapping):
        _take_columns(program, _keyed(program, constants, supplied), supplied)
    return supplied


def _keyed(program: Program, table: Any, supplied: SuppliedData) -> Any:
    """A table of groups that repeats a column of the data, such as `county`, says by it which row is whose."""
    for name in (name for name in supplied.values if counted_size(program, name)):
        if positions := _positions(program, name, _headers(table)):
            return table.set_index(table.iloc[:, positions[0]].rename(name))
    return table


def _headers(table: Any) -> list[str]:
    return [str(column).strip() for column in table.columns]


def _positions(program: Program, name: str, headers: list[str]) -> list[int]:
    """The column with this name, if need be in another case or with spaces for underscores."""
    positions = [i for i, header in enumerate(headers) if header == name]
    is_size = not program.sizes[name] and name in size_variables(program)
    if not positions and not is_size:  # A column `n` of counts is not the size N.
        alike = (i for i, header in enumerate(headers) if _folded(header) == _folded(name))
        positions = [i for i in alike if not program.is_in(headers[i], DATA)]
    if len(positions) > 1:
        raise InputError(f"The columns {listing(repr(headers[i]) for i in positions)} could each be {name}.")
    return positions


def _take_columns(program: Program, table: Any, supplied: SuppliedData) -> set[str]:
    headers, names = _headers(table), set()
    taken: set[int] = set()
    for name in (name for name in program.names(DATA) if name not in supplied.values):
        rank = len(program.types[name].sizes)
        if positions := _positions(program, name, headers):
            value = table.iloc[:, positions[0]]
        elif rank == 2 and (positions := _numbered(program, name, headers)):
            value = table.iloc[:, positions].set_axis(range(len(positions)), axis=1)
        elif rank == 1 and name in table.index.names:
            value = table.index.get_level_values(name).to_series(index=table.index)
        else:
            continue
        supplied.values[name] = value if rank else _single_value(name, value)
        names.add(name)
        taken.update(positions)
    supplied.spare_headers += [header for i, header in enumerate(headers) if i not in taken]
    return names


def _folded(name: str) -> str:
    return re.sub(r"[\s_]+", "_", name.casefold())


def _numbered(program: Program, name: str, headers: list[str]) -> list[int]:
    """Positions of the columns X1, X2, ... (or X_1, X.1, X[1]) that make up the matrix X."""
    pattern = re.compile(rf"{re.escape(name)}[_.\[ ]?(\d{{1,9}})\]?", re.IGNORECASE)
    matches = ((pattern.fullmatch(header), i) for i, header in enumerate(headers) if not program.is_in(header, DATA))
    found = sorted((int(match[1]), i) for match, i in matches if match)
    if [number for number, _ in found] != list(range(1, len(found) + 1)):
        raise InputError(f"The columns of {name} must be numbered from 1: {listing(headers[i] for _, i in found)}.")
    return [position for _, position in found]


def _single_value(name: str, column: Any) -> Any:
    if column.empty:
        raise InputError(f"The table has no rows, so it gives no value for {name}.")
    distinct = column.dropna().unique()
    if len(distinct) != 1:
        raise InputError(f"{name} is declared as one number, but its column holds {len(distinct)} different values.")
    return distinct[0]
