"""Chains estimated from transition counts.

Given the first state of each sequence, the likelihood is the product of P[i, j] ^ counts[i, j]. Its
maximum is each row's share of counts. Under independent Dirichlet priors on the rows, the posterior of
row i is Dirichlet(counts[i] + prior[i]), and the estimate is its mean.
"""

import itertools
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd
from scipy import sparse, special

from stanchion.core.arguments import number, whole_number
from stanchion.core.arrays import Array
from stanchion.core.errors import InputError, LimitError, listing
from stanchion.markov.inputs import labelled_matrix
from stanchion.markov.matrices import (
    Matrix,
    Sparse,
    dense_if_small,
    entry_rows,
    normalised_rows,
    row_sums,
    scale_rows,
    with_entries,
)
from stanchion.markov.sequences import Observations, observe
from stanchion.markov.states import as_index

NeverLeft = Literal["absorbing", "uniform", "restart"]
MOST_ORDER = 100
MOST_LINKS = 50_000_000


@dataclass(frozen=True, eq=False)
class DirichletRows:
    """The parameters `alphas` of the rows that are estimated, and the weights of the rows that are `fixed`."""

    states: pd.Index
    counts: Sparse
    alphas: Sparse
    fixed: Sparse
    has_prior: bool

    def mean(self) -> Matrix:
        return self._matrix_from(self.alphas)

    def draw(self, rng: np.random.Generator) -> Matrix:
        alphas, rows = self.alphas.data, self._entry_rows
        # Gamma draws with a small shape underflow to 0, which would make a possible move impossible.
        log_gammas = np.log(rng.standard_gamma(alphas + 1)) - rng.standard_exponential(len(alphas)) / alphas
        largest = np.full(len(self.states), -np.inf)
        np.maximum.at(largest, rows, log_gammas)
        gammas = np.exp(np.maximum(log_gammas - largest[rows], -230))
        return self._matrix_from(with_entries(self.alphas, gammas))

    def intervals(self, probability: float) -> pd.DataFrame:
        """Each entry of a Dirichlet row has a beta distribution."""
        tail = (1 - probability) / 2
        rows, columns, own = self._entry_rows, self.alphas.indices, self.alphas.data
        totals = row_sums(self.alphas)[rows]
        mean, rest = own / totals, totals - own
        sd = np.sqrt(mean * (1 - mean) / (totals + 1))
        lower, upper = (np.where(rest > 0, special.betaincinv(own, rest, q), 1.0) for q in (tail, 1 - tail))
        table = {"count": self.counts[rows, columns], "mean": mean, "sd": sd, "lower": lower, "upper": upper}
        return pd.DataFrame(table, pd.MultiIndex([self.states, self.states], [rows, columns], names=["from", "to"]))

    @cached_property
    def _entry_rows(self) -> Array:
        return entry_rows(self.alphas)

    def _matrix_from(self, weights: Sparse) -> Matrix:
        return normalised_rows(dense_if_small(weights + self.fixed))


@dataclass(frozen=True, eq=False)
class Tally:
    """Counts between `states`; the share of sequences that begin in each; and the size of the alphabet."""

    counts: Sparse
    states: pd.Index
    starts: Array | None
    symbols: int


def from_sequences(observed: Observations, order: int, prior: Any, never_left: NeverLeft | None) -> DirichletRows:
    order, symbols = whole_number("order", order, 1, MOST_ORDER), observed.symbols
    history = observed.history_lengths()
    ends = np.flatnonzero(history >= order - 1)
    continues = history[ends] >= order
    if not continues.any():
        raise InputError(f"There are no transitions: a sequence needs at least {order + 1} states in a row.")
    if order == 1:
        codes, states = observed.codes[ends], symbols
    elif prior is not None or never_left == "uniform":  # Runs that were never seen become possible.
        _require_links(len(symbols) ** (order + 1))
        codes = np.ravel_multi_index([observed.codes[ends - lag] for lag in range(order)][::-1], [len(symbols)] * order)
        states = as_index(itertools.product(symbols.tolist(), repeat=order))
    else:
        codes = observed.contexts(ends, order)
        example = np.empty(codes.max() + 1, dtype=np.intp)
        example[codes] = ends
        lagged = [symbols[observed.codes[example - lag]].tolist() for lag in reversed(range(order))]
        states = as_index(zip(*lagged, strict=True))
    size = len(states)
    counts = _count(codes[:-1][continues[1:]], codes[1:][continues[1:]], size, size)
    tally = Tally(counts, states, np.bincount(codes[~continues], minlength=size), len(symbols))
    return _estimate(tally, prior, never_left)


def from_counts(
    table: Any, states: Iterable[Hashable] | None, prior: Any, never_left: NeverLeft | None
) -> DirichletRows:
    counts, names = labelled_matrix(_with_every_state(table), states)
    return _estimate(Tally(sparse.csr_array(counts), names, None, len(names)), prior, never_left)


def _with_every_state(table: Any) -> Any:
    """A tally has no row for a state that was never left, and no column for one that was never entered."""
    if isinstance(table, Mapping) and all(isinstance(row, Mapping) for row in table.values()):
        return {**table, **{target: {} for row in table.values() for target in row if target not in table}}
    if isinstance(table, pd.DataFrame) and table.index.is_unique and table.columns.is_unique:
        names = table.index.union(table.columns, sort=False)
        if len(names) < sum(table.shape):
            return table.reindex(index=names, columns=names, fill_value=0)
    return table


