"""Dense elimination without subtraction, after Grassmann, Taksar and Heyman (GTH).

A walker moves between states with probabilities `moves` and leaves them all with probabilities `leak`.
Its equations have the matrix M = I - moves. Each pivot 1 - moves[k, k] is found as the sum of the ways
to leave k, so the diagonal is never read, nothing cancels, and every entry of an answer is accurate
relative to its own size. States are removed in blocks, which makes the work matrix products.
"""

import numpy as np

from stanchion.core.arrays import Array
from stanchion.core.errors import ComputationError

BLOCK = 192
LEAF = 32
# Ratios smaller than this may have lost digits to underflow on the way.
SAFE = 1e-280


def out_of_range() -> ComputationError:
    return ComputationError(
        "Some states are so hard to leave that the answer is beyond the range of floating point (1e308)."
    )


def visits(moves: Array, leak: Array) -> Array:
    """The inverse of M: the expected visits to each state (columns) from each start (rows)."""
    size = len(leak)
    if size <= LEAF:
        return _leaf_visits(moves, leak)
    a, b = slice(size // 2), slice(size // 2, size)
    first = visits(moves[a, a], leak[a] + moves[a, b].sum(axis=1))
    exits, entries = first @ moves[a, b], moves[b, a] @ first
    result = np.empty((size, size))
    result[b, b] = visits(moves[b, b] + moves[b, a] @ exits, leak[b] + entries @ leak[a])
    result[b, a] = result[b, b] @ entries
    result[a, b] = exits @ result[b, b]
    result[a, a] = first + exits @ result[b, a]
    return result


def _leaf_visits(moves: Array, leak: Array) -> Array:
    size = len(leak)
    work = np.concatenate([moves, leak[:, None]], axis=1)
    for k in range(size):  # Gauss-Jordan in place: column k of the inverse replaces column k of the moves.
        row = work[k].copy()
        row[k] = 1.0
        row /= row[k + 1 :].sum()
        column = work[:, k, None].copy()
        work[:, k] = 0.0
        work += column * row
        work[k] = row
    return work[:, :size]


class Factors:
    """Block LU factors of M.

    For each block, `table` holds its visits on the diagonal, where it exits to on the right, and the
    moves into it below, all in the chain that is watched only on this block and later ones.
    """

    def __init__(self, moves: Array, leak: Array, width: int) -> None:
        size = len(leak)
        self.table = table = np.concatenate([moves, leak[:, None]], axis=1)
        self.spans = [(start, min(start + width, size)) for start in range(0, size, width)]
        for start, stop in self.spans:
            here = slice(start, stop)
            if start:
                table[here, start:] += table[here, :start] @ table[:start, start:]
                table[stop:, here] += table[stop:, :start] @ table[:start, here]
            table[here, here] = visits(table[here, here], table[here, stop:].sum(axis=1))
            table[here, stop:] = table[here, here] @ table[here, stop:]

    def solve(self, given: Array) -> Array:
        """Solve M x = given."""
        table, x = self.table, given.copy()
        for start, stop in self.spans:
            here = slice(start, stop)
            x[here] = table[here, here] @ (x[here] + table[here, :start] @ x[:start])
        for start, stop in reversed(self.spans):
            x[start:stop] += table[start:stop, stop:-1] @ x[stop:]
        return x

    def entering(self, given: Array) -> Array:
        """The part of the row `given` that enters each block before any later one."""
        x = given.copy()
        for start, stop in self.spans:
            x[start:stop] += self.table[:start, start:stop].T @ x[:start]
        return x

    def solve_left(self, given: Array) -> Array:
        """Solve x M = given."""
        table, x = self.table, self.entering(given)
        for start, stop in reversed(self.spans):
            here = slice(start, stop)
            x[here] = table[here, here].T @ (x[here] + table[stop:, here].T @ x[stop:])
        return x


@np.errstate(all="ignore")
def solve(moves: Array, leak: Array, given: Array, left: bool) -> Array:
    """Solve M x = given, or x M = given, for each column of `given`."""
    for width in (BLOCK, 1):  # A block's visits can overflow where the answer does not.
        factors = Factors(moves, leak, width)
        x = factors.solve_left(given) if left else factors.solve(given)
        if np.isfinite(x).all():
            return x
    raise out_of_range()


@np.errstate(all="ignore")
def stationary(moves: Array) -> Array:
    """The stationary distribution, from the visits to each state between two visits to the last."""
    weights = np.append(Factors(moves[:-1, :-1], moves[:-1, -1], BLOCK).solve_left(moves[-1, :-1]), 1.0)
    if not weights.min() > SAFE * weights.max():
        weights = _wide_weights(moves)
    return weights / weights.sum()


def _wide_weights(moves: Array) -> Array:
    """The same, state by state and in logarithms, for weights that span more than floating point does."""
    order = np.arange(len(moves))
    for _ in range(2):
        ordered = moves[np.ix_(order, order)]
        factors = Factors(ordered[:-1, :-1], ordered[:-1, -1], 1)
        stays = factors.table.diagonal()
        traps = np.flatnonzero(~(stays < 1 / SAFE))
        if traps.size:  # The last state is the only one that need not be left.
            order = np.append(np.delete(order, traps[0]), order[traps[0]])
            continue
        inflows = np.log(np.vstack([factors.table[:, :-1], factors.entering(ordered[-1, :-1])]))
        log_weights = np.zeros(len(moves))
        for k in reversed(range(len(stays))):
            log_weights[k] = np.logaddexp.reduce(log_weights[k + 1 :] + inflows[k + 1 :, k]) + np.log(stays[k])
        return np.exp(log_weights - log_weights.max())[np.argsort(order)]
    raise out_of_range()
