"""Mixtures of multivariate Student-t distributions, which serve as proposals.

Component k is `means[k] + factors[k] @ t`, where t is spherical with `dofs[k]` degrees of freedom. One
time in ten, t is instead wider and heavier in the tails. That keeps target / proposal bounded where
the fit has seen no draws, which is where an independence sampler would otherwise stick.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.random import Generator

from stanchion.core.arrays import Array

GUARD_WIDTH = 1.5
GUARD_DOF = 4.0
GUARD_SHARE = 0.1


class Students:
    """Spherical Student-t densities as functions of squared distance, one for each row."""

    def __init__(self, dofs: Array, dim: int, width: Array | float = 1.0) -> None:
        self._spread, self._power = (dofs * width**2)[:, None], (dofs[:, None] + dim) / 2
        gammas = np.array([[math.lgamma((dof + dim) / 2) - math.lgamma(dof / 2)] for dof in dofs])
        self._constant = gammas - dim / 2 * np.log(self._spread * math.pi)

    def log_density(self, squares: Array) -> Array:
        return self._constant - self._power * np.log1p(squares / self._spread)


def log_sum_exp(terms: Array) -> Array:
    """Sum over the first axis, in logs."""
    if len(terms) == 1:
        return terms[0]
    top = terms.max(axis=0)
    return top + np.log(np.exp(terms - top).sum(axis=0))


@dataclass(frozen=True, eq=False)
class StudentMixture:
    weights: Array
    means: Array
    factors: Array
    dofs: Array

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
    def log_constants(self) -> Array:
        """Each component's log weight less its log volume, as a column."""
        return (np.log(self.weights) - np.linalg.slogdet(self.factors)[1])[:, None]

    @cached_property
    def _guard_dofs(self) -> Array:
        # In many dimensions a very far draw is almost never useful, and may land on a rounding artefact.
        return np.minimum(min(GUARD_DOF, 1 + self.dim / 2), self.dofs / 2)

    @cached_property
    def body(self) -> Students:
        return Students(self.dofs, self.dim)

    @cached_property
    def _guard(self) -> Students:
        return Students(self._guard_dofs, self.dim, GUARD_WIDTH)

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
        guard = self._guard.log_density(squares)
        ratio = np.exp(self.body.log_density(squares) - guard)
        return guard + np.log(GUARD_SHARE + (1 - GUARD_SHARE) * ratio) + self.log_constants

    def log_density(self, points: Array) -> Array:
        return log_sum_exp(self.log_terms(points))

    def draw(self, rng: Generator, count: int) -> Array:
        components, offsets = self._offsets(rng, count)
        guarded = rng.random(count) < GUARD_SHARE
        dofs = np.where(guarded, self._guard_dofs[components], self.dofs[components])
        radii = np.where(guarded, GUARD_WIDTH, 1) * np.sqrt(dofs / rng.chisquare(dofs))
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

    def envelope(self, width: float) -> "StudentMixture":
        """One heavy-tailed component, `width` times as wide as the whole mixture."""
        centre = self.weights @ self.means
        columns = np.concatenate([self.factors, (self.means - centre)[:, :, None]], axis=2)
        stacked = (np.sqrt(self.weights)[:, None, None] * columns).mT.reshape(-1, self.dim)
        factor = np.linalg.qr(stacked, mode="r").T
        return StudentMixture(np.ones(1), centre[None], width * factor[None], np.array([GUARD_DOF]))
