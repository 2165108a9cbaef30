"""What the user handed over as data, gathered under the program's own names."""

import json
import os
import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from stanchion.core.errors import InputError, listing
from stanchion.core.files import PathLike, read_text
from stanchion.program.program import DATA, Program


@dataclass
class Supplied:
    """Raw values by declared name, which of them are a table's columns, and the names left over."""

    values: dict[str, Any] = field(default_factory=dict)
    columns: set[str] = field(default_factory=set)
    unused: list[str] = field(default_factory=list)


def is_pandas(value: object, kind: str) -> bool:
    """Test for a pandas type without importing pandas for those who never use it."""
    return "pandas" in sys.modules and isinstance(value, getattr(sys.modules["pandas"], kind, ()))


def read_json(path: PathLike) -> Any:
    import jiter

    text = read_text(path)
    try:
        return jiter.from_json(text.encode(), allow_inf_nan=True, catch_duplicate_keys=True)
    except ValueError as error:
        raise InputError(f"{path} is not valid JSON: {error}.") from None


def loaded(data: Any) -> Any:
    """A mapping or a DataFrame, read from its file if `data` is a path."""
    if isinstance(data, str | os.PathLike):
        if Path(data).suffix.lower() in (".xlsx", ".xls", ".parquet", ".rds", ".rdata", ".r"):
            raise InputError(f"{data}: only JSON and CSV files are read. Save it as one, or pass a DataFrame.")
        if Path(data).suffix.lower() != ".json":
            from stanchion.core.tables import read_table

            return read_table(data)
        content = read_json(data)
        if not isinstance(content, dict):
            raise InputError(f"{data} must hold one JSON object, such as {json.dumps({'N': 2, 'y': [1, 0]})}.")
        return content
    if data is None or isinstance(data, Mapping) or is_pandas(data, "DataFrame"):
        return {} if data is None else data
    raise InputError(f"Data must be a mapping, a DataFrame, or a JSON or CSV path, not a {type(data).__name__}.")


def gather(program: Program, data: Any, constants: Any) -> Supplied:
    supplied = Supplied()
    declared = program.names(DATA)
    sources = [loaded(data), loaded(constants)]
    for mapping in (source for source in sources if isinstance(source, Mapping)):
        supplied.values |= {name: mapping[name] for name in declared if name in mapping}
        supplied.unused += [str(key) for key in mapping if key not in declared]
    for table in (source for source in sources if not isinstance(source, Mapping)):
        _take_columns(program, table, supplied)
    return supplied


def _take_columns(program: Program, table: Any, supplied: Supplied) -> None:
    headers = [str(column).strip() for column in table.columns]
    declared = program.names(DATA)
    taken: set[int] = set()
    for name in (name for name in declared if name not in supplied.values):
        rank = len(program.variables[name].type.sizes)
        positions = [i for i, header in enumerate(headers) if header == name] or [
            i for i, header in enumerate(headers) if _folded(header) == _folded(name) and header not in declared
        ]
        if len(positions) > 1:
            raise InputError(f"The columns {listing(repr(headers[i]) for i in positions)} could each be {name}.")
        if positions:
            value = table.iloc[:, positions[0]]
            if rank == 0 and headers[positions[0]] != name and len(table) > 1 and _is_size(program, name):
                continue  # A column `n` of counts is not the size N.
        elif rank == 2 and (positions := _numbered(name, headers)):
            value = table.iloc[:, positions].set_axis(range(len(positions)), axis=1)
        elif rank == 1 and name == table.index.name:
            value = table.index.to_series()
        else:
            continue
        supplied.values[name] = value if rank else _single_value(name, value)
        supplied.columns.add(name)
        taken.update(positions)
    supplied.unused += [header for i, header in enumerate(headers) if i not in taken]


def _folded(name: str) -> str:
    return re.sub(r"[\s_]+", "_", name.casefold())


def _is_size(program: Program, name: str) -> bool:
    return any(name in size for variable in program.variables.values() for size in variable.type.sizes)


def _numbered(name: str, headers: list[str]) -> list[int]:
    """Positions of the columns X1, X2, ... (or X_1, X.1, X[1]) that make up the matrix X."""
    pattern = re.compile(rf"{re.escape(name)}[_.\[]?(\d+)\]?", re.IGNORECASE)
    found = sorted((int(match[1]), i) for i, header in enumerate(headers) if (match := pattern.fullmatch(header)))
    if [number for number, _ in found] != list(range(1, len(found) + 1)):
        raise InputError(f"The columns of {name} must be numbered from 1: {listing(headers[i] for _, i in found)}.")
    return [position for _, position in found]


def _single_value(name: str, column: Any) -> Any:
    distinct = column.dropna().unique()
    if len(distinct) != 1:
        raise InputError(f"{name} is declared as one number, but its column holds {len(distinct)} different values.")
    return distinct[0]
