"""Detailed balance: w[i] P[i, j] = w[j] P[j, i] for every pair of states.

Along a spanning tree these equations fix w, as products of the ratios P[i, j] / P[j, i]. The chain is
reversible if they then hold on the other links too (Kolmogorov's criterion).
"""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from stanchion.core.arrays import Array
from stanchion.markov.matrices import Matrix, Sparse, entry_rows, scale_rows

TOLERANCE = 1e-9


@dataclass(frozen=True)
class Balance:
    """Whether detailed balance `holds`; if not, the `pair` whose two flows differ most."""

    holds: bool
    pair: tuple[Hashable, Hashable] | None = None
    forward: float = 0.0
    backward: float = 0.0

    def __bool__(self) -> bool:
        return self.holds

    def __str__(self) -> str:
        if self.pair is None:
            return f"Detailed balance {'holds' if self.holds else 'fails among states too rare to weigh'}."
        return (
            f"Detailed balance fails most from {self.pair[0]!r} to {self.pair[1]!r}: "
            f"the flow is {self.forward:.6g} one way and {self.backward:.6g} back."
        )


def reversible_weights(matrix: Sparse, tolerance: float = TOLERANCE) -> Array | None:
    """Weights in detailed balance with an irreducible chain, or None if there are none."""
    size = matrix.shape[0]
    if not np.array_equal(np.diff(matrix.indptr), np.bincount(matrix.indices, minlength=size)):
        return None
    matrix, back = matrix.sorted_indices(), matrix.T.tocsr()
    if not np.array_equal(matrix.indices, back.indices):
        return None
    rows, columns = entry_rows(matrix), matrix.indices
    # Mantissas and exponents are kept apart, as a product over a long path can be 1e-100000.
    (top, top_power), (bottom, bottom_power) = np.frexp(back.data), np.frexp(matrix.data)
    ratios, powers = top / bottom, top_power - bottom_power
    parents = csgraph.breadth_first_order(matrix, 0)[1]
    in_tree = np.flatnonzero(parents[rows] == columns)
    mantissas, exponents = np.append(1.0, ratios[in_tree]), np.concatenate([[0], powers[in_tree]], dtype=np.int64)
    parents[0] = 0
    while parents.any():  # Each pass doubles the length of path that a product covers.
        mantissas, carried = np.frexp(mantissas * mantissas[parents])
        exponents += exponents[parents] + carried
        parents = parents[parents]
    shift = np.clip(exponents[columns] - exponents[rows] + powers, -99, 99)
    if np.any(np.abs(np.ldexp(ratios * mantissas[columns] / mantissas[rows], shift) - 1) > tolerance):
        return None
    return np.ldexp(mantissas, np.maximum(exponents - exponents.max(), -2000))


def worst_pair(matrix: Matrix, weights: Array) -> tuple[int, int, float, float] | None:
    """The unbalanced pair with the largest net flow, and its two flows. None if all are balanced."""
    flows = sparse.csr_array(scale_rows(matrix, weights))
    excess = (flows - (1 + TOLERANCE) * flows.T).tocoo()
    if not excess.nnz or excess.data.max() < 1e-300:
        return None
    worst = excess.data.argmax()
    source, target = int(excess.row[worst]), int(excess.col[worst])
    return source, target, float(flows[source, target]), float(flows[target, source])
