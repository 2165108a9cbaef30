"""The mean of normal data whose standard deviation s is known.

With a Normal(m, sd t) prior and n values of mean y, the posterior has precision 1/t^2 + n/s^2, and its
mean is the precision-weighted average of m and y.
"""

import math
from typing import Any, Self

from numpy.typing import ArrayLike
from scipy import stats

from stanchion.core.arguments import number, numbers, whole_number
from stanchion.core.errors import InputError
from stanchion.exact.conjugate.family import Family, require_data


class NormalNormal(Family):
    """A Normal(prior_mean, prior_sd) prior on the mean of values that each have sd `known_sd`."""

    def __init__(self, prior_mean: float, prior_sd: float, known_sd: float) -> None:
        self.prior_mean = number("prior_mean", prior_mean)
        self.prior_sd = number("prior_sd", prior_sd, "positive")
        self.known_sd = number("known_sd", known_sd, "positive")
        self._n = 0
        self._average = 0.0
        self._log_peak = 0.0  # The log likelihood at its maximum.

    def __repr__(self) -> str:
        return f"<NormalNormal: Normal(mean={self.mean():.10g}, sd={self.std():.7g})>"

    def update(self, values: ArrayLike | None = None, *, mean: float | None = None, n: int | None = None) -> Self:
        """Add `values`, or only their `mean` and number `n`; the evidence is then that of the mean."""
        log_unit = math.log(self.known_sd) + math.log(math.tau) / 2
        if values is not None and mean is None and n is None:
            y = numbers("values", values)
            if not y.size:
                return self
            n, mean = y.size, float(y.mean())
            log_peak = -n * log_unit - float((((y - mean) / self.known_sd) ** 2).sum()) / 2
        elif values is None and mean is not None and n is not None:
            n, mean = whole_number("n", n, 1), number("mean", mean)
            log_peak = math.log(n) / 2 - log_unit
        else:
            raise InputError("Give either the values, or their mean and n.")
        share, shift = n / (self._n + n), mean - self._average
        between = self._n * share * (shift / self.known_sd) ** 2 if self._n else 0.0
        return self._updated(
            _n=self._n + n,
            _average=self._average + share * shift,
            _log_peak=self._log_peak + log_peak - between / 2,
        )

    def mean(self) -> float:
        if not self._n:
            return self.prior_mean
        spread = math.hypot(self.prior_sd, self._standard_error)
        return self._average * (self.prior_sd / spread) ** 2 + self.prior_mean * (self._standard_error / spread) ** 2

    def std(self) -> float:
        return 1 / math.hypot(1 / self.prior_sd, math.sqrt(self._n) / self.known_sd)

    @property
    def _standard_error(self) -> float:
        return self.known_sd / math.sqrt(self._n)

    @property
    def marginals(self) -> dict[str, Any]:
        return {"mean": stats.norm(self.mean(), self.std())}

    @property
    def log_evidence(self) -> float:
        if not self._n:
            return 0.0
        spread = math.hypot(self.prior_sd, self._standard_error)
        surprise = (self._average - self.prior_mean) / spread
        return self._log_peak + math.log(self._standard_error / spread) - surprise * surprise / 2

    def predictive(self) -> Any:
        """The next value."""
        return stats.norm(self.mean(), math.hypot(self.std(), self.known_sd))

    def mode(self) -> float:
        return self.mean()

    def mle(self) -> float:
        require_data(self._n)
        return self._average

    def as_prior(self) -> Self:
        return type(self)(self.mean(), self.std(), self.known_sd)

    def _likelihoods(self) -> dict[str, Any]:
        return {"mean": stats.norm(self._average, self._standard_error)}

    @property
    def _sampling_model(self) -> str:
        return f"NormalNormal with known_sd {self.known_sd}"
