"""R-hat, effective sample size and Monte Carlo error for many columns at once.

The definitions are those of Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021), and the numbers equal
ArviZ's. Arguments are (chain, draw, *shape) and results are (*shape). Where a quantity is undefined, as for
a constant, for non-finite draws or for fewer than four draws, it is NaN.
"""

import math
from collections.abc import Callable, Mapping
from functools import cached_property, lru_cache
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from stanchion.core.arrays import Array, element_names
from stanchion.core.parallel import threaded_map

TAIL_PROBABILITIES = (0.05, 0.95)
# Well-mixed chains need only these first autocorrelations, which cost less than a Fourier transform.
DIRECT_LAGS = (8, 24)
VALUES_PER_BLOCK = 50_000
ROUNDING = 2e-15

type Namer = Callable[[str, tuple[int, ...]], list[str]]


class Convergence(NamedTuple):
    r_hat: Array
    ess_bulk: Array
    ess_tail: Array

    @property
    def ess(self) -> Array:
        """The smaller of the two."""
        return np.fmin(self.ess_bulk, self.ess_tail)


class Columns:
    """Variables side by side as scalars. `values` is (chain, draw, column), and `spans` gives each one's columns."""

    def __init__(self, draws: Mapping[str, Array], namer: Namer = element_names) -> None:
        self._shapes = {name: values.shape[2:] for name, values in draws.items()}
        self._namer = namer
        flat = [x.reshape(*x.shape[:2], math.prod(x.shape[2:])) for x in draws.values()]
        self.values: Array = np.concatenate(flat, axis=2, dtype=float) if flat else np.empty((1, 1, 0))
        ends = np.cumsum([block.shape[2] for block in flat]).tolist()
        self.spans = {name: range(end - x.shape[2], end) for name, x, end in zip(draws, flat, ends, strict=True)}

    @cached_property
    def names(self) -> list[str]:
        return [element for name, shape in self._shapes.items() for element in self._namer(name, shape)]

    @property
    def pooled(self) -> Array:
        chains, length, width = self.values.shape
        return self.values.reshape(chains * length, width)

    @cached_property
    def convergence(self) -> Convergence:
        return convergence(self.values)


