"""Chains estimated from transition counts.

Given the first state of each sequence, the likelihood is the product of P[i, j] ^ counts[i, j]. Its
maximum is each row's share of counts. Under independent Dirichlet priors on the rows, the posterior of
row i is Dirichlet(counts[i] + prior[i]), and the estimate is its mean.
"""

import itertools
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd
from scipy import sparse, special

from stanchion.core.arguments import whole_number
from stanchion.core.arrays import Array
from stanchion.core.errors import InputError, LimitError, listing
from stanchion.core.streams import settled_seed
from stanchion.markov.chain import MarkovChain
from stanchion.markov.inputs import labelled_matrix
from stanchion.markov.matrices import (
    SMALL_STATES,
    Sparse,
    entry_rows,
    require_dense,
    row_sums,
    scale_rows,
    with_entries,
)
from stanchion.markov.sequences import Observations, observe
from stanchion.markov.states import as_index, fraction

NeverLeft = Literal["absorbing", "uniform", "restart"]
MOST_ORDER = 100
MOST_LINKS = 50_000_000


class FittedChain(MarkovChain):
    """An estimated chain, which remembers its counts and its prior."""

    def __init__(self, counts: Sparse, alphas: Sparse, fixed: Sparse, states: pd.Index, has_prior: bool) -> None:
        self._counts, self._alphas, self._fixed, self._has_prior = counts, alphas, fixed, has_prior
        super().__init__(self._matrix_from(alphas), states)

    @property
    def counts(self) -> pd.DataFrame:
        """How often each transition, from (rows) to (columns), was seen."""
        require_dense(len(self), len(self), "The table of counts")
        return self._square(self._counts.toarray())

    @property
    def log_likelihood(self) -> float:
        """The log probability of the observed transitions under the estimate."""
        seen = self._counts.tocoo()
        return float(seen.data @ np.log(self._kernel.graph[seen.row, seen.col]))

    def intervals(self, probability: float = 0.9) -> pd.DataFrame:
        """The exact posterior mean, sd and central interval of each transition that is estimated."""
        self._require_prior()
        tail = (1 - fraction("probability", probability)) / 2
        rows, columns, own = entry_rows(self._alphas), self._alphas.indices, self._alphas.data
        totals = row_sums(self._alphas)[rows]
        mean, rest = own / totals, totals - own
        lower, upper = (np.where(rest > 0, special.betaincinv(own, rest, q), 1.0) for q in (tail, 1 - tail))
        table = {
            "count": self._counts[rows, columns],
            "mean": mean,
            "sd": np.sqrt(mean * (1 - mean) / (totals + 1)),
        }
        index = pd.MultiIndex([self.states, self.states], [rows, columns], names=["from", "to"])
        return pd.DataFrame(table | {"lower": lower, "upper": upper}, index=index)

    def posterior(self, quantity: Callable[[MarkovChain], Any], draws: int = 1000, *, seed: int | None = None) -> Any:
        """Independent posterior draws of `quantity(chain)`.

        A number gives a Series of draws; a Series or DataFrame gives a DataFrame with a row per draw and a
        column per entry; an array gives an array with the draws first.
        """
        self._require_prior()
        rng = np.random.default_rng(settled_seed(seed))
        values = [quantity(chain) for chain in itertools.islice(self._chains(rng), whole_number("draws", draws, 1))]
        if isinstance(values[0], pd.DataFrame):
            values = [frame.stack() for frame in values]
        index = pd.RangeIndex(len(values), name="draw")
        if isinstance(values[0], pd.Series):
            return pd.concat(values, axis=1, ignore_index=True).T.set_axis(index)
        return np.array(values) if isinstance(values[0], np.ndarray) else pd.Series(values, index=index)

    def _chains(self, rng: np.random.Generator) -> Iterator[MarkovChain]:
        alphas, rows = self._alphas.data, entry_rows(self._alphas)
        while True:
            # Gamma draws with a small shape underflow to 0, which would make a possible move impossible.
            logs = np.log(rng.standard_gamma(alphas + 1)) - rng.standard_exponential(len(alphas)) / alphas
            largest = np.full(len(self), -np.inf)
            np.maximum.at(largest, rows, logs)
            gammas = np.exp(np.maximum(logs - largest[rows], -230))
            yield MarkovChain(self._matrix_from(with_entries(self._alphas, gammas)), self.states)

    def _matrix_from(self, weights: Sparse) -> Any:
        weights = weights + self._fixed
        weights = weights.toarray() if weights.shape[0] <= SMALL_STATES else weights
        return scale_rows(weights, 1 / row_sums(weights))

    def _require_prior(self) -> None:
        if not self._has_prior:
            raise InputError("A posterior needs a prior. Fit again with, for example, prior=1 or prior=0.5.")


