"""The marginal distribution of one constrained scalar: a monotone cubic through its tabulated cdf."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import interpolate

from stanchion.core.errors import ComputationError
from stanchion.exact.distributions import quantiles
from stanchion.exact.intervals import Interval, equal_tailed, highest_density
from stanchion.exact.quadrature.cdf import Table
from stanchion.exact.quadrature.peaks import FARTHEST

_FINEST_MASS = 1e-11


class QuadratureMarginal:
    """A marginal posterior with the methods of a frozen scipy distribution. All is computed on first use.

    A moment that does not exist or did not converge is NaN, with an infinite error, and `notes` says why.
    """

    def __init__(self, name: str, tabulate: Callable[[], Table], moment: Callable[[float, int], Any]) -> None:
        self.name, self._tabulate, self._moment = name, tabulate, moment

    def __repr__(self) -> str:
        return f"<QuadratureMarginal of {self.name}>"

    def _about(self, centre: float, power: int) -> tuple[float, float, str]:
        try:
            value, error = self._moment(centre, power)
            return value, error, ""
        except ComputationError as reason:
            return np.nan, np.inf, f"No {'sd' if power == 2 else 'mean'} for {self.name}. {reason}"

    @cached_property
    def _mean(self) -> tuple[float, float, str]:
        return self._about(0.0, 1)

    @cached_property
    def _variance(self) -> tuple[float, float, str]:
        return (np.nan, np.inf, "") if np.isnan(self.mean()) else self._about(self.mean(), 2)

    def mean(self) -> float:
        return self._mean[0]

    def var(self) -> float:
        return self._variance[0]

    def std(self) -> float:
        return self.var() ** 0.5

    @property
    def mean_error(self) -> float:
        return self._mean[1]

    @property
    def std_error(self) -> float:
        """The numerical error of `std()`."""
        return self._variance[1] / (2 * self.std()) if self.std() > 0 else np.inf

    @property
    def notes(self) -> list[str]:
        """Why a moment is missing."""
        return [note for _, _, note in (self._mean, self._variance) if note]

    @cached_property
    def _curve(self) -> tuple[Any, float]:
        x, below, error = self._tabulate()
        usable = np.abs(x) <= FARTHEST
        x, below = x[usable], np.maximum.accumulate(np.clip(below[usable], 0, 1))
        x[np.abs(x) < 1 / FARTHEST] = 0
        # Several cells can round to one value; their mass is a step that the curve cannot show.
        distinct = np.r_[np.diff(x) > 1 / FARTHEST, True]
        step = np.diff(below)[~distinct[:-1]].sum()
        x, below = x[distinct], below[distinct]
        # Across cells of next to no mass, the slope would be rounding error.
        moved = np.diff(np.round(below / _FINEST_MASS)) > 0
        kept = np.r_[True, moved] | np.r_[moved, True]
        x, below = x[kept], below[kept]
        gaps = np.pad(np.diff(x), 1)
        sliver = (np.diff(below) < _FINEST_MASS) & (gaps[1:-1] < 0.01 * np.minimum(gaps[:-2], gaps[2:]))
        x, below = x[np.r_[True, ~sliver]], below[np.r_[True, ~sliver]]
        if len(x) < 8:
            raise ComputationError(f"{self.name} varies too little for floating point to resolve.")
        with np.errstate(all="ignore"):
            halved = interpolate.PchipInterpolator(x[::2], below[::2], extrapolate=False)
            error += 2 * np.nanmax(np.abs(halved(x[1::2]) - below[1::2])) + step + below[0] + 1 - below[-1]
            return interpolate.PchipInterpolator(x, below), float(error)

    @property
    def cdf_error(self) -> float:
        """The largest error of `cdf`, at any value. A quantile's error is about this over `pdf`."""
        return self._curve[1]

    def cdf(self, x: ArrayLike) -> Any:
        curve, x = self._curve[0], np.asarray(x, dtype=float)
        inside = np.clip(curve(np.clip(x, curve.x[0], curve.x[-1])), 0, 1)
        return np.where(x < curve.x[0], 0.0, np.where(x >= curve.x[-1], 1.0, inside))[()]

    def sf(self, x: ArrayLike) -> Any:
        return 1 - self.cdf(x)

    def pdf(self, x: ArrayLike) -> Any:
        curve, x = self._curve[0], np.asarray(x, dtype=float)
        return np.where((x < curve.x[0]) | (x > curve.x[-1]), 0.0, np.maximum(curve(x, 1), 0))[()]

    def ppf(self, q: ArrayLike) -> Any:
        curve = self._curve[0]
        return quantiles(curve, q, curve.x[0], curve.x[-1])

    def median(self) -> float:
        return float(self.ppf(0.5))

    def interval(self, probability: float = 0.95) -> Interval:
        """The equal-tailed interval."""
        return equal_tailed(self, probability)

    def hdi(self, probability: float = 0.95) -> list[Interval]:
        """The highest-density region, as a list of intervals."""
        return highest_density(self, probability)
