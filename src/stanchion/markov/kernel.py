"""A transition matrix with its long-run behaviour, on arrays and without labels."""

import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np
from scipy import sparse

from stanchion.core.arrays import Array
from stanchion.core.errors import ComputationError, LimitError
from stanchion.markov import solvers
from stanchion.markov.detailed_balance import reversible_weights
from stanchion.markov.matrices import Matrix, block, dense_if_small, normalised_rows, scale_rows
from stanchion.markov.structure import ClassStructure, reachable

MOST_PHASED_LINKS = 20_000_000


class TransitionKernel(ClassStructure):
    """A matrix whose rows sum to 1."""

    def recurrent_blocks(self) -> Iterator[tuple[Array, Matrix]]:
        """The states and the matrix of each recurrent class that has several states."""
        if len(self.sizes) == 1:
            yield self.members, self.matrix
            return
        grouped = self.matrix[self.members][:, self.members]
        for label in np.flatnonzero(self.closed & (self.sizes > 1)):
            span = slice(*self.offsets[label : label + 2])
            yield self.members[span], grouped[span, span]

    @cached_property
    def stationary(self) -> Array:
        """Each state's stationary probability within its own class: 0 if it is transient."""
        weights = self.recurrent.astype(float)
        for states, matrix in self.recurrent_blocks():
            weights[states] = solvers.stationary(dense_if_small(matrix))
        return weights

    @cached_property
    def is_reversible(self) -> bool:
        blocks = (sparse.csr_array(matrix) for _, matrix in self.recurrent_blocks())
        return all(reversible_weights(matrix) is not None for matrix in blocks)

    @cached_property
    def period(self) -> int:
        return math.lcm(*np.unique(self.periods[self.closed]).tolist())

    def confined(self, inside: Array) -> tuple[Matrix, Array]:
        """The moves among the states of the mask `inside`, and the probability of leaving them."""
        return block(self.matrix, inside, inside), (self.matrix @ (~inside).astype(float))[inside]

    def reversed(self) -> Matrix:
        """The matrix of the chain run backwards in equilibrium. There must be no transient state."""
        if self.is_reversible:
            return self.matrix
        if self.stationary.min() < 1e-290:
            raise ComputationError("The chain cannot be reversed: some stationary probabilities underflow.")
        flows = scale_rows(self.matrix, self.stationary).T
        return normalised_rows(flows if isinstance(flows, np.ndarray) else flows.tocsr())

    def long_run(self, start: Array) -> Array:
        """The limit of the average of the first t distributions, which always exists."""
        if self.closed.sum() == 1:
            return self.stationary
        transient, arrivals = ~self.recurrent, start.copy()
        if start[transient].any():
            visits = np.zeros(self.size)
            visits[transient] = solvers.solve(*self.confined(transient), start[transient], left=True)
            arrivals += visits @ self.matrix
        shares = np.bincount(self.labels, arrivals * self.recurrent)
        return self.stationary * (shares / shares.sum())[self.labels]

    def oscillating_class(self, start: Array) -> int | None:
        """A periodic class whose phases get unequal shares of `start`, so that there is no limit."""
        if self.period == 1:
            return None
        reached = reachable(self.graph, start > 0)
        periods = np.where(self.recurrent & reached, self.periods[self.labels], 0)
        for period in np.unique(periods[periods > 1]).tolist():
            states = np.flatnonzero(periods == period)
            labels, rank = np.unique(self.labels[states], return_inverse=True)
            shares = np.zeros((len(labels), period))
            np.add.at(shares, (rank, self.depths[states] % period), start[states])
            if (transient := reached & ~self.recurrent).any():
                links = self.graph[np.flatnonzero(transient)][:, states].tocoo()
                flows = self._phased_visits(start, transient, period)[:, links.row] * links.data
                phases = self.depths[states[links.col]] - np.arange(1, period + 1)[:, None]
                np.add.at(shares, (rank[links.col], phases % period), flows)
            uneven = np.ptp(shares, axis=1) > 1e-9 * shares.max(axis=1)
            if uneven.any():
                return int(labels[uneven.argmax()])
        return None

    def _phased_visits(self, start: Array, transient: Array, period: int) -> Array:
        """Expected visits to each transient state (columns) at each time modulo `period` (rows)."""
        moves, leak = self.confined(transient)
        if period * self.graph[np.flatnonzero(transient)].nnz > MOST_PHASED_LINKS:
            raise LimitError(
                f"Following {len(leak):,} transient states through a period of {period:,} is past the limit "
                f"of {MOST_PHASED_LINKS:,} links. long_run(start) gives the time average."
            )
        clock = sparse.eye_array(period, k=1) + sparse.eye_array(period, k=1 - period)
        phased = sparse.kron(clock, sparse.csr_array(moves), format="csr")
        given = np.pad(start[transient], (0, (period - 1) * len(leak)))
        return solvers.solve(phased, np.tile(leak, period), given, left=True).reshape(period, -1)
