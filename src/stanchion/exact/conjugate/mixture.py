"""Finite mixtures of conjugate priors.

Under the prior sum_k w_k p_k, each component is updated as if it stood alone, and its weight becomes
proportional to w_k times its evidence.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from stanchion.core.arguments import numbers
from stanchion.core.arrays import Array
from stanchion.core.errors import InputError, listing
from stanchion.exact.conjugate.family import Family, JointFamily
from stanchion.exact.distributions import MixtureDistribution
from stanchion.exact.intervals import highest_point

_MODE_STEPS = 500


class Mixture(Family):
    """A weighted mixture of priors of one family. Weights are scaled to sum to 1, and equal by default.

    A component that has seen data enters as the posterior it has become.
    """

    def __init__(self, components: Sequence[Family], weights: ArrayLike | None = None) -> None:
        listed = isinstance(components, Sequence) and all(isinstance(part, Family) for part in components)
        if not listed or not components:
            raise InputError("components must be a list of conjugate families, such as BetaBinomial(2, 8).")
        given = np.ones(len(components)) if weights is None else numbers("weights", weights, "non-negative")
        if given.shape != (len(components),) or not given.any():
            raise InputError(f"weights needs a value for each of {len(components)} components, not all zero.")
        self.components: tuple[Family, ...] = ()
        log_weights: list[float] = []
        with np.errstate(divide="ignore"):
            for part, log_weight in zip(components, np.log(given), strict=True):
                prior = part.as_prior()
                if isinstance(prior, Mixture):
                    self.components += prior.components
                    log_weights.extend(log_weight + prior._log_prior)
                else:
                    self.components += (prior,)
                    log_weights.append(log_weight)
        self._log_prior: Array = special.log_softmax(log_weights)
        if len(models := dict.fromkeys(part._sampling_model for part in self.components)) > 1:
            raise InputError(f"The components must be priors for the same model, but include {listing(models)}.")

    def __repr__(self) -> str:
        parts = (f"{weight:.4g} {part}" for weight, part in zip(self.weights, self.components, strict=True))
        return f"<Mixture: {listing(parts)}>"

    def update(self, *args: Any, **kwargs: Any) -> Self:
        """Add data, given as for the components."""
        return self._updated(components=tuple(part.update(*args, **kwargs) for part in self.components))

    @property
    def _log_joint(self) -> Array:
        return self._log_prior + [part.log_evidence for part in self.components]

    @property
    def weights(self) -> Array:
        """The posterior probability of each component."""
        return special.softmax(self._log_joint)

    @property
    def log_evidence(self) -> float:
        return float(special.logsumexp(self._log_joint))

    @property
    def distribution(self) -> MixtureDistribution:
        return MixtureDistribution([part.distribution for part in self.components], self.weights)

    @property
    def marginals(self) -> dict[str, MixtureDistribution]:
        parts, weights = [part.marginals for part in self.components], self.weights
        return {name: MixtureDistribution([part[name] for part in parts], weights) for name in parts[0]}

    def predictive(self, *args: Any, **kwargs: Any) -> MixtureDistribution:
        """New data, described as for the components."""
        return MixtureDistribution([part.predictive(*args, **kwargs) for part in self.components], self.weights)

    def mode(self) -> Any:
        joint = [part for part in self.components if isinstance(part, JointFamily)]
        if not joint:
            return highest_point(self.distribution)
        held = self.weights > 0
        return _joint_mode([joint[index] for index in np.flatnonzero(held)], np.log(self.weights[held]))

    def mle(self) -> Any:
        return self.components[0].mle()

    def as_prior(self) -> Self:
        components = tuple(part.as_prior() for part in self.components)
        return self._updated(components=components, _log_prior=special.log_softmax(self._log_joint), _prior=None)

    def _likelihoods(self) -> Mapping[str, Any]:
        return self.components[0]._likelihoods()


def _joint_mode(parts: Sequence[JointFamily], log_weights: Array) -> Any:
    """Climb from each component's mode by expectation-maximisation, and keep the highest point."""
    summits = []
    for part in parts:
        point, log_density = part.mode(), -np.inf
        for _ in range(_MODE_STEPS):
            log_terms = log_weights + np.array([other._log_density(point) for other in parts])
            previous, log_density = log_density, special.logsumexp(log_terms)
            if not previous + 1e-14 < log_density < np.inf:
                break
            point = part._pooled_mode(parts, special.softmax(log_terms))
        summits.append((log_density, point))
    return max(summits, key=lambda summit: summit[0])[1]
