"""Targets with exact answers, and the two checks that every kernel and sampler goes through."""

from types import SimpleNamespace

import numpy as np
from scipy import stats

from stanchion.diagnostics.convergence import convergence, ess_mean
from stanchion.samplers.kernels import State

PROBABILITIES = np.array([0.05, 0.25, 0.5, 0.75, 0.95])
# In standard errors. Broken controls must be twice as far out.
LIMIT = 4.5
# Two independent, skewed coordinates: the logs of gamma variables.
SKEWED = [stats.loggamma(1.5), stats.loggamma(4)]


def skewed(points):
    return np.sum(np.array([1.5, 4]) * points - np.exp(points), axis=1)


def exact_state(rng, count):
    points = np.column_stack([marginal.rvs(count, random_state=rng) for marginal in SKEWED])
    return State(points, skewed(points))


def drift(kernel, rng, state, rows=None, steps=30):
    """How far a kernel moves independent exact draws from their distribution, in standard errors."""
    start = state.points[:rows].copy()
    with np.errstate(all="ignore"):
        for _ in range(steps):
            state, _ = kernel.step(rng, state)
    points = state.points[:rows]
    assert np.mean(np.any(points != start, axis=1)) > 0.9, "a kernel that stays put is trivially invariant"
    shares = np.array([np.mean(points[:, [k]] < m.ppf(PROBABILITIES), axis=0) for k, m in enumerate(SKEWED)])
    return np.max(np.abs(shares - PROBABILITIES) / np.sqrt(PROBABILITIES * (1 - PROBABILITIES) / len(points)))


def error(draws, exact):
    """The worst gap between (chain, draw) draws and a distribution's quantiles, in Monte Carlo errors."""
    cuts = exact.ppf(PROBABILITIES)
    cuts = cuts[exact.cdf(cuts) < 1]
    below, expected = draws[..., None] <= cuts, exact.cdf(cuts)
    gaps = np.abs(below.mean(axis=(0, 1)) - expected)
    return np.max(gaps / np.sqrt(expected * (1 - expected) / ess_mean(below)))


def converged(draws):
    r_hat, bulk, tail = convergence(draws)
    return bool(np.all(r_hat <= 1.01) and np.all(bulk >= 400) and np.all(tail >= 400))


def density_of(log_density, dim):
    return SimpleNamespace(dim=dim, log_density=log_density, constrain=lambda points: {"x": points})


def standard_normal(points):
    return -np.sum(points**2, axis=-1) / 2


def normal_mixture(weights, centres, widths):
    centres, widths = np.array(centres, dtype=float), np.array(widths, dtype=float)
    heights = np.log(weights) - centres.shape[1] * np.log(widths)
    return lambda x: np.logaddexp.reduce(heights + standard_normal(x[:, None] - centres) / widths**2, axis=1)
