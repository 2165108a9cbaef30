"""Rates of events, from counts or from waiting times.

With rate ~ Gamma(shape a, rate b), k events in a total exposure or waiting time t give a likelihood
proportional to rate^k exp(-rate t), and the posterior Gamma(a + k, b + t).
"""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import special, stats

from stanchion.core.arguments import matched, number, numbers
from stanchion.core.errors import ComputationError
from stanchion.exact.conjugate.family import Family, log_multichoose, require_data


class _GammaRate(Family):
    def __init__(self, prior_shape: float, prior_rate: float) -> None:
        self.prior_shape = number("prior_shape", prior_shape, "positive")
        self.prior_rate = number("prior_rate", prior_rate, "positive")
        self._events = self._time = 0.0
        self._log_factor = 0.0  # The part of the log likelihood that does not involve the rate.

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: Gamma(shape={self.shape:.10g}, rate={self.rate:.10g})>"

    def _added(self, events: float, time: float, log_factor: float = 0.0) -> Self:
        return self._updated(
            _events=self._events + float(events),
            _time=self._time + float(time),
            _log_factor=self._log_factor + float(log_factor),
        )

    @property
    def shape(self) -> float:
        return self.prior_shape + self._events

    @property
    def rate(self) -> float:
        return self.prior_rate + self._time

    @property
    def marginals(self) -> dict[str, Any]:
        return {"rate": stats.gamma(self.shape, scale=1 / self.rate)}

    @property
    def log_evidence(self) -> float:
        shared = self._log_factor + special.gammaln(self._events + 1) - self._events * np.log(self.rate)
        shrinkage = self.prior_shape * np.log1p(self._time / self.prior_rate)
        return float(shared + log_multichoose(self.prior_shape, self._events) - shrinkage)

    def mode(self) -> float:
        return max(self.shape - 1, 0) / self.rate

    def mle(self) -> float:
        require_data(self._events + self._time)
        if not self._time:
            raise ComputationError("There is no maximum-likelihood estimate when every wait is zero.")
        return self._events / self._time

    def as_prior(self) -> Self:
        return type(self)(self.shape, self.rate)

    def _likelihoods(self) -> dict[str, Any]:
        return {"rate": stats.gamma(self._events + 1, scale=1 / self._time)} if self._time else {}


class GammaPoisson(_GammaRate):
    """A Gamma(prior_shape, prior_rate) prior, of mean shape / rate, on the rate of Poisson counts."""

    def update(self, counts: ArrayLike, exposure: ArrayLike = 1.0) -> Self:
        """Add counts of mean rate * exposure. Twelve counts totalling 7 are `update(7, exposure=12)`."""
        events = numbers("counts", counts, "a count")
        times = matched("exposure", numbers("exposure", exposure, "positive"), "counts", events)
        log_factor = (events * np.log(times) - special.gammaln(events + 1)).sum()
        return self._added(events.sum(), times.sum(), log_factor)

    def predictive(self, exposure: float = 1.0) -> Any:
        """The next count, over `exposure`."""
        return stats.nbinom(self.shape, self.rate / (self.rate + number("exposure", exposure, "positive")))


class GammaExponential(_GammaRate):
    """A Gamma(prior_shape, prior_rate) prior, of mean shape / rate, on the rate of exponential waits."""

    def update(self, waits: ArrayLike = (), *, censored: ArrayLike = ()) -> Self:
        """Add waits that ended in an event, and `censored` ones that were cut short without one."""
        ended = numbers("waits", waits, "non-negative")
        return self._added(ended.size, ended.sum() + numbers("censored", censored, "non-negative").sum())

    def predictive(self) -> Any:
        """The next wait."""
        return stats.lomax(self.shape, scale=self.rate)
