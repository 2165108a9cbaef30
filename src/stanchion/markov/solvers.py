"""The two linear problems of a chain, each sent to the method that suits its matrix.

Dense and small chains are eliminated (gth.py). Sparse ones that are long and thin are eliminated too
(state_reduction.py). Well-connected ones would fill in, but they mix fast and so iterate well; grids do
neither, but have sparse LU factors (iterative.py). Elimination is the last resort of both.
"""

from collections.abc import Callable

import numpy as np
from scipy.sparse import csgraph

from stanchion.core.arrays import Array
from stanchion.core.errors import ComputationError
from stanchion.markov import gth
from stanchion.markov.detailed_balance import reversible_weights
from stanchion.markov.iterative import Effort, certified
from stanchion.markov.matrices import (
    DENSE_STATES,
    SMALL_STATES,
    Matrix,
    Sparse,
    block,
    dense,
    normalised_rows,
    off_diagonal,
    row_sums,
    scale_rows,
)
from stanchion.markov.state_reduction import Reduction

QUICK_ITERATIONS = 80
MOST_ITERATIONS = 3_000
MOST_ENTRIES_VISITED = 5_000_000_000


def solve(moves: Matrix, leak: Array, given: Array, *, left: bool = False) -> Array:
    """Solve x = given + moves x, or x = given + x moves, for a nonnegative vector or columns `given`.

    `leak` is what each row of `moves` lacks to sum to 1. Every state must lead to one that leaks.
    """
    if not given.any():
        return np.zeros(given.shape)
    if isinstance(moves, np.ndarray) or len(leak) <= SMALL_STATES:
        return gth.solve(dense(moves), leak, given, left)

    def attempt(reduction: Reduction, effort: Effort | None) -> Array | None:
        rest, shares = reduction.restrict(given.reshape(len(leak), -1), left)
        if effort is None:
            x: Array | None = gth.solve(reduction.moves.toarray(), reduction.leak, rest, left)
        else:
            x = _iterate(reduction.moves, reduction.leak, rest, left, effort)
        return None if x is None else reduction.extend(x, shares, left).reshape(given.shape)

    return _by_stages(Reduction(off_diagonal(moves), leak), attempt)


def solve_signed(moves: Matrix, leak: Array, given: Array) -> Array:
    """Solve x = given + moves x for a vector of any signs, whose positive and negative parts are kept apart."""
    return solve(moves, leak, np.maximum(np.outer(given, [1, -1]), 0)) @ [1.0, -1.0]


def stationary(matrix: Matrix) -> Array:
    """The stationary distribution of an irreducible chain."""
    if isinstance(matrix, np.ndarray):
        return gth.stationary(matrix)

    def attempt(reduction: Reduction, effort: Effort | None) -> Array | None:
        if effort is None:
            x: Array | None = gth.stationary(reduction.moves.toarray())
        else:
            x = _iterate_stationary(reduction.moves, effort)
        return None if x is None else reduction.extend(x[:, None], None, left=True)[:, 0]

    moves = off_diagonal(matrix)
    weights = reversible_weights(moves, tolerance=1e-12)
    if weights is None:
        weights = _by_stages(Reduction(moves, np.zeros(moves.shape[0])), attempt)
    return weights / weights.sum()


@np.errstate(all="ignore")
def _by_stages(whole: Reduction, attempt: Callable[[Reduction, Effort | None], Array | None]) -> Array:
    """Try methods in order of likely cost. `attempt` eliminates densely when given no effort."""
    start, x = whole.shrunk(fill=False), None
    if start.size > SMALL_STATES:
        x = attempt(start, QUICK_ITERATIONS)
        if x is None:
            x = attempt(start, "lu" if _is_thin(start.moves) else _affordable(start))
    if x is None and (rest := start.shrunk(fill=True)).size <= DENSE_STATES:
        x = attempt(rest, None)
    if x is None:
        raise ComputationError(
            f"The solve for {whole.size:,} states did not converge to 6 significant digits, and the chain "
            "is too widely linked to eliminate. It mixes very slowly or is nearly decomposable: "
            "analyse its weakly linked parts separately."
        )
    if not np.isfinite(x).all():
        raise gth.out_of_range()
    return x


def _affordable(reduction: Reduction) -> int:
    return int(np.clip(MOST_ENTRIES_VISITED // (reduction.moves.nnz + 1), 200, MOST_ITERATIONS))


def _is_thin(moves: Sparse) -> bool:
    """Whether the levels of a breadth-first search, which bound the fill of LU, are as small as a grid's."""
    pieces = csgraph.connected_components(moves, directed=False)[1]
    roots = np.unique(pieces, return_index=True)[1]
    depths = csgraph.dijkstra(moves, directed=False, indices=roots, unweighted=True, min_only=True)
    widest = np.unique(pieces * float(len(pieces)) + depths, return_counts=True)[1].max()
    return bool(widest**2 <= 17 * len(pieces))


def _iterate(
    moves: Sparse, leak: Array, given: Array, left: bool, effort: Effort, *, connected: bool = False
) -> Array | None:
    stays = 1 / (row_sums(moves) + leak)
    jumps = scale_rows(moves, stays)
    columns = []
    for column in given.T:
        system = (jumps.T, column) if left else (jumps, stays * column)
        if (x := certified(*system, effort, connected=connected)) is None:
            return None
        columns.append(stays * x if left else x)
    return np.column_stack(columns)


def _iterate_stationary(moves: Sparse, effort: Effort) -> Array | None:
    """Count the visits to each state between two visits to a busy one, which keeps the error bound low."""
    jumps = normalised_rows(moves).T
    traffic = np.ones(moves.shape[0])
    for _ in range(6):
        traffic += jumps @ traffic
    home = np.arange(len(traffic)) == traffic.argmax()
    away = ~home
    leak, given = (moves @ home)[away], block(moves, home, away).toarray().T
    x = _iterate(block(moves, away, away), leak, given, True, effort, connected=True)
    return None if x is None else np.insert(x[:, 0], traffic.argmax(), 1.0)
