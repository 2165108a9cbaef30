"""From arrays, DataFrames, nested dicts and files to a checked matrix and the names of its states.

The rule for rounded rows: a row is divided by its sum if that is within 0.001 of 1, or if it is within
0.03 and rounding the entries to the two or three decimals shown explains the difference.
"""

import os
from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from stanchion.core.arrays import Array
from stanchion.core.errors import InputError, listing
from stanchion.markov.matrices import Matrix, dense, dense_if_small, entry_rows, row_sums, scale_rows
from stanchion.markov.readers import read_transitions
from stanchion.markov.states import as_index, name_at, positions

ALWAYS_ROUNDING = 0.001 + 1e-12
MOST_ROUNDING = 0.03


def labelled_matrix(table: Any, states: Iterable[Hashable] | None) -> tuple[Matrix, pd.Index]:
    """A square matrix of finite, nonnegative numbers. `states` orders a named table or names a bare one."""
    given = None if states is None else as_index(states)
    if isinstance(table, str | os.PathLike):
        table = read_transitions(table)
    if isinstance(table, pd.DataFrame):
        matrix, own = _from_frame(table)
    elif isinstance(table, Mapping):
        matrix, own = _from_mapping(table)
    elif hasattr(table, "matrix") and hasattr(table, "states"):  # Another chain.
        matrix, own = table.matrix.copy(), None if isinstance(table.states, pd.RangeIndex) else table.states
    else:
        matrix, own = _from_array(table, given), None
    size = matrix.shape[0]
    if size == 0:
        raise InputError("The matrix has no states.")
    if given is not None and len(given) != size:
        raise InputError(f"states has {len(given):,} names, but the matrix has {size:,} rows.")
    if given is not None and own is not None and not given.equals(own):
        order = positions(own, given)
        matrix = matrix[order][:, order]
    names = next(index for index in (given, own, pd.RangeIndex(size)) if index is not None)
    return _checked(matrix, names), names


def _from_frame(frame: pd.DataFrame) -> tuple[Matrix, pd.Index | None]:
    if frame.shape[1] == len(frame) + 1 and not pd.api.types.is_numeric_dtype(frame.dtypes.iloc[0]):
        frame = frame.set_index(frame.columns[0])
    rows, columns = as_index(frame.index), as_index(frame.columns)
    numbered = pd.RangeIndex(len(rows))
    order = columns.get_indexer(rows)
    if (order < 0).any():  # pandas reads the labels 1, 2, 3 as numbers down the side and text along the top.
        order = as_index(columns.map(str)).get_indexer(rows.map(str))
    if len(rows) == len(columns) and (order >= 0).all():
        frame = frame.iloc[:, order]
    elif rows.equals(numbered) and not pd.api.types.is_integer_dtype(columns):
        rows = columns if len(rows) == len(columns) else rows
    elif not (isinstance(frame.columns, pd.RangeIndex) and columns.equals(numbered)):
        no_row = np.delete(np.asarray(columns, dtype=object), order[order >= 0])
        problems = [(rows[order < 0].tolist(), "column"), (no_row.tolist(), "row")]
        found = "; ".join(f"no {kind} for {listing(map(repr, names))}" for names, kind in problems if names)
        raise InputError(f"The rows and the columns must name the same states: there is {found}.")
    values = frame.sparse.to_coo() if hasattr(frame, "sparse") and frame.size else frame.to_numpy()
    return _from_array(values, rows), None if rows.equals(numbered) else rows


def _from_mapping(table: Mapping[Hashable, Any]) -> tuple[Matrix, pd.Index]:
    names = as_index(list(table))
    for name, row in table.items():
        if not isinstance(row, Mapping):
            raise InputError(f"Row {name!r} must map next states to probabilities, as in {{'a': {{'b': 1}}}}.")
    targets = pd.Index([target for row in table.values() for target in row], tupleize_cols=False)
    columns = names.get_indexer(targets)
    if (columns < 0).any():
        name = name_at(targets, columns.argmin())
        raise InputError(f"State {name!r} has no row. If it is absorbing, add {name!r}: {{{name!r}: 1}}.")
    try:
        values = np.array([value for row in table.values() for value in row.values()], dtype=float)
    except (TypeError, ValueError):
        name = next(name for name, row in table.items() if not _is_numeric(list(row.values())))
        raise InputError(f"Row {name!r} holds something that is not a number.") from None
    offsets = np.cumsum([0, *map(len, table.values())])
    matrix = sparse.csr_array((values, columns, offsets), shape=(len(names), len(names)))
    return dense_if_small(matrix), names


def _is_numeric(row: Any) -> bool:
    try:
        return np.asarray(row, dtype=float).ndim == 1
    except (TypeError, ValueError):
        return False


