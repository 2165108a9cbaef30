"""Proportions from counts.

With p ~ Dirichlet(a) and counts ~ Multinomial(n, p), the posterior is Dirichlet(a + counts). Beta-Binomial
is the case of two categories. The evidence is the probability of the pooled counts, given their total.
"""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import special, stats

from stanchion.core.arguments import matched, number, numbers, whole_number
from stanchion.core.arrays import Array
from stanchion.core.errors import ComputationError, InputError
from stanchion.exact.conjugate.family import Family, JointFamily, log_multichoose, require_data
from stanchion.exact.marginals import dirichlet_marginals


class BetaBinomial(Family):
    """A Beta(prior_alpha, prior_beta) prior on the chance of success."""

    def __init__(self, prior_alpha: float, prior_beta: float) -> None:
        self.prior_alpha = number("prior_alpha", prior_alpha, "positive")
        self.prior_beta = number("prior_beta", prior_beta, "positive")
        self._successes = self._failures = 0.0

    def __repr__(self) -> str:
        return f"<BetaBinomial: Beta(alpha={self.alpha:.10g}, beta={self.beta:.10g})>"

    def update(self, successes: ArrayLike, trials: ArrayLike) -> Self:
        """Add `successes` out of `trials`. For a list of successes, one number of trials applies to each."""
        wins = numbers("successes", successes, "a count")
        losses = matched("trials", numbers("trials", trials, "a count"), "successes", wins) - wins
        if (losses < 0).any():
            worst = losses.argmin()
            raise InputError(
                f"{wins.flat[worst]:.0f} successes cannot come from {(wins + losses).flat[worst]:.0f} trials."
            )
        return self._updated(
            _successes=self._successes + float(wins.sum()), _failures=self._failures + float(losses.sum())
        )

    @property
    def alpha(self) -> float:
        return self.prior_alpha + self._successes

    @property
    def beta(self) -> float:
        return self.prior_beta + self._failures

    @property
    def marginals(self) -> dict[str, Any]:
        return {"probability": stats.beta(self.alpha, self.beta)}

    @property
    def log_evidence(self) -> float:
        prior = np.array([self.prior_alpha, self.prior_beta])
        return _log_evidence(prior, np.array([self._successes, self._failures]))

    def predictive(self, trials: int = 1) -> Any:
        """The number of successes in `trials` more trials."""
        return stats.betabinom(whole_number("trials", trials, 0), self.alpha, self.beta)

    def mode(self) -> float:
        return float(_mode(np.array([self.alpha, self.beta]))[0])

    def mle(self) -> float:
        require_data(trials := self._successes + self._failures)
        return self._successes / trials

    def as_prior(self) -> Self:
        return type(self)(self.alpha, self.beta)

    def _likelihoods(self) -> dict[str, Any]:
        return {"probability": stats.beta(self._successes + 1, self._failures + 1)}


class DirichletMultinomial(JointFamily):
    """A Dirichlet(prior_concentration) prior on the chances of two or more categories."""

    def __init__(self, prior_concentration: ArrayLike) -> None:
        self.prior_concentration = numbers("prior_concentration", prior_concentration, "positive")
        if self.prior_concentration.size < 2:
            raise InputError("prior_concentration needs a value for each of at least two categories.")
        self._counts = np.zeros_like(self.prior_concentration)

    def __repr__(self) -> str:
        return f"<DirichletMultinomial: Dirichlet(concentration={self.concentration})>"

    def update(self, counts: ArrayLike) -> Self:
        """Add a count for each category, or a table with a row of them for each batch."""
        rows = np.atleast_2d(numbers("counts", counts, "a count", most_dims=2))
        if rows.shape[1] != len(self._counts):
            raise InputError(f"counts needs a value for each of {len(self._counts)} categories, not {rows.shape[1]}.")
        return self._updated(_counts=self._counts + rows.sum(axis=0))

    @property
    def concentration(self) -> Array:
        return self.prior_concentration + self._counts

    @property
    def distribution(self) -> Any:
        return stats.dirichlet(self.concentration)

    @property
    def marginals(self) -> dict[str, Any]:
        return {"probability": dirichlet_marginals(self.concentration)}

    @property
    def log_evidence(self) -> float:
        return _log_evidence(self.prior_concentration, self._counts)

    def predictive(self, trials: int = 1) -> Any:
        """The counts in `trials` more trials."""
        return stats.dirichlet_multinomial(self.concentration, whole_number("trials", trials, 1))

    def mle(self) -> Array:
        require_data(self._counts.sum())
        return self._counts / self._counts.sum()

    def as_prior(self) -> Self:
        return type(self)(self.concentration)

    def _likelihoods(self) -> dict[str, Any]:
        return {"probability": stats.beta(self._counts + 1, self._counts.sum() - self._counts + 1)}

    @property
    def _sampling_model(self) -> str:
        return f"DirichletMultinomial with {len(self._counts)} categories"

    @classmethod
    def _pooled_mode(cls, families: Sequence[Self], shares: Array) -> Array:
        return _mode(shares @ [family.concentration for family in families])

    def _log_density(self, point: Array) -> float:
        a = self.concentration
        return float(special.xlogy(a - 1, point).sum() + special.gammaln(a.sum()) - special.gammaln(a).sum())


def _log_evidence(prior: Array, counts: Array) -> float:
    return float(log_multichoose(prior, counts).sum() - log_multichoose(prior.sum(), counts.sum()))


def _mode(concentration: Array) -> Array:
    """A share whose concentration is under 1 has its mode at 0, where the density is infinite."""
    excess = np.maximum(concentration - 1, 0)
    if excess.any():
        return excess / excess.sum()
    if (concentration == 1).sum() == 1:
        return (concentration == 1).astype(float)
    raise ComputationError("There is no single mode: the density is flat, or infinite at several edges.")