@dataclass(frozen=True, eq=False)
class Tally:
    """Counts between `states`; the share of sequences that begin in each; and the size of the alphabet."""

    counts: Sparse
    states: pd.Index
    starts: Array | None
    symbols: int


def fit(observed: Observations, order: int, prior: Any, never_left: NeverLeft | None) -> FittedChain:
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
        states = as_index(
            zip(
                *(symbols[observed.codes[example - lag]].tolist() for lag in reversed(range(order))),
                strict=True,
            )
        )
    size = len(states)
    counts = _count(codes[:-1][continues[1:]], codes[1:][continues[1:]], size, size)
    tally = Tally(counts, states, np.bincount(codes[~continues], minlength=size), len(symbols))
    return _estimate(tally, prior, never_left)


def from_counts(table: Any, states: Iterable[Hashable] | None, prior: Any, never_left: NeverLeft | None) -> FittedChain:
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


def _pseudo_count(prior: object) -> float:
    if isinstance(prior, bool) or not isinstance(prior, Real) or not 0 < float(prior) < np.inf:
        raise InputError(f"prior must be a positive pseudo-count, not {prior!r}.")
    return float(prior)


def _estimate(tally: Tally, prior: Any, never_left: NeverLeft | None) -> FittedChain:
    if never_left not in (None, *get_args(NeverLeft)):
        raise InputError(f"never_left must be 'absorbing', 'uniform' or 'restart', not {never_left!r}.")
    counts, size = tally.counts, len(tally.states)
    alphas = counts.astype(float)
    if isinstance(prior, Real):
        alphas = alphas + _pseudo_count(prior) * _every_move(tally, np.ones(size, dtype=bool))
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
    return FittedChain(counts, alphas, sparse.csr_array(fixed), tally.states, prior is not None)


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
    observed, alpha = observe(sequences, states, column, by), _pseudo_count(prior)
    max_order, width = whole_number("max_order", max_order, 1, MOST_ORDER), len(observed.symbols)
    times = np.flatnonzero(observed.history_lengths() >= max_order)
    if not times.size:
        raise InputError(f"Comparing orders up to {max_order} needs a sequence of {max_order + 1} states.")
    rows = []
    for order in range(max_order + 1):
        contexts = observed.contexts(times - 1, order)
        counts = _count(contexts, observed.codes[times], contexts.max() + 1, width)
        cells, totals = counts.data, row_sums(counts)
        likelihood = special.xlogy(cells, cells).sum() - special.xlogy(totals, totals).sum()
        evidence = _log_rising(alpha, cells) - _log_rising(alpha * width, totals)
        with np.errstate(over="ignore"):
            free = np.float64(width) ** order * (width - 1)
        rows.append((free, likelihood, 2 * (free - likelihood), free * np.log(len(times)) - 2 * likelihood, evidence))
    columns = ["parameters", "log_likelihood", "aic", "bic", "log_evidence"]
    table = pd.DataFrame(rows, columns=columns).rename_axis("order")
    return table.assign(probability=special.softmax(table["log_evidence"].to_numpy()))


def _log_rising(base: float, counts: Array) -> float:
    return float(np.sum(special.gammaln(base + counts) - special.gammaln(base)))
