"""The few operations that differ between dense and sparse matrices, and the limit on dense ones."""

from typing import Any

import numpy as np
from scipy import sparse

from stanchion.core.arrays import Array
from stanchion.core.errors import LimitError

# scipy ships no types.
type Sparse = Any  # A scipy.sparse.csr_array.
type Matrix = Any  # That, or a two-dimensional numpy array.

DENSE_STATES = 10_000
# Up to this size, dense arithmetic costs less than setting up sparse arithmetic.
SMALL_STATES = 300


def require_dense(rows: int, columns: int, what: str, way_out: str = "") -> None:
    """Refuse `what` if it needs a dense table larger than DENSE_STATES squared."""
    if rows * columns > DENSE_STATES**2:
        raise LimitError(
            f"{what} needs a dense {rows:,} by {columns:,} table ({8e-9 * rows * columns:,.1f} GB); "
            f"the limit is {DENSE_STATES:,} by {DENSE_STATES:,}. {way_out}".strip()
        )


def dense(matrix: Matrix) -> Array:
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()


def dense_if_small(matrix: Matrix) -> Matrix:
    return dense(matrix) if matrix.shape[0] <= SMALL_STATES else matrix


def row_sums(matrix: Matrix) -> Array:
    return matrix @ np.ones(matrix.shape[1])


def entry_rows(matrix: Sparse) -> Array:
    """The row of each stored entry."""
    return np.repeat(np.arange(matrix.shape[0], dtype=matrix.indices.dtype), np.diff(matrix.indptr))


def with_entries(matrix: Sparse, values: Array) -> Sparse:
    """The pattern of `matrix` with other values, and without those that are zero."""
    result = sparse.csr_array((values, matrix.indices.copy(), matrix.indptr.copy()), shape=matrix.shape)
    result.eliminate_zeros()
    return result


def scale_rows(matrix: Matrix, factors: Array) -> Matrix:
    if isinstance(matrix, np.ndarray):
        return matrix * factors[:, None]
    return with_entries(matrix, matrix.data * np.repeat(factors, np.diff(matrix.indptr)))


def normalised_rows(weights: Matrix) -> Matrix:
    return scale_rows(weights, 1 / row_sums(weights))


def off_diagonal(matrix: Sparse) -> Sparse:
    return with_entries(matrix, np.where(matrix.indices == entry_rows(matrix), 0.0, matrix.data))


def block(matrix: Matrix, rows: Array, columns: Array) -> Matrix:
    """The rows and columns that two boolean masks select."""
    if not rows.all():
        matrix = matrix[np.flatnonzero(rows)]
    return matrix if columns.all() else matrix[:, np.flatnonzero(columns)]
