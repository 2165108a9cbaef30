"""Whether two descriptions of one scalar agree, within their Monte Carlo errors.

Each statistic is the mean of a function g of the scalar: the scalar, its squared distance from the mean, its
distance from the median, or the indicator of a quantile. For two sides with effective sizes n1 and n2 for g,

    z = (mean1(g) - mean2(g)) / sqrt(v / n1 + v / n2),

where v is the larger of their two variances of g: a side that has not seen a tail would understate its own.
The scalar is first clipped, well beyond the central 99% of both sides, so that every g has all its moments.
An effective size is itself estimated, with about n / 6 degrees of freedom, so z is held to a Student-t limit.
The chance of a false alarm is shared among all tests (Bonferroni), with most going to the means, since a
shift is the hardest fault to see.
"""

import math
from collections.abc import Callable
from functools import cached_property
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from stanchion.core.arrays import Array
from stanchion.diagnostics.convergence import ess_mean

STATISTICS = ("mean", "sd", "abs_dev", "5%", "50%", "95%")
SHARES = np.array([0.6, 0.1, 0.15, 0.05, 0.05, 0.05])
LEVELS = np.array([0.005, 0.05, 0.5, 0.95, 0.995])
# Half of the 1% that is promised, which leaves room for errors that are slightly understated.
FALSE_ALARMS = 0.005
POWER = 0.9
DRAWS_PER_DEGREE = 6
# An exact answer typed to three or four digits is about as good as this many draws.
EXACT_SIZE = 100_000
KNOTS = 400
ROUNDING = 1e-14


