"""The batched log density that surveys, samplers and quadrature work on."""

from typing import Protocol

from stanchion.core.arrays import Array


class Density(Protocol):
    """An unnormalised density over all of R^dim. Bounds are transformed away, Jacobian included."""

    @property
    def dim(self) -> int: ...

    def log_density(self, points: Array) -> Array:
        """Map (n, dim) points to (n,) log densities: -inf where a point is rejected, never NaN."""

    def constrain(self, points: Array) -> dict[str, Array]:
        """Map (n, dim) points to the named parameters, each (n, *shape), on the user's scale."""


def parameters_at(density: Density, point: Array) -> dict[str, Array]:
    """The named parameters at one (dim,) point."""
    return {name: values[0] for name, values in density.constrain(point[None]).items()}
