"""PageRank: the stationary distribution of a surfer who follows a link with probability `damping`, and
otherwise jumps to a page drawn from the personalisation v.

With L the link probabilities, the expected visits between two jumps solve x = v + damping x L, and the
ranks are x scaled to sum to 1. The dense matrix of the surfer's chain is never formed.
"""

import itertools
import os
from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from stanchion.core.arguments import number
from stanchion.core.arrays import Array
from stanchion.core.errors import InputError
from stanchion.markov import solvers
from stanchion.markov.inputs import labelled_matrix
from stanchion.markov.matrices import Matrix, row_sums, scale_rows
from stanchion.markov.readers import read_edges
from stanchion.markov.states import as_index, name_at, positions, weights

DENSE_PAGES = 100
POWER_ROUNDS = 50
RELATIVE_ERROR = 1e-8


def pagerank(
    edges: Any,
    damping: float = 0.85,
    *,
    personalization: Any = None,
    dangling: Any = None,
    nodes: Iterable[Hashable] | None = None,
) -> pd.Series:
    """Rank pages by their links. The ranks sum to 1, in the order in which the pages first appear.

    Args:
        edges: (source, target) pairs or (source, target, weight) triples, as an iterable, array, DataFrame
            or CSV file; a mapping from each page to its targets; or a sparse adjacency matrix. Repeated
            links add up.
        damping: The probability of following a link.
        personalization: Weights, by page, for where the surfer jumps. Equal by default.
        dangling: Weights for where the surfer goes from a page with no links. By default, as for a jump.
        nodes: All the pages, in order, if some have no links either way.
    """
    damping = number("damping", damping, "at least 0 and below 1")
    links, pages = labelled_matrix(edges, nodes) if sparse.issparse(edges) else _link_matrix(edges, nodes)
    totals = row_sums(links)
    stuck = totals == 0
    moves = scale_rows(links, damping / np.where(stuck, 1.0, totals))
    leak = np.where(stuck, 1.0, 1 - damping)

    def visits(given: Any, what: str) -> Array:
        start = np.ones(len(pages)) if given is None else weights(pages, given, what)
        start = start / start.sum()
        quick = _by_power_steps(moves, start)
        return solvers.solve(moves, leak, start, left=True) if quick is None else quick

    ranks = visits(personalization, "personalization")
    if dangling is not None:
        # Visits that follow a dangling page, each of which may lead to another, come on top.
        after = visits(dangling, "dangling")
        ranks += after * damping * ranks[stuck].sum() / ((1 - damping) * after.sum())
    return pd.Series(ranks / ranks.sum(), index=pages, name="pagerank")


def _by_power_steps(moves: Matrix, start: Array) -> Array | None:
    """The visits, if the surfer's distribution soon stands still.

    A residual within a fraction of `start` puts every entry of x within that fraction of its true value.
    """
    if not start.all():
        return None
    backwards, x = moves.T, start
    for _ in range(POWER_ROUNDS):
        for _ in range(4):
            earlier, x = x, backwards @ x
            jumping = 1 - x.sum()
            x += jumping * start
        if np.all(np.abs(x - earlier) <= RELATIVE_ERROR * jumping * start):
            return x / jumping
    return None


def _link_matrix(edges: Any, nodes: Iterable[Hashable] | None) -> tuple[Matrix, pd.Index]:
    ends, strengths, listed = _ends_and_weights(edges)
    try:
        codes, labels = pd.factorize(np.concatenate([listed, ends]) if len(listed) else ends)
    except TypeError:
        raise InputError("A page must be named by text, a number or a tuple.") from None
    codes = codes[len(listed) :]
    if (codes < 0).any():
        raise InputError(f"Edge {codes.argmin() // 2 + 1} has no source or no target.")
    pages = pd.Index(labels.tolist() if labels.dtype == object else labels, tupleize_cols=False)
    if nodes is not None:
        found, pages = pages, as_index(nodes)
        codes = positions(pages, found)[codes]
    if not (size := len(pages)):
        raise InputError("There are no edges.")
    sources, targets = codes.astype(np.int32).reshape(-1, 2).T
    try:
        values = np.ones(len(sources)) if strengths is None else np.asarray(strengths, dtype=float)
    except (TypeError, ValueError):
        raise InputError("The third value of an edge is its weight, and must be a number.") from None
    if (bad := np.flatnonzero(~((values >= 0) & (values < np.inf)))).size:
        edge = name_at(pages, sources[bad[0]]), name_at(pages, targets[bad[0]])
        raise InputError(f"The edge {edge!r} has weight {values[bad[0]]:g}; weights must be finite and at least 0.")
    if size <= DENSE_PAGES:
        return np.bincount(sources * size + targets, values, size * size).reshape(size, size), pages
    return sparse.csr_array((values, (sources, targets)), shape=(size, size)), pages


def _ends_and_weights(edges: Any) -> tuple[Array, Array | None, Array]:
    """Sources and targets in turn, the weights if there are any, and pages known to exist."""
    listed = np.empty(0, dtype=object)
    if isinstance(edges, str | os.PathLike):
        edges = read_edges(edges)
    if isinstance(edges, pd.DataFrame | np.ndarray):
        if edges.ndim != 2 or edges.shape[1] not in (2, 3):
            raise InputError(
                f"edges needs the columns source, target and optionally weight, not shape {edges.shape}. "
                "Pass an adjacency matrix as a scipy.sparse array."
            )
        table = pd.DataFrame(edges, copy=False)
        if {"source", "target"} <= set(table.columns):
            table = table[["source", "target", *table.columns.drop(["source", "target"])]]
        strengths = table.iloc[:, 2].to_numpy() if table.shape[1] == 3 else None
        return table.iloc[:, :2].to_numpy().ravel(), strengths, listed
    if hasattr(edges, "edges"):
        raise InputError("Pass a graph's links, as in graph.to_directed().edges, and nodes=graph.nodes.")
    if not isinstance(edges, Iterable):
        raise InputError(f"edges must be (source, target) pairs, not a {type(edges).__name__}.")
    # networkx's edge view is a mapping too, but from pairs.
    if isinstance(edges, Mapping) and not hasattr(edges, "data"):
        listed = np.fromiter(edges, dtype=object)
        edges = [edge for source, targets in edges.items() for edge in _out_links(source, targets)]
    edges = edges if isinstance(edges, list | tuple) else list(edges)
    kinds = set(map(type, edges))
    widths = set(map(len, edges)) if all(issubclass(kind, tuple | list | np.ndarray) for kind in kinds) else {0}
    if not widths <= {2, 3}:
        raise InputError("Each edge must be a (source, target) pair or a (source, target, weight) triple.")
    if widths == {2, 3}:
        edges = [(*edge, 1.0)[:3] for edge in edges]
    width = max(widths, default=2)
    cells = np.fromiter(itertools.chain.from_iterable(edges), object, width * len(edges)).reshape(-1, width)
    return cells[:, :2].ravel(), cells[:, 2] if width == 3 else None, listed


def _out_links(source: Hashable, targets: Any) -> list[tuple[Any, ...]]:
    if isinstance(targets, Mapping):
        return [(source, *link) for link in targets.items()]
    if isinstance(targets, str) or not isinstance(targets, Iterable):
        raise InputError(f"The page {source!r} must map to a list of targets, not to {targets!r}.")
    return [(source, target) for target in targets]
