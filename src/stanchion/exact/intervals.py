"""Intervals and modes of any scalar marginal.

The highest-density region of probability p is {x: pdf(x) >= c}, with c such that it holds p. It is one
interval for a density with one peak, and may be several otherwise.
"""

import warnings

import numpy as np
from scipy import optimize, special

from stanchion.core.arguments import number
from stanchion.core.arrays import Array
from stanchion.core.errors import ComputationError
from stanchion.exact.distributions import Marginal, MixtureDistribution

type Interval = tuple[float, float]

_PROBABILITIES = np.union1d(special.expit(np.linspace(-20, 20, 81)), np.linspace(0, 1, 401)[1:-1])
_STEPS = np.linspace(0, 1, 65)
_ZOOMS = 6


def equal_tailed(marginal: Marginal, probability: float) -> Interval:
    """The interval that leaves the same probability on each side."""
    tail = (1 - number("probability", probability, "between 0 and 1")) / 2
    low, high = marginal.ppf([tail, 1 - tail])
    return float(low), float(high)


def landmarks(marginal: Marginal) -> Array:
    """Sorted points that sample every peak, however narrow, and every trough between peaks."""
    parts = marginal.components if isinstance(marginal, MixtureDistribution) else [marginal]
    # A landmark need not be an accurate quantile, so scipy's warnings about the far tails do not matter.
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        points = np.unique([part.ppf(_PROBABILITIES) for part in parts])
    points = points[np.isfinite(points)]
    return np.union1d(points, points[:-1] / 2 + points[1:] / 2)


def highest_density(marginal: Marginal, probability: float) -> list[Interval]:
    """The shortest region that holds `probability`, as its intervals from left to right."""
    central = equal_tailed(marginal, probability)
    grid = landmarks(marginal)
    log_densities = _log_pdf(marginal, grid)
    if central[1] - central[0] <= 1.0001 * probability * np.exp(-max(log_densities.max(), -700)):
        return [central]  # Flat: no region can be shorter.
    support = marginal.ppf([0.0, 1.0])

    def region(threshold: float) -> Array:
        inside = log_densities >= threshold
        cells = np.flatnonzero(inside[1:] != inside[:-1])
        low, high, rows = grid[cells], grid[cells + 1], np.arange(len(cells))
        for _ in range(_ZOOMS):
            points = low[:, None] + (high - low)[:, None] * _STEPS
            crossed = (_log_pdf(marginal, points) >= threshold) != inside[cells, None]
            crossed[:, 0], crossed[:, -1] = False, True
            first = crossed.argmax(axis=1)
            low, high = points[rows, first - 1], points[rows, first]
        # A region that reaches an end of the grid runs on to that end of the support.
        return np.r_[support[:1][inside[:1]], low, support[1:][inside[-1:]]].reshape(-1, 2)

    def excess(threshold: float) -> float:
        return float(np.diff(marginal.cdf(region(threshold))).sum() - probability)

    threshold = optimize.brentq(excess, log_densities.min() - 1, log_densities.max() + 1, xtol=1e-12, disp=False)
    if abs(excess(threshold)) > 1e-3:
        raise ComputationError("The density is flat or infinite where its highest-density region ends.")
    return [(float(low), float(high)) for low, high in region(threshold)]


def highest_point(marginal: Marginal) -> float:
    """The global mode; the leftmost, if peaks tie."""
    support = marginal.ppf([0.0, 1.0])
    grid = np.union1d(landmarks(marginal), support[np.isfinite(support)])
    log_densities = np.r_[-np.inf, _log_pdf(marginal, grid), -np.inf]
    peaks = np.flatnonzero((log_densities[1:-1] > log_densities[:-2]) & (log_densities[1:-1] >= log_densities[2:]))
    low, high = grid[np.maximum(peaks - 1, 0)], grid[np.minimum(peaks + 1, len(grid) - 1)]
    rows = np.arange(len(peaks))
    for _ in range(_ZOOMS):
        points = low[:, None] * (1 - _STEPS) + high[:, None] * _STEPS
        log_densities = _log_pdf(marginal, points)
        best = log_densities.argmax(axis=1)
        low, high = points[rows, np.maximum(best - 1, 0)], points[rows, np.minimum(best + 1, len(_STEPS) - 1)]
    return float(points[rows, best][log_densities[rows, best].round(12).argmax()])


def _log_pdf(marginal: Marginal, x: Array) -> Array:
    # scipy's beta pdf raises on overflow near the ends, so logpdf is used wherever there is one.
    with np.errstate(all="ignore"):
        log_densities = marginal.logpdf(x) if hasattr(marginal, "logpdf") else np.log(marginal.pdf(x))
    return np.clip(np.nan_to_num(log_densities, nan=-np.inf), -750, 750)