def _from_array(table: Any, names: pd.Index | None) -> Matrix:
    def row(position: int) -> str:
        is_named = names is not None and position < len(names)
        return f"Row {name_at(names, position) if is_named else position!r}"

    if getattr(getattr(table, "dtype", None), "kind", "") == "c":
        raise InputError("The matrix holds complex numbers.")
    try:
        matrix = sparse.csr_array(table, dtype=float, copy=True) if sparse.issparse(table) else np.asarray(table, float)
    except (TypeError, ValueError):
        rows = list(table) if isinstance(table, Iterable) else []
        for position, values in enumerate(rows):
            if not _is_numeric(values):
                raise InputError(f"{row(position)} holds something that is not a number.") from None
            if len(values) != len(rows):
                raise InputError(
                    f"{row(position)} has {len(values)} entries, but there are {len(rows)} rows."
                ) from None
        raise InputError(f"A {type(table).__name__} cannot be used as a matrix.") from None
    if matrix.ndim != 2:
        raise InputError(f"The matrix must be a square table of rows, not of shape {matrix.shape}.")
    if matrix.shape[0] != matrix.shape[1]:
        raise InputError(
            f"{row(0)} has {matrix.shape[1]:,} entries, but there are {matrix.shape[0]:,} rows. "
            "The matrix must be square."
        )
    return matrix


def _checked(matrix: Matrix, names: pd.Index) -> Matrix:
    is_dense = isinstance(matrix, np.ndarray)
    if not is_dense:
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        if matrix.nnz < 2**31:
            matrix.indices, matrix.indptr = sparse.safely_cast_index_arrays(matrix)
    values = matrix if is_dense else matrix.data
    if not values.size or (values.min() >= 0 and values.max() < np.inf):
        return matrix
    entries = sparse.csr_array(matrix)
    rows = entry_rows(entries)
    # One minus the rest of the row often rounds to just below zero.
    entries.data[(entries.data < 0) & (entries.data > -1e-14) & (rows == entries.indices)] = 0.0
    bad = np.flatnonzero(~((entries.data >= 0) & (entries.data < np.inf)))
    if bad.size:
        value = entries.data[bad[0]]
        row, column = name_at(names, rows[bad[0]]), name_at(names, entries.indices[bad[0]])
        if np.isnan(value):
            raise InputError(f"Row {row!r} has a missing value (NaN) in column {column!r}.")
        problem = "a negative entry" if value < 0 else "an infinite entry"
        raise InputError(f"Row {row!r} has {problem} in column {column!r}: {value:g}.")
    entries.eliminate_zeros()
    return entries.toarray() if is_dense else entries


def stochastic(matrix: Matrix, names: pd.Index) -> Matrix:
    """A copy whose rows sum to 1, or an error if rounding does not explain why they do not."""
    sums = row_sums(matrix)
    misses = np.abs(sums - 1)
    if misses.max() > 1e-6:
        wrong, column_miss = _beyond_rounding(matrix, misses), np.abs(row_sums(matrix.T) - 1).max()
        if (wrong.any() and column_miss < min(MOST_ROUNDING, misses.max() / 2)) or column_miss < 1e-12:
            worst = int(misses.argmax())
            raise InputError(
                f"The columns sum to 1, but row {name_at(names, worst)!r} sums to {sums[worst]:.9g}. "
                "Each row must hold the probabilities of moving from one state: transpose the matrix."
            )
        if wrong.any():
            first = int(wrong.argmax())
            raise InputError(
                f"Row {name_at(names, first)!r} sums to {sums[first]:.9g}, not 1.{_hint(matrix, sums, first)}"
            )
    return scale_rows(matrix, 1 / np.where(misses < 1e-15, 1.0, sums))


def _beyond_rounding(matrix: Matrix, misses: Array) -> Array:
    wrong = misses > ALWAYS_ROUNDING
    doubtful = np.flatnonzero(wrong & (misses <= MOST_ROUNDING))
    rows = sparse.csr_array(matrix[doubtful])
    for scale in (1000, 100):
        finer = np.abs(rows.data * scale - np.round(rows.data * scale)) > 1e-4
        is_rounded = np.bincount(entry_rows(rows), finer, len(doubtful)) == 0
        wrong[doubtful[is_rounded & (misses[doubtful] < np.diff(rows.indptr) * 0.499 / scale)]] = False
    return wrong


def _hint(matrix: Matrix, sums: Array, row: int) -> str:
    if sums[row] == 0:
        return " If the state is absorbing, put 1 on its diagonal."
    if np.allclose(sums, 100, atol=100 * MOST_ROUNDING):
        return " If these are percentages, divide them by 100."
    values = dense(matrix[[row]])
    return " If these are counts, use MarkovChain.from_counts." if np.all(values == values.round()) else ""
