"""Mixtures of multivariate Student-t distributions, which serve as proposals.

Component k is `means[k] + factors[k] @ t`, where t is spherical with `dof` degrees of freedom. With
probability `guard`, t is instead wider and heavier in the tails. That keeps target / proposal bounded where
the fit has seen no draws, which is where an independence sampler would otherwise stick.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.random import Generator

from stanchion.core.arrays import Array

GUARD_WIDTH = 1.5
GUARD_DOF = 3.0


def log_student(squares: Array, dof: float, dim: int, width: float = 1.0) -> Array:
    """The log density of a spherical Student-t at these squared distances from its centre."""
    spread = dof * width**2
    constant = math.lgamma((dof + dim) / 2) - math.lgamma(dof / 2) - dim / 2 * math.log(spread * math.pi)
    return constant - (dof + dim) / 2 * np.log1p(squares / spread)


def log_sum_exp(terms: Array) -> Array:
    """Sum over the first axis, in logs."""
    if len(terms) == 1:
        return terms[0]
    top = terms.max(axis=0)
    return top + np.log(np.exp(terms - top).sum(axis=0))


@dataclass(frozen=True, eq=False)
class Mixture:
    weights: Array
    means: Array
    factors: Array
    dof: float
    guard: float = 0.1

    @property
    def size(self) -> int:
        return len(self.weights)

    @property
    def dim(self) -> int:
        return self.means.shape[1]

    @cached_property
    def _whiteners(self) -> Array:
        return np.ascontiguousarray(np.linalg.inv(self.factors).mT)

    @cached_property
    def log_heights(self) -> Array:
        """Each component's log weight less its log volume, as a column."""
        return (np.log(self.weights) - np.linalg.slogdet(self.factors)[1])[:, None]

    @property
    def _guard_dof(self) -> float:
        return min(GUARD_DOF, self.dof / 2)

    def whitened(self, points: Array) -> Array:
        """The points in the frame of each component, as (component, n, dim)."""
        return (points - self.means[:, None]) @ self._whiteners

    def squares(self, points: Array) -> Array:
        """Squared Mahalanobis distances, as (component, n)."""
        whitened = self.whitened(points)
        return np.einsum("knd,knd->kn", whitened, whitened)

    def log_terms(self, points: Array) -> Array:
        """The log of each component's contribution to the density, as (component, n)."""
        squares = self.squares(points)
        body = log_student(squares, self.dof, self.dim)
        if self.guard:
            tails = log_student(squares, self._guard_dof, self.dim, GUARD_WIDTH)
            body = tails + np.log(self.guard + (1 - self.guard) * np.exp(body - tails))
        return body + self.log_heights

    def log_density(self, points: Array) -> Array:
        return log_sum_exp(self.log_terms(points))

    def draw(self, rng: Generator, count: int) -> Array:
        radii = np.sqrt(self.dof / rng.chisquare(self.dof, count))
        guarded = np.flatnonzero(rng.random(count) < self.guard)
        radii[guarded] = GUARD_WIDTH * np.sqrt(self._guard_dof / rng.chisquare(self._guard_dof, guarded.size))
        components, offsets = self._offsets(rng, count)
        return self.means[components] + radii[:, None] * offsets

    def steps(self, rng: Generator, count: int) -> Array:
        """Centred normal draws, each shaped like a random component. Their distribution is symmetric."""
        return self._offsets(rng, count)[1]

    def _offsets(self, rng: Generator, count: int) -> tuple[Array | int, Array]:
        noise = rng.standard_normal((count, self.dim))
        if self.size == 1:
            return 0, noise @ self.factors[0].T
        components = np.searchsorted(np.cumsum(self.weights[:-1]), rng.random(count))
        for component, factor in enumerate(self.factors):
            rows = np.flatnonzero(components == component)
            noise[rows] = noise[rows] @ factor.T
        return components, noise

    def envelope(self, width: float) -> "Mixture":
        """One heavy-tailed component, `width` times as wide as the whole mixture."""
        centre = self.weights @ self.means
        columns = np.concatenate([self.factors, (self.means - centre)[:, :, None]], axis=2)
        stacked = (np.sqrt(self.weights)[:, None, None] * columns).mT.reshape(-1, self.dim)
        factor = np.linalg.qr(stacked, mode="r").T
        return Mixture(np.ones(1), centre[None], width * factor[None], GUARD_DOF, guard=0)