def _count(sources: Array, targets: Array, rows: int, columns: int) -> Sparse:
    if rows * columns <= len(sources):
        return sparse.csr_array(np.bincount(sources * columns + targets, minlength=rows * columns).reshape(rows, -1))
    return sparse.csr_array((np.ones(len(sources), dtype=np.int64), (sources, targets)), shape=(rows, columns))


def _require_links(links: int) -> None:
    if links > MOST_LINKS:
        raise LimitError(
            f"This makes {links:,} transitions possible; the limit is {MOST_LINKS:,}. "
            "Use a lower order, or leave out the prior."
        )


def _every_move(tally: Tally, rows: Array) -> Sparse:
    """Ones at each move from the mask `rows`. A run of symbols moves on by dropping its first."""
    size, width = len(tally.states), tally.symbols
    _require_links(int(rows.sum()) * width)
    columns = ((np.flatnonzero(rows) * width % size)[:, None] + np.arange(width)).ravel()
    return sparse.csr_array((np.ones(len(columns)), columns, np.append(0, np.cumsum(rows * width))), shape=(size, size))


def _estimate(tally: Tally, prior: Any, never_left: NeverLeft | None) -> DirichletRows:
    if never_left not in (None, *get_args(NeverLeft)):
        raise InputError(f"never_left must be 'absorbing', 'uniform' or 'restart', not {never_left!r}.")
    counts, size = tally.counts, len(tally.states)
    alphas = counts.astype(float)
    if isinstance(prior, Real):
        alphas = alphas + number("prior", prior, "positive") * _every_move(tally, np.ones(size, dtype=bool))
    elif prior is not None:
        alphas = alphas + sparse.csr_array(labelled_matrix(prior, tally.states)[0])
    stuck, fixed = row_sums(counts) == 0, sparse.csr_array((size, size))
    if never_left == "absorbing":
        stuck = row_sums(counts) == counts.diagonal()
        if size != tally.symbols:  # A run that is merely rare does not absorb: its last symbol decides.
            stuck = _ends_for_good(tally) | (row_sums(alphas) == 0)
        fixed = sparse.diags_array(1.0 * stuck)
    elif never_left == "uniform":
        fixed = _every_move(tally, stuck)
    elif never_left == "restart":
        if tally.starts is None:
            raise InputError("never_left='restart' needs sequences: counts do not say where they start.")
        _require_links(int(stuck.sum()) * int(np.count_nonzero(tally.starts)))
        fixed = sparse.csr_array(1.0 * stuck[:, None]) @ sparse.csr_array(1.0 * tally.starts[None])
    elif (stuck := row_sums(alphas) == 0).any():
        raise InputError(
            f"The data never leave {listing(map(repr, tally.states[stuck].tolist()), 4)}, so what follows "
            "is unknown. Give never_left='absorbing', 'uniform' or 'restart', or a prior such as prior=1."
        )
    alphas = scale_rows(alphas, 1.0 * ~stuck).sorted_indices()
    return DirichletRows(tally.states, counts, alphas, sparse.csr_array(fixed), prior is not None)


def _ends_for_good(tally: Tally) -> Array:
    """The runs whose last symbol is never followed by another symbol."""
    last = pd.factorize(np.fromiter((run[-1] for run in tally.states), dtype=object))[0]
    sources, targets = last[entry_rows(tally.counts)], last[tally.counts.indices]
    return ~np.isin(last, sources[sources != targets])


def compare_orders(
    sequences: Any,
    max_order: int = 3,
    *,
    prior: float = 1.0,
    states: Iterable[Hashable] | None = None,
    column: Hashable | None = None,
    by: Hashable | None = None,
) -> pd.DataFrame:
    """Score the orders from 0 (independence) to `max_order`, all on the same observations.

    Lower "aic" and "bic" are better. "log_evidence" is the exact marginal likelihood under the Dirichlet
    `prior`, and "probability" is the posterior of each order when all are equally likely beforehand.
    """
    observed, alpha = observe(sequences, states, column, by), number("prior", prior, "positive")
    max_order, width = whole_number("max_order", max_order, 1, MOST_ORDER), len(observed.symbols)
    times = np.flatnonzero(observed.history_lengths() >= max_order)
    if not times.size:
        raise InputError(f"Comparing orders up to {max_order} needs a sequence of {max_order + 1} states.")
    rows = []
    for order in range(max_order + 1):
        contexts = observed.contexts(times - 1, order)
        counts = _count(contexts, observed.codes[times], contexts.max() + 1, width)
        cells, totals = counts.data, row_sums(counts)
        log_likelihood = special.xlogy(cells, cells).sum() - special.xlogy(totals, totals).sum()
        log_evidence = _log_rising(alpha, cells) - _log_rising(alpha * width, totals)
        with np.errstate(over="ignore"):
            free = np.float64(width) ** order * (width - 1)
        aic, bic = 2 * (free - log_likelihood), free * np.log(len(times)) - 2 * log_likelihood
        rows.append((free, log_likelihood, aic, bic, log_evidence))
    columns = ["parameters", "log_likelihood", "aic", "bic", "log_evidence"]
    table = pd.DataFrame(rows, columns=columns).rename_axis("order")
    return table.assign(probability=special.softmax(table["log_evidence"].to_numpy()))


def _log_rising(base: float, counts: Array) -> float:
    return float(np.sum(special.gammaln(base + counts) - special.gammaln(base)))
