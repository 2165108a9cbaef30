"""The density as quadrature sees it: counted, and with a range to search along each axis."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from stanchion.core.arrays import Array
from stanchion.core.budget import Budget
from stanchion.core.density import Density
from stanchion.core.errors import ComputationError, InputError
from stanchion.exact.quadrature.peaks import FARTHEST

type LogDensity = Callable[[Array], Array]

_REACH = 1e3  # Probes are dense out to twice this, and sparse from there to the horizon.
_HORIZON = 1e12
_SAFE = 20.0
_BOUNDED_HORIZON = 45.0  # On a log or logit scale; densities are mostly rounding error beyond it.


class CountedDensity:
    """A log density that is charged to `budget`, and gives up after `most` evaluations. It is -inf beyond `fence`."""

    def __init__(self, log_density: LogDensity, budget: Budget, most: int, fence: Array) -> None:
        self._log_density, self._budget, self.fence = log_density, budget, fence
        self._allowed, self._spent_before = min(most, max(budget.left, 0)), budget.spent

    @property
    def evaluations(self) -> int:
        return self._budget.spent - self._spent_before

    def __call__(self, points: Array) -> Array:
        if not len(points):
            return np.empty(0)
        if self.evaluations + len(points) > self._allowed:
            raise ComputationError(
                f"Quadrature did not converge in {self._allowed:,.0f} evaluations. The density may be improper or "
                "noisy; if it only has very many modes, raise max_evaluations."
            )
        log_densities = self._budget.evaluate(self._batch, points)
        # +inf comes from a parameter that has been rounded onto its bound; `lost_mass` accounts for it.
        usable = (log_densities < np.inf) & (np.abs(points) <= self.fence).all(axis=1)
        return np.where(usable, log_densities, -np.inf)

    def _batch(self, points: Array) -> Array:
        log_densities = np.asarray(self._log_density(points), dtype=float)
        if log_densities.shape != (len(points),):
            raise InputError(f"The log density of {len(points)} points has shape {log_densities.shape}.")
        return log_densities


@dataclass(frozen=True)
class Axis:
    """Where to look along one unconstrained coordinate."""

    nearest: float
    reach: float
    horizon: float

    @property
    def bounded(self) -> bool:
        return self.horizon == self.reach

    def probes(self, step: float, far_step: float) -> Array:
        """Positions a fraction `step` of their size apart within reach, and `far_step` beyond it."""
        dense = self.nearest * np.sinh(np.arange(step, np.arcsinh(self.reach / self.nearest) + step, step))
        sparse = dense[-1] * np.exp(np.arange(far_step, np.log(self.horizon / dense[-1]) + far_step, far_step))
        return np.r_[-sparse[::-1], -dense[::-1], 0, dense, sparse]


def axes_of(density: Density, magnitudes: Array) -> list[Axis]:
    """Search widely along an axis that some parameter follows linearly, and less far along a bounded one."""
    largest = min(magnitudes.max(initial=_REACH), FARTHEST / 1e6)
    nearest = max(magnitudes[magnitudes > 0].min(initial=1.0), 1e-12)
    axes = []
    for unit in np.eye(density.dim):
        steps = np.diff(columns(density, 0.3 + np.outer([-10, 0, 10], unit)), axis=0)
        if (np.isclose(steps[0], steps[1], rtol=1e-3, atol=0) & (steps[0] != 0)).any() or not (np.abs(steps) > 0).any():
            axes.append(Axis(nearest, 2 * largest, max(_HORIZON, 1e3 * largest)))
        else:
            limit = max(_BOUNDED_HORIZON, np.log(largest) + 5)
            axes.append(Axis(1.0, limit, limit))
    return axes


def fence_of(density: LogDensity, axes: list[Axis]) -> Array:
    """How far each coordinate may go before rounding error in the density could pass for mass.

    At a shape parameter of 1e15, say, log-gammas cancel and leave noise far above the true log density.
    """
    bounded = np.array([axis.bounded for axis in axes])
    fence = np.full(len(axes), np.inf)
    if not bounded.any():
        return fence
    grids = [np.arange(-axis.reach, axis.reach, 2.0) if axis.bounded else axis.probes(0.9, 7.0) for axis in axes]
    points = np.stack(np.meshgrid(*grids), axis=-1).reshape(-1, len(axes))
    log_densities, distance = density(points), np.abs(points[:, bounded]).max(axis=1)
    best = log_densities[distance < _SAFE].max()
    far = np.flatnonzero((distance >= _SAFE) & (log_densities > best - 1e4))
    before, after = (density(points[far] + step * bounded) for step in (-1e-9, 1e-9))
    noise = np.abs(before + after - 2 * log_densities[far])
    noisy = np.isfinite(noise) & (noise > 1e-3 + 1e-12 * np.abs(log_densities[far]))
    harmful = noisy & (log_densities[far] + noise > best - 30)
    if (harmful & (noise > 1)).any():
        fence[bounded] = distance[far][harmful].min()
    return fence


def columns(density: Density, points: Array) -> Array:
    """The constrained parameters at `points`, with a column for each scalar."""
    values = density.constrain(points).values()
    return np.hstack([np.reshape(value, (len(points), -1)) for value in values], dtype=float)


def out_of_range(density: Density, points: Array, axis: int) -> Array:
    """Whether each point is so far along `axis` that its parameters overflow, or round onto a bound."""
    moved = points.copy()
    moved[:, axis] *= 0.97
    here, there = columns(density, points), columns(density, moved)
    stuck = (np.abs(here - there) <= 32 * np.spacing(np.abs(here))).all(axis=1) & (np.abs(points[:, axis]) > 10)
    tiny = (np.abs(here) < 1 / FARTHEST) & (here != there) & (np.abs(points[:, [axis]]) > -np.log(1 / FARTHEST))
    return stuck | (tiny | (np.abs(here) > FARTHEST)).any(axis=1)
