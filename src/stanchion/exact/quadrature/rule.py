"""A finished quadrature rule: nodes and weights, with the error of any average taken over them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from stanchion.core.arrays import Array
from stanchion.exact.quadrature.clenshaw_curtis import WEIGHTS, Panels, interpolation_errors


@dataclass(frozen=True)
class Rule:
    """`outer` integrates along `axis`. In the plane, each of its nodes is an integral along the other axis.

    Those are the panels `inner`, whose `line` is the index of the node among all the outer nodes.
    """

    axis: int
    log_mass: float
    error: float
    outer: Panels
    inner: Panels | None = None

    @cached_property
    def outer_integrand(self) -> Array:
        return np.exp(self.outer.log_integrand - self.log_mass)

    @property
    def finest(self) -> Panels:
        return self.outer if self.inner is None else self.inner

    @cached_property
    def integrand(self) -> Array:
        """The normalised integrand on the finest panels, which WEIGHTS turns into probabilities."""
        if self.inner is None:
            return self.outer_integrand
        line = self.inner.line
        conditional = np.exp(self.inner.log_integrand - self.outer.log_densities.ravel()[line, None])
        return conditional * (self.outer_integrand * WEIGHTS).ravel()[line, None]

    def located(self, panel: Array, x: Array) -> Array:
        """The points at positions `x` on the given finest panels."""
        if self.inner is None:
            return x[:, None]
        return in_plane(self.axis, self.outer.points.ravel()[self.inner.line[panel]], x)

    @cached_property
    def held(self) -> Array:
        """Which nodes have any weight; `points` and `weights` list only these."""
        return self.integrand > 0

    @cached_property
    def points(self) -> Array:
        return self.located(np.nonzero(self.held)[0], self.finest.points[self.held])

    @cached_property
    def weights(self) -> Array:
        return (self.integrand * WEIGHTS)[self.held]

    @cached_property
    def typical(self) -> Array:
        """64 of the points, spread over the mass."""
        return self.points[np.searchsorted(np.cumsum(self.weights), np.linspace(0.001, 0.99, 64))]

    def average(self, values: Array) -> tuple[float, float]:
        """The integral of `values` at `points` against the normalised density, and its error."""
        integrand = np.zeros_like(self.integrand)
        integrand[self.held] = self.integrand[self.held] * values
        errors = [interpolation_errors(integrand), self.finest.tails(integrand)]
        if self.inner is not None:
            line, nodes = self.inner.line, self.outer.points
            signed, absolute = (
                np.bincount(line, part @ WEIGHTS, nodes.size).reshape(nodes.shape) / WEIGHTS
                for part in (integrand, np.abs(integrand))
            )
            # Tails count in absolute value: two infinite ones must not cancel.
            errors += [interpolation_errors(signed), self.outer.tails(absolute)]
        return float(self.weights @ values), float(sum(part.sum() for part in errors))


def in_plane(axis: int, along: Array, across: Array) -> Array:
    """The points whose coordinate `axis` is `along`, and whose other coordinate is `across`."""
    return np.column_stack([across, along] if axis else [along, across])
