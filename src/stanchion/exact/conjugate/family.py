"""What every conjugate family shares.

A family is an unchanging record of a prior and the sufficient statistics of all the data seen. An update
pools statistics, so any sequence of updates equals one update with the same data.
"""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from scipy import special

from stanchion.core.arrays import Array, elements_named
from stanchion.core.errors import ComputationError, unknown_name
from stanchion.exact.distributions import Marginal
from stanchion.exact.intervals import equal_tailed, highest_density
from stanchion.exact.marginals import elements, scalar_marginals

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Family(ABC):
    """A conjugate prior and the data it has seen.

    Summaries are a number for a scalar parameter, an array or list for a vector, and a dict by name for
    a family with several parameters.
    """

    _prior: Self | None = None

    @abstractmethod
    def update(self, *args: Any, **kwargs: Any) -> Self:
        """Return the posterior after more data, leaving this one as it is."""

    @property
    @abstractmethod
    def marginals(self) -> Mapping[str, Any]:
        """The posterior of each parameter, as a frozen distribution (with array parameters for a vector)."""

    @property
    @abstractmethod
    def log_evidence(self) -> float:
        """The log probability, or log density, that the prior gave to all the data seen."""

    @abstractmethod
    def predictive(self, *args: Any, **kwargs: Any) -> Any:
        """The distribution of new data, averaged over the posterior."""

    @abstractmethod
    def mode(self) -> Any:
        """Where the joint posterior density is highest."""

    @abstractmethod
    def mle(self) -> Any:
        """The maximum-likelihood estimate, which ignores the prior."""

    @abstractmethod
    def as_prior(self) -> Self:
        """This posterior as a prior that has seen no data."""

    @abstractmethod
    def _likelihoods(self) -> Mapping[str, Any]:
        """Each parameter's (profile) likelihood scaled to unit area, where that area is finite."""

    @property
    def _sampling_model(self) -> str:
        """What two priors must share to be priors for the same data."""
        return type(self).__name__

    @property
    def prior(self) -> Self:
        """The family before any data."""
        return self._prior or self

    @property
    def distribution(self) -> Any:
        """The posterior, as a frozen scipy distribution."""
        return next(iter(self.marginals.values()))

    def marginal(self, name: str) -> Any:
        """The posterior of the parameter `name`."""
        if name not in (marginals := self.marginals):
            raise unknown_name("parameter", name, marginals)
        return marginals[name]

    def mean(self) -> Any:
        """The posterior mean."""
        return self._by_parameter(lambda _, marginal: plain(marginal.mean()))

    def std(self) -> Any:
        """The posterior standard deviation."""
        return self._by_parameter(lambda _, marginal: plain(marginal.std()))

    def interval(self, probability: float = 0.95) -> Any:
        """The equal-tailed interval, as (low, high)."""
        return self._by_element(lambda marginal: equal_tailed(marginal, probability))

    def hdi(self, probability: float = 0.95) -> Any:
        """The highest-density region, as a list of (low, high): just one, unless there are several peaks."""
        return self._by_element(lambda marginal: highest_density(marginal, probability))

    def plot(self, names: str | Sequence[str] | None = None) -> "Figure":
        """Draw prior, likelihood and posterior for the named parameters or elements, or for all."""
        from stanchion.exact.plots import updating_figure

        priors = _flattened(self.prior.marginals)
        if not names and not isinstance(names, str):
            names = [name for name in self.marginals if name != "variance"]
        shown = {name: priors[name] for name in elements_named("parameter", names, priors)}
        if self.prior is self:
            return updating_figure(shown, {}, {})
        return updating_figure(shown, _flattened(self._likelihoods()), _flattened(self.marginals))

    def _updated(self, **statistics: Any) -> Self:
        posterior = copy.copy(self)
        vars(posterior).update({"_prior": self.prior} | statistics)
        return posterior

    def _by_parameter(self, summarise: Callable[[str, Any], Any]) -> Any:
        summaries = {name: summarise(name, marginal) for name, marginal in self.marginals.items()}
        return summaries if len(summaries) > 1 else summaries.popitem()[1]

    def _by_element(self, summarise: Callable[[Marginal], Any]) -> Any:
        each = np.vectorize(summarise, otypes=[object])
        return self._by_parameter(lambda name, marginal: each(elements(name, marginal)).tolist())


class JointFamily(Family):
    """A family of several scalars, with the two steps that find the joint mode of a mixture."""

    def mode(self) -> Any:
        return self._pooled_mode([self], np.ones(1))

    @classmethod
    @abstractmethod
    def _pooled_mode(cls, families: Sequence[Self], shares: Array) -> Any:
        """The point that maximises the share-weighted sum of the families' log densities."""

    @abstractmethod
    def _log_density(self, point: Any) -> float:
        """The joint log density at a point of the form that `mode` returns."""


def plain(value: Any) -> Any:
    """A Python float for a scalar, and an array otherwise."""
    return np.asarray(value) if np.ndim(value) else float(value)


def require_data(amount: float) -> None:
    """Refuse a maximum-likelihood estimate from nothing."""
    if not amount:
        raise ComputationError("There is no maximum-likelihood estimate without data. Call update() first.")


def log_multichoose(a: Any, k: Any) -> Any:
    """log[Gamma(a + k) / (Gamma(a) k!)], without the cancellation of log-gammas when k or a is huge."""
    return np.where(k > 0, -np.log(a + k) - special.betaln(a, k + 1), 0.0)


def _flattened(marginals: Mapping[str, Any]) -> dict[str, Marginal]:
    return {key: part for name, whole in marginals.items() for key, part in scalar_marginals(name, whole).items()}
