"""The batched log density that surveys, samplers and quadrature work on."""

from typing import Protocol

import numpy as np

from stanchion.core.arrays import Array
from stanchion.core.budget import Budget

# No posterior lies this far out, and squares of such numbers still fit in a float.
FARTHEST = 1e100


class Density(Protocol):
    """An unnormalised density over all of R^dim. Bounds are transformed away, Jacobian included."""

    @property
    def dim(self) -> int: ...

    def log_density(self, points: Array) -> Array:
        """Map (n, dim) points to (n,) log densities: -inf where a point is rejected, never NaN."""

    def constrain(self, points: Array) -> dict[str, Array]:
        """Map (n, dim) points to the named parameters, each (n, *shape), on the user's scale."""


class BudgetedDensity:
    """A density that is charged to `budget`, and is -inf beyond FARTHEST without being asked."""

    def __init__(self, density: Density, budget: Budget) -> None:
        self.density, self.budget = density, budget
        self.dim, self.constrain = density.dim, density.constrain

    def log_density(self, points: Array) -> Array:
        if np.abs(points).max() < FARTHEST:
            return self.budget.evaluate(self.density.log_density, points)
        log_densities = np.full(len(points), -np.inf)
        inside = np.abs(points).max(axis=1) < FARTHEST
        self.budget.spent += len(points) - int(inside.sum())
        if inside.any():
            log_densities[inside] = self.log_density(points[inside])
        return log_densities


def parameters_at(density: Density, point: Array) -> dict[str, Array]:
    """The named parameters at one (dim,) point."""
    return {name: values[0] for name, values in density.constrain(point[None]).items()}
