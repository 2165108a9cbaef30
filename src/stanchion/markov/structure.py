"""What the graph of a chain decides, whatever the sizes of its probabilities.

States that can reach each other form a communicating class. A class that cannot be left is recurrent,
and the rest are transient. The period of a class is the greatest common divisor of its cycle lengths.
"""

from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from stanchion.core.arrays import Array
from stanchion.markov.matrices import Matrix, Sparse, entry_rows, with_entries


class ClassStructure:
    """The classes of a transition matrix, numbered in order of their first state."""

    def __init__(self, matrix: Matrix) -> None:
        self.matrix = matrix
        self.size: int = matrix.shape[0]

    @cached_property
    def graph(self) -> Sparse:
        # csgraph would take the tiny entries of a dense array for absent links.
        return sparse.csr_array(self.matrix)

    @cached_property
    def labels(self) -> Array:
        """The class of each state."""
        if isinstance(self.matrix, np.ndarray):
            links = self.matrix > 0
            if _spreads_everywhere(links) and _spreads_everywhere(links.T):
                return np.zeros(self.size, dtype=np.intp)
        count, labels = csgraph.connected_components(self.graph, connection="strong")
        first = np.full(count, self.size)
        np.minimum.at(first, labels, np.arange(self.size))
        return np.argsort(np.argsort(first))[labels]

    @cached_property
    def sizes(self) -> Array:
        return np.bincount(self.labels)

    @cached_property
    def members(self) -> Array:
        """All states, class after class."""
        return np.argsort(self.labels, kind="stable")

    @cached_property
    def offsets(self) -> Array:
        """Where each class begins in `members`, and where the last one ends."""
        return np.concatenate([[0], np.cumsum(self.sizes)])

    @property
    def first_states(self) -> Array:
        """The first state of each class, by whose name it goes."""
        return self.members[self.offsets[:-1]]

    @cached_property
    def closed(self) -> Array:
        """Whether each class is recurrent."""
        closed = np.ones(len(self.sizes), dtype=bool)
        if len(closed) > 1:
            sources = self.labels[entry_rows(self.graph)]
            closed[sources[sources != self.labels[self.graph.indices]]] = False
        return closed

    @cached_property
    def recurrent(self) -> Array:
        """Whether each state is recurrent."""
        return self.closed[self.labels]

    @cached_property
    def within(self) -> Sparse:
        """The matrix without the links between classes."""
        if len(self.sizes) == 1:
            return self.graph
        inside = self.labels[entry_rows(self.graph)] == self.labels[self.graph.indices]
        return with_entries(self.graph, self.graph.data * inside)

    @cached_property
    def depths(self) -> Array:
        """The fewest steps to each state from the first of its class. Modulo the period, its phase."""
        return csgraph.dijkstra(self.within, indices=self.first_states, unweighted=True, min_only=True).astype(np.int64)

    @cached_property
    def periods(self) -> Array:
        """The period of each class: 0 for a single state that cannot be returned to."""
        periods = np.zeros(len(self.sizes), dtype=np.int64)
        periods[self.labels[self.matrix.diagonal() > 0]] = 1
        if np.any((periods == 0) & (self.sizes > 1)):
            sources = entry_rows(self.within)
            np.gcd.at(periods, self.labels[sources], self.depths[sources] + 1 - self.depths[self.within.indices])
        return periods


def _spreads_everywhere(links: Array) -> bool:
    """Whether state 0 reaches every state within a few steps: the usual case, without a sparse copy."""
    seen = frontier = np.arange(len(links)) == 0
    for _ in range(8):
        frontier = links[frontier].any(axis=0) & ~seen
        seen = seen | frontier
        if seen.all():
            return True
    return False


def predecessors(graph: Sparse, sources: Array) -> Array:
    """Each state's predecessor in a breadth-first search from the mask `sources`; negative if unreached.

    The predecessor of a source is the number of states.
    """
    graph, size = sparse.csr_array(graph), len(sources)
    indices = np.concatenate([graph.indices, np.flatnonzero(sources).astype(graph.indices.dtype)])
    rooted = sparse.csr_array(
        (np.ones(len(indices)), indices, np.concatenate([graph.indptr, [len(indices)]])), shape=(size + 1, size + 1)
    )
    return csgraph.breadth_first_order(rooted, size)[1][:size]


def reachable(graph: Sparse, sources: Array) -> Array:
    """The mask of states that some path leads to from the mask `sources`, these included."""
    return sources.copy() if sources.all() or not sources.any() else predecessors(graph, sources) >= 0
