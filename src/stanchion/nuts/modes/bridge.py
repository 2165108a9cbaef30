"""The mass of one mode by bridge sampling (Meng and Wong, 1996), with Frühwirth-Schnatter's (2004) error."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from stanchion.core.arrays import Array
from stanchion.diagnostics.convergence import ess_mean
from stanchion.nuts.modes.laplace import Peak

DEGREES_OF_FREEDOM = (1, 2, 4, 10, 30, 300)
MOST_PROPOSALS = 20_000


@dataclass(frozen=True, eq=False)
class StudentT:
    """A multivariate t with the location and scale of `shape`."""

    shape: Peak
    freedom: float

    def log_density(self, points: Array) -> Array:
        return _radial(self.shape.distances(points), self.freedom, len(self.shape.point)) - self.shape.log_volume

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        normals = rng.standard_normal((count, len(self.shape.point)))
        precisions = rng.chisquare(self.freedom, (count, 1)) / self.freedom
        return self.shape.point + normals @ self.shape.root.T / np.sqrt(precisions)


def _radial(distances: Array, freedom: float, dim: int) -> Array:
    constant = math.lgamma((freedom + dim) / 2) - math.lgamma(freedom / 2) - dim / 2 * math.log(freedom * math.pi)
    return constant - (freedom + dim) / 2 * np.log1p(distances / freedom)


def fit_student(points: Array, start: Peak) -> StudentT:
    """Fit by reweighting, so that a heavy tail does not decide the scale; `start` counts for dim draws."""
    count, dim = points.shape
    shape, freedom = start, 4
    for _ in range(4):
        distances = shape.distances(points)
        freedom = max(DEGREES_OF_FREEDOM, key=lambda choice: _radial(distances, choice, dim).sum())
        weights = (freedom + dim) / (freedom + distances)
        centre = weights @ points / weights.sum()
        white = np.linalg.solve(start.root, (points - centre).T)
        scatter = (count * (white * weights) @ white.T / weights.sum() + dim * np.eye(dim)) / (count + dim)
        shape = Peak(centre, start.log_density, start.root @ np.linalg.cholesky(scatter))
    return StudentT(shape, freedom)


def log_mass(
    log_density: Callable[[Array], Array],
    draws: Array,
    log_densities: Array,
    proposal: StudentT,
    rng: np.random.Generator,
) -> tuple[float, float]:
    """The log integral of a density and its relative error, from its (n, dim) draws and their log densities.

    The proposal must not have been fitted to these draws. With no draws this is importance sampling.
    """
    proposed = proposal.draw(min(max(2 * len(draws), 2000), MOST_PROPOSALS), rng)
    outer = log_density(proposed) - proposal.log_density(proposed)
    if not np.isfinite(outer).any():
        return -np.inf, 1.0
    if not len(draws):
        ratios = np.exp(outer - outer.max())
        return float(outer.max() + np.log(ratios.mean())), float(ratios.std() / ratios.mean() / np.sqrt(len(ratios)))
    inner = log_densities - proposal.log_density(draws)
    effective = float(np.fmin(ess_mean(inner[None]), len(draws)))
    odds = np.log(effective / len(proposed))
    estimate = float(np.median(inner))
    for _ in range(200):
        above = np.exp(-np.logaddexp(odds, estimate - outer))
        below = np.exp(-np.logaddexp(odds + inner - estimate, 0))
        change = float(np.log(above.mean() / below.mean()))
        estimate += change
        if not abs(change) > 1e-7:
            break
    inner_ess = float(np.fmin(ess_mean(below[None]), len(draws)))
    variance = above.var() / above.mean() ** 2 / len(above) + below.var() / below.mean() ** 2 / inner_ess
    return estimate, math.sqrt(variance)