def convergence(draws: Array) -> Convergence:
    """Rank-normalised split R-hat with bulk and tail ESS, from shared sorts."""

    def measure(columns: Array) -> Array:
        halves = _split(columns)
        scores, ordered = _ranked(halves)
        median = ordered[:, (ordered.shape[1] - 1) // 2 : ordered.shape[1] // 2 + 1].mean(axis=1)
        folded, _ = _ranked(np.abs(halves - median[:, None, None]))
        if columns.shape[2] % 2:  # Splitting dropped the middle draw, but the quantiles count it.
            ordered = np.sort(columns.reshape(len(columns), -1))
        below = [halves <= _quantile(ordered, p)[:, None, None] for p in TAIL_PROBABILITIES]
        bulk, low, high = _ess(np.concatenate([scores, *below])).reshape(3, -1)
        return np.stack([np.fmax(_r_hat(scores), _r_hat(folded)), bulk, np.minimum(low, high)])

    return Convergence(*_by_column(measure, draws, results=3))


def ess_mean(draws: Array) -> Array:
    """The effective sample size for the mean. Pass an indicator for a probability or a quantile."""
    return _by_column(lambda columns: _ess(_split(columns)), draws)[0]


def mcse_mean(draws: Array) -> Array:
    """The Monte Carlo standard error of the mean."""
    ess = ess_mean(draws)
    with np.errstate(all="ignore"):
        return np.std(draws, axis=(0, 1), ddof=min(1, draws.shape[1] - 1)) / np.sqrt(ess)


def normal_scores(draws: Array) -> Array:
    """Replace each draw by the normal quantile of its rank among all chains."""
    columns = np.moveaxis(draws.reshape(*draws.shape[:2], -1), 2, 0)
    return np.moveaxis(_ranked(np.ascontiguousarray(columns))[0], 0, 2).reshape(draws.shape)


def _by_column(measure: Callable[[Array], Array], draws: Array, results: int = 1) -> Array:
    """Apply `measure` to (column, chain, draw) blocks that fit the processor's cache."""
    chains, length, *shape = draws.shape
    flat = draws.reshape(chains, length, math.prod(shape))
    measured = np.full((results, flat.shape[2]), np.nan)
    width = max(1, VALUES_PER_BLOCK // max(1, chains * length))

    def fill(start: int) -> None:
        block = np.ascontiguousarray(np.moveaxis(flat[:, :, start : start + width], 2, 0), dtype=float)
        with np.errstate(all="ignore"):
            span = np.ptp(block.reshape(len(block), -1), axis=1)
            # The diagonal of a correlation matrix is constant but for rounding.
            defined = np.flatnonzero(np.isfinite(span) & (span > ROUNDING * np.abs(block[:, 0, 0])))
            if defined.size:
                measured[:, start + defined] = measure(block if defined.size == len(block) else block[defined])

    if length >= 4:
        threaded_map(fill, range(0, flat.shape[2], width))
    return measured.reshape(results, *shape)


def _split(columns: Array) -> Array:
    count, chains, length = columns.shape
    if length % 2:
        columns = np.delete(columns, length // 2, axis=2)
    return columns.reshape(count, 2 * chains, length // 2)


def _quantile(ordered: Array, probability: float) -> Array:
    """The order statistic that splits the draws as the interpolated quantile does."""
    return ordered[:, int((ordered.shape[1] - 1) * probability + 1e-9)]


@lru_cache(maxsize=4)
def _score_table(size: int) -> Array:
    """Normal scores of the ranks 1, 1.5, 2, ..., size. Importing scipy would take longer than most fits."""
    lower_ranks = np.arange(size) / 2 + 1
    lower = np.array(list(map(NormalDist().inv_cdf, ((lower_ranks - 3 / 8) / (size + 1 / 4)).tolist())))
    return np.concatenate([lower, -lower[-2::-1]])


def _ranked(columns: Array) -> tuple[Array, Array]:
    """Normal scores, with tied draws sharing their average rank, and each column sorted."""
    count, size = len(columns), columns[0].size
    order = (np.argsort(columns.reshape(count, size)) + size * np.arange(count)[:, None]).ravel()
    ordered = columns.ravel()[order]
    first = np.ones(count * size + 1, dtype=bool)
    np.not_equal(ordered[1:], ordered[:-1], out=first[1:-1])
    first[::size] = True
    edges = np.flatnonzero(first)
    ties = np.diff(edges)
    scores = np.empty(count * size)
    scores[order] = np.repeat(_score_table(size)[2 * (edges[:-1] % size) + ties - 1], ties)
    return scores.reshape(columns.shape), ordered.reshape(count, size)


def _r_hat(halves: Array) -> Array:
    length = halves.shape[2]
    means = halves.mean(axis=2)
    centred = halves - means[..., None]
    within = np.vecdot(centred, centred).mean(axis=1) / (length - 1)
    return np.sqrt(means.var(axis=1, ddof=1) / within + (length - 1) / length)


def _ess(halves: Array) -> Array:
    count, chains, length = halves.shape
    total = chains * length
    means = halves.mean(axis=2)
    centred = halves - means[..., None]
    variance = np.vecdot(centred, centred).sum(axis=1) / total
    within, pooled = variance * length / (length - 1), variance + means.var(axis=1, ddof=1)
    all_lags = 2 * max(0, (length - 3) // 2) + 2
    time = np.ones(count)
    pending = np.flatnonzero(pooled > 0)
    for lags in sorted({min(all_lags, lags) for lags in (*DIRECT_LAGS, all_lags)}):
        if not pending.size:
            break
        covariance = _autocovariance(centred if pending.size == count else centred[pending], lags) / total
        correlation = 1 - (within[pending, None] - covariance) / pooled[pending, None]
        correlation[:, 0] = 1
        time[pending], settled = _autocorrelation_time(correlation)
        pending = pending[~settled]
    return total / np.maximum(time, 1 / np.log10(total))


def _autocovariance(centred: Array, lags: int) -> Array:
    """Sums of lagged products over all chains, as (column, lag)."""
    length = centred.shape[2]
    if lags <= DIRECT_LAGS[-1]:
        products = [np.vecdot(centred[..., : length - lag], centred[..., lag:]) for lag in range(lags)]
        return np.array(products).sum(axis=2).T
    padded = 1 << (2 * length - 1).bit_length()
    spectrum = np.fft.rfft(centred, padded)
    return np.fft.irfft((spectrum.real**2 + spectrum.imag**2).sum(axis=1), padded)[:, :lags]


def _autocorrelation_time(correlation: Array) -> tuple[Array, Array]:
    """Geyer's initial monotone sequence estimate, and whether the sequence ended within these lags."""
    pairs = correlation[:, 0::2] + correlation[:, 1::2]
    ended = pairs <= 0
    settled = ended.any(axis=1)
    end = np.where(settled, ended.argmax(axis=1), pairs.shape[1] - 1)
    kept = np.minimum.accumulate(pairs, axis=1) * (np.arange(pairs.shape[1]) < end[:, None])
    rows = np.arange(len(pairs))
    last = correlation[rows, 2 * end]
    return 2 * kept.sum(axis=1) - 1 + np.where((last > 0) | (pairs[rows, end] >= 0), last, 0), settled
