"""Sparse elimination without subtraction.

Watching a chain only on some of its states gives a smaller chain. States that have no links among
themselves can be removed together by one sparse product, with pivots found as in gth.py. Removing those
with the fewest links first keeps the chain sparse: a path of n states takes about log n rounds.
"""

from dataclasses import dataclass

import numpy as np

from stanchion.core.arrays import Array
from stanchion.core.streams import fixed_stream
from stanchion.markov.matrices import (
    DENSE_STATES,
    SMALL_STATES,
    Sparse,
    block,
    entry_rows,
    off_diagonal,
    row_sums,
    scale_rows,
)

MOST_ENTRIES = 40_000_000
MOST_ENTRIES_VISITED = 1_500_000_000
# A state that is this hard to leave stays, so that no back-substitution overflows.
SMALLEST_PIVOT = 1e-100


@dataclass(frozen=True)
class Round:
    """The removed states, their visits per entry, and their links from and to the states kept."""

    removed: Array
    stays: Array
    into: Sparse
    out_of: Sparse


@dataclass(frozen=True)
class Reduction:
    """The `moves` (with no diagonal) and `leak` that remain after some rounds of removal."""

    moves: Sparse
    leak: Array
    rounds: tuple[Round, ...] = ()

    @property
    def size(self) -> int:
        return len(self.leak)

    def shrunk(self, *, fill: bool) -> "Reduction":
        """Remove states while that adds no links or, with `fill`, until dense elimination is quicker."""
        rng = fixed_stream()
        current, visited = self, 0
        while current.size > SMALL_STATES and visited < MOST_ENTRIES_VISITED:
            moves, size = current.moves, current.size
            outward, inward = np.diff(moves.indptr), np.bincount(moves.indices, minlength=size)
            growth = inward * outward - inward - outward
            pivots = row_sums(moves) + current.leak
            eligible = (pivots > SMALLEST_PIVOT) & (growth <= (np.quantile(growth, 0.7) if fill else 0))
            if eligible.sum() <= (0 if fill else size / 10):
                break
            removed = _unlinked(moves, eligible, growth + rng.random(size))
            # A sparse round costs about as much per entry as 5,000 dense operations.
            dense_is_quicker = size <= DENSE_STATES and 2 * size**2 * removed.sum() < 5000 * moves.nnz
            if dense_is_quicker or (fill and moves.nnz > MOST_ENTRIES):
                break
            visited += moves.nnz + growth[removed].sum() // 10 + 10_000
            current = current._without(removed, 1 / pivots[removed])
        return current

    def _without(self, removed: Array, stays: Array) -> "Reduction":
        kept = ~removed
        kept_rows = self.moves[np.flatnonzero(kept)]
        into, out_of = kept_rows[:, np.flatnonzero(removed)], block(self.moves, removed, kept)
        moves = off_diagonal(kept_rows[:, np.flatnonzero(kept)] + into @ scale_rows(out_of, stays))
        leak = self.leak[kept] + into @ (stays * self.leak[removed])
        return Reduction(moves, leak, (*self.rounds, Round(removed, stays[:, None], into, out_of)))

    def restrict(self, given: Array, left: bool) -> tuple[Array, list[Array]]:
        """The right-hand columns for the states that remain, and each round's share for `extend`."""
        shares = []
        for step in self.rounds:
            shares.append(step.stays * given[step.removed])
            given = given[~step.removed] + (step.out_of.T if left else step.into) @ shares[-1]
        return given, shares

    def extend(self, x: Array, shares: list[Array] | None, left: bool) -> Array:
        """Fill in the removed states. Without `shares` the equations are homogeneous, and x is rescaled."""
        for number, step in reversed(list(enumerate(self.rounds))):
            whole = np.empty((len(step.removed), x.shape[1]))
            whole[~step.removed] = x
            inner = step.stays * ((step.into.T if left else step.out_of) @ x)
            whole[step.removed] = inner if shares is None else inner + shares[number]
            x = whole / whole.max() if shares is None else whole
        return x


def _unlinked(moves: Sparse, eligible: Array, cost: Array) -> Array:
    """Eligible states with no links among them, cheap ones first, by two passes of Luby's algorithm."""
    sources, targets = entry_rows(moves), moves.indices
    chosen = np.zeros(len(cost), dtype=bool)
    for _ in range(2):
        live = np.flatnonzero(eligible[sources] & eligible[targets])
        sources, targets = sources[live], targets[live]
        winners = eligible.copy()
        winners[np.where(cost[sources] > cost[targets], sources, targets)] = False
        chosen |= winners
        eligible = eligible & ~winners
        eligible[targets[winners[sources]]] = False
        eligible[sources[winners[targets]]] = False
    return chosen
