"""Exact tests that ranks are uniform on 0, 1, ..., DRAWS.

Each test gives every rank a whole-number score and sums the scores. Under uniformity the sum's distribution
is a convolution power, so its tail probabilities are exact at any number of simulations. The scores are the
rank's normal quantile (a shifted posterior), its square (one too narrow or too wide), and the indicators of
19 cuts (any other shape). False alarms are shared among tests and quantities (Bonferroni).
"""

from typing import NamedTuple

import numpy as np
from scipy import fft, special, stats

from stanchion.core.arrays import Array

DRAWS = 99
FALSE_ALARMS = 0.01
LOCATION_SHARE, SPREAD_SHARE, SHAPE_SHARE = 0.4, 0.4, 0.2
CUTS = np.arange(5, DRAWS + 1, 5)
NORMAL = special.ndtri((np.arange(DRAWS + 1) + 0.5) / (DRAWS + 1))
# Below this, a probability from a Fourier transform is rounding error.
SMALLEST = 1e-12


class Uniformity(NamedTuple):
    """For each quantity: the p-value, corrected for all tests of all quantities, and the likeliest fault."""

    p_values: Array
    faults: list[str]


def uniformity(ranks: Array) -> Uniformity:
    """Test each column of (simulation, quantity) ranks."""
    count, quantities = ranks.shape
    low, high = _tails(ranks, np.rint(8 * (NORMAL - NORMAL[0])).astype(int))
    wide, narrow = _tails(ranks, np.rint(8 * NORMAL**2).astype(int))
    below = np.sum(ranks[..., None] < CUTS, axis=0)
    binomial = stats.binom(count, CUTS / (DRAWS + 1))
    shape = np.minimum(binomial.cdf(below), binomial.sf(below - 1)).min(axis=1) * len(CUTS)
    tests = {
        "too high": low / LOCATION_SHARE,  # The truth ranks low among the draws.
        "too low": high / LOCATION_SHARE,
        "too narrow": narrow / SPREAD_SHARE,
        "too wide": wide / SPREAD_SHARE,
        "the wrong shape": shape / SHAPE_SHARE,
    }
    corrected = np.minimum(2 * quantities * np.array(list(tests.values())), 1)
    # A gross fault fails several tests, and the first of them is the plainest account.
    faults = np.argmin(np.maximum(corrected, FALSE_ALARMS / 10), axis=0)
    return Uniformity(corrected.min(axis=0), [list(tests)[row] for row in faults])


def _tails(ranks: Array, scores: Array) -> tuple[Array, Array]:
    """For each column, the chance of a sum of scores at most, and at least, the one seen."""
    size = fft.next_fast_len(len(ranks) * int(scores.max()) + 1, real=True)
    masses = fft.irfft(fft.rfft(np.bincount(scores) / len(scores), size) ** len(ranks), size)
    sums = scores[ranks].sum(axis=0)
    at_most, at_least = np.cumsum(masses)[sums], np.cumsum(masses[::-1])[::-1][sums]
    return np.maximum(at_most, SMALLEST), np.maximum(at_least, SMALLEST)


def band(count: int, quantities: int) -> tuple[Array, Array]:
    """The fewest and the most of `count` ranks that may lie below each cut."""
    binomial = stats.binom(count, CUTS / (DRAWS + 1))
    tail = FALSE_ALARMS * SHAPE_SHARE / (2 * quantities * len(CUTS))
    return binomial.ppf(tail), binomial.isf(tail)


def smallest_shift(count: int, quantities: int) -> float:
    """The bias, in posterior sds, that would be caught 9 times in 10."""
    limit = -special.ndtri(FALSE_ALARMS * LOCATION_SHARE / (2 * quantities))
    return float((limit + special.ndtri(0.9)) / np.sqrt(count))
