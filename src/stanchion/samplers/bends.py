"""A change of variables that straightens curved ridges.

One bend replaces x[j] by x[j] - curve (x[i] - centre)^2, with i != j. It is invertible and its
Jacobian is 1, so a sampler may work in the straightened coordinates with no correction.
"""

from dataclasses import dataclass

import numpy as np

from stanchion.core.arrays import Array
from stanchion.core.density import Density

# A bend must explain this share of a coordinate's conditional variance.
LEAST_SHARE = 0.1


@dataclass(frozen=True, eq=False)
class Bends:
    """Bends applied in order, each a row (i, j, centre, curve), along orthonormal `axes` if given."""

    rows: tuple[tuple[float, ...], ...] = ()
    axes: Array | None = None

    def straighten(self, points: Array) -> Array:
        return _sheared(points if self.axes is None else points @ self.axes, self.rows, -1)

    def restore(self, points: Array) -> Array:
        points = _sheared(points, self.rows[::-1], 1)
        return points if self.axes is None else points @ self.axes.T


@dataclass(frozen=True)
class Straightened:
    """A density in straightened coordinates."""

    density: Density
    bends: Bends

    def __call__(self, points: Array) -> Array:
        return self.density.log_density(self.bends.restore(points))


def _sheared(points: Array, rows: tuple[tuple[float, ...], ...], sign: int) -> Array:
    if rows:
        points = points.copy()
    for source, target, centre, curve in rows:
        points[..., int(target)] += sign * curve * (points[..., int(source)] - centre) ** 2
    return points


def fit_bends(points: Array, effective: float) -> Bends:
    """Bends for points worth `effective` draws, along the principal axes if that is clearly better."""
    count, dim = points.shape
    if dim < 2 or count < 10 * dim or not np.ptp(points, axis=0).all():
        return Bends()
    least = max(LEAST_SHARE, min(0.5, 20 / effective))
    axes = np.linalg.eigh(np.cov(points.T))[1]
    (plain, left), (turned, turned_left) = _greedy(points, least), _greedy(points @ axes, least)
    return Bends(turned, axes) if turned_left < 0.8 * left else Bends(plain)


def _greedy(points: Array, least: float) -> tuple[tuple[tuple[float, ...], ...], float]:
    """Add the bend that most shrinks the covariance, while any is worthwhile. Also return that shrinkage."""
    dim = points.shape[1]
    centre, scale = points.mean(axis=0), points.std(axis=0) + 1e-300
    standard = (points - centre) / scale
    # Without these weights, one far draw from a heavy tail would look like a curve.
    weights = 1 / np.maximum(1, np.mean(standard**2, axis=1) / 4) ** 2
    columns = np.hstack([standard, standard**2])
    columns = (columns - weights @ columns / weights.sum()) * np.sqrt(weights / weights.sum())[:, None]
    moments = columns.T @ columns
    allowed = ~np.eye(dim, dtype=bool)
    rows, shrinkage = [], 1.0
    for _ in range(2 * dim):
        precision = np.linalg.inv(moments[:dim, :dim] + 1e-12 * np.eye(dim))
        slopes = precision @ moments[:dim, dim:]
        unexplained = np.diag(moments)[dim:] - np.sum(slopes * moments[:dim, dim:], axis=0)
        # Entry (j, i) concerns coordinate j and the square of i, given every coordinate but j.
        covariance = slopes / np.diag(precision)[:, None]
        variance = np.maximum(unexplained, 1e-12) + slopes * covariance
        shares = slopes * covariance / variance
        # Coordinates that all follow one square stand in for it, and hide it from that conditional share.
        alone = moments[:dim, dim:] ** 2 / np.outer(np.diag(moments)[:dim], np.diag(moments)[dim:])
        shares *= allowed & ((shares > least) | ((alone > 2 * least) & (shares > least / dim)))
        target, source = np.unravel_index(shares.argmax(), shares.shape)
        if not shares[target, source] > 0:
            break
        shrinkage *= 1 - shares[target, source]
        curve = covariance[target, source] / variance[target, source]
        moments[target] -= curve * moments[dim + source]
        moments[:, target] -= curve * moments[:, dim + source]
        # The moments hold the original squares, so a coordinate is either bent or bends others.
        allowed[:, target] = allowed[source] = allowed[target, source] = False
        rows.append((source, target, centre[source], curve * scale[target] / scale[source] ** 2))
    return tuple(tuple(map(float, row)) for row in rows), shrinkage
