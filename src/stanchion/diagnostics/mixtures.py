"""Monte Carlo error for draws assembled from separately sampled modes.

An estimate is the sum of w_k m_k over modes, where m_k is the mean within mode k and w_k = Z_k / sum(Z).
Its variance is the sum of w_k^2 (var(m_k) + (m_k - m)^2 r_k^2), where r_k is the relative error of the mass
Z_k. The effective sample size is the posterior variance divided by that.
"""

from dataclasses import dataclass

import numpy as np

from stanchion.core.arrays import Array
from stanchion.diagnostics.convergence import TAIL_PROBABILITIES, ess_mean, normal_scores


@dataclass(frozen=True, eq=False)
class Strata:
    """`modes` gives each draw's mode as (chain, draw); the other two have an entry for each mode."""

    modes: Array
    weights: Array
    relative_errors: Array

    def ess_mean(self, draws: Array) -> Array:
        draws = np.asarray(draws, dtype=float)
        overall = draws.mean(axis=(0, 1))
        variance = np.zeros_like(overall)
        for mode, (weight, error) in enumerate(zip(self.weights, self.relative_errors, strict=True)):
            members = self.modes == mode
            if not (count := int(members.sum())):
                continue
            inside, shortest = draws[members], int(members.sum(axis=1).min())
            ess = ess_mean(np.stack([chain[own][:shortest] for chain, own in zip(draws, members, strict=True)]))
            rounding = (count / members.size - weight) ** 2  # Draws come in whole numbers.
            variance += weight**2 * inside.var(axis=0) / np.where(np.isnan(ess), count, ess)
            variance += ((weight * error) ** 2 + rounding) * (inside.mean(axis=0) - overall) ** 2
        with np.errstate(invalid="ignore", divide="ignore"):
            return draws.var(axis=(0, 1)) / variance

    def ess_bulk_and_tail(self, draws: Array) -> tuple[Array, Array]:
        low, high = (self.ess_mean(draws <= q) for q in np.quantile(draws, TAIL_PROBABILITIES, axis=(0, 1)))
        return self.ess_mean(normal_scores(draws)), np.fmin(low, high)


def weight_errors(weights: Array, relative_errors: Array) -> Array:
    """The standard error of each weight, from the relative errors of the masses."""
    return weights * np.sqrt((np.eye(len(weights)) - weights) ** 2 @ relative_errors**2)