class SampledMarginal:
    """Draws of a scalar as (chain, draw). `ess` maps (chain, draw, k) functions of them to k effective sizes."""

    cdf_error = mean_error = std_error = 0.0

    def __init__(self, draws: Array, ess: Callable[[Array], Array] = ess_mean) -> None:
        self.draws, self._ess = np.asarray(draws, dtype=float), ess

    @cached_property
    def _ordered(self) -> Array:
        return np.sort(self.draws, axis=None)

    @property
    def constant(self) -> bool:
        low, high = self._ordered[[0, -1]]
        return bool(high - low <= ROUNDING * abs(high))

    @cached_property
    def quantiles(self) -> Array:
        return self._ordered[np.rint(LEVELS * (self.draws.size - 1)).astype(int)]

    @property
    def knots(self) -> Array:
        return self._ordered[:: max(1, self.draws.size // KNOTS)]

    @cached_property
    def statistics(self) -> Array:
        x = self._ordered
        with np.errstate(over="ignore"):
            spreads = x.std(ddof=min(1, x.size - 1)), np.abs(x - self.quantiles[2]).mean()
        return np.array([x.mean(), *spreads, *self.quantiles[1:4]])

    def masses(self, knots: Array) -> tuple[Array, Array]:
        return self.draws.ravel(), np.full(self.draws.size, 1 / self.draws.size)

    def sizes(self, functions: Array) -> Array:
        """A function that never varied gets the worst size among the others."""
        sizes = self._ess(functions.T.reshape(*self.draws.shape, -1))
        known = np.isfinite(sizes) & (sizes > 0)
        return np.where(known, sizes, sizes[known].min() if known.any() else len(self.draws))


class ExactMarginal:
    """A distribution with `cdf`, `ppf`, `mean` and `std`, and perhaps the numerical error of each."""

    constant = False

    def __init__(self, distribution: Any) -> None:
        self.distribution = distribution
        with np.errstate(all="ignore"):
            points = np.asarray(distribution.ppf(np.r_[LEVELS, (np.arange(KNOTS) + 0.5) / KNOTS]), dtype=float)
            self.quantiles, self.knots = points[: len(LEVELS)], points[len(LEVELS) :]
            deviation = np.abs(self.knots - self.quantiles[2]).mean()
            self.statistics = np.array([distribution.mean(), distribution.std(), deviation, *self.quantiles[1:4]])
        errors = [getattr(distribution, name, 0.0) for name in ("cdf_error", "mean_error", "std_error")]
        # A moment that does not exist has an infinite error, but the clipped one is bounded through the cdf.
        self.cdf_error, self.mean_error, self.std_error = np.nan_to_num(errors, posinf=0).tolist()

    def masses(self, knots: Array) -> tuple[Array, Array]:
        """The middle and the mass of each cell between knots. A sliver below each knot catches any atom there."""
        edges = np.unique(np.r_[knots, np.nextafter(knots, -np.inf)])
        with np.errstate(all="ignore"):
            below = self.distribution.cdf(edges)
        return np.r_[edges[0], edges[:-1] + np.diff(edges) / 2, edges[-1]], np.diff(below, prepend=0, append=1)

    def sizes(self, functions: Array) -> Array:
        return np.full(len(functions), EXACT_SIZE)


type ComparedMarginal = SampledMarginal | ExactMarginal


class Difference(NamedTuple):
    """Two sides compared, with an entry for each of STATISTICS.

    Attributes:
        scores: The first side less the second, in standard errors.
        freedom: The degrees of freedom of those errors.
        errors: The standard errors: of the mean in sds, and of the two spreads as shares of the spread.
    """

    scores: Array
    freedom: Array
    errors: Array

    def limits(self, share: float) -> Array:
        """The scores that a right answer passes, for a comparison that gets `share` of all false alarms."""
        normal = np.array([-NormalDist().inv_cdf(FALSE_ALARMS * share * part / 2) for part in SHARES])
        return np.sqrt(self.freedom * np.expm1(normal**2 / (self.freedom - 0.5)))  # Wallace's approximation.

    def resolution(self, share: float) -> tuple[float, float]:
        """The shift in sds, and the relative change of spread, that would fail with probability POWER."""
        shift, *spreads = (self.limits(share)[:3] + NormalDist().inv_cdf(POWER)) * self.errors
        gap = float(np.fmin(*spreads))
        return float(shift), gap / (1 - gap) if gap < 1 else math.inf


def difference(first: ComparedMarginal, second: ComparedMarginal) -> Difference:
    both = np.array([first.quantiles, second.quantiles])
    margin = np.max(both[:, 3] - both[:, 1]) / 2
    if np.ptp(both) <= (rounding := ROUNDING * np.abs(both).max()):  # Nearly all the mass is on one value.
        margin = max(np.ptp(np.r_[first.knots, second.knots]), rounding) or 1.0
        if first.constant and second.constant:
            return Difference(np.zeros(len(STATISTICS)), np.full(len(STATISTICS), EXACT_SIZE), np.zeros(3))
    low, high = both.min() - margin, both.max() + margin
    cuts, width = second.quantiles[1:4], high - low
    knots = np.clip(np.r_[np.linspace(low, high, 2 * KNOTS), first.knots, second.knots, cuts], low, high)
    means, variances, sizes = [], [], []
    for side in first, second:
        points, masses = side.masses(knots)
        x = (np.clip(points, low, high) - low) / width
        median = (side.quantiles[2] - low) / width
        # More mass above a cut means a higher quantile, so all the scores have the sign of their statistic.
        functions = np.vstack([x, (x - masses @ x) ** 2, np.abs(x - median), points > cuts[:, None]])
        means.append(functions @ masses)
        variances.append((functions - means[-1][:, None]) ** 2 @ masses)
        sizes.append(side.sizes(functions))
    variance, larger = np.maximum(*variances), np.maximum(*means)
    parts = 1 / np.array(sizes)
    total = parts.sum(axis=0)
    # An error in the cdf moves the mean of a function by at most that error times its variation, here 1 or less.
    numerical = np.full(len(STATISTICS), first.cdf_error + second.cdf_error + ROUNDING)
    numerical[0] += (first.mean_error + second.mean_error) / width
    numerical[1] += 2 * math.sqrt(larger[1]) * (first.std_error + second.std_error) / width
    gap, error = means[0] - means[1], np.sqrt(np.maximum(variance, 0) * total)
    excess = np.sign(gap) * np.maximum(np.abs(gap) - numerical, 0)
    with np.errstate(divide="ignore", invalid="ignore"):
        scores = np.where(excess == 0, 0, excess / error)
        # Numerical error is spread over the five or so standard errors at which a test fails.
        errors = (error + numerical / 5)[:3] / [math.sqrt(larger[1]), 2 * larger[1], larger[2]]
    return Difference(scores, np.maximum(total**2 / np.sum(parts**3, axis=0) / DRAWS_PER_DEGREE, 1), errors)
