"""Changes of variables that bring a target nearer to the shape of a proposal.

A shear straightens a curved ridge: it replaces x[j] by x[j] - curve (x[i] - centre)^2, with i != j. It is
invertible and its Jacobian is 1, so a sampler may work in the straightened coordinates with no correction.

A marginal transform makes one coordinate more nearly normal: as u = (x - centre) / scale, it becomes
sinh(tail asinh(u) - skew) (Jones and Pewsey, 2009), shifted and scaled so that the centre stays put with
slope 1. A tail below 1 draws heavy tails in.
"""

import itertools
from dataclasses import dataclass

import numpy as np

from stanchion.core.arrays import Array

# A shear must explain this share of a coordinate's conditional variance.
LEAST_SHARE = 0.1
# The tails and skews that are tried.
GRID = np.array(list(itertools.product((1, 0.5, 0.65, 0.8, 1.3), (0, -0.6, -0.4, -0.25, -0.12, 0.12, 0.25, 0.4, 0.6))))
ORDER_STATISTICS = 200
# A coordinate is left alone unless its map gains this much log likelihood over all the draws, and per draw.
LEAST_TOTAL_GAIN, LEAST_GAIN = 4.0, 0.005


@dataclass(frozen=True, eq=False)
class Shears:
    """Shears applied in order, each a row (i, j, centre, curve), along orthonormal `axes` if given."""

    rows: tuple[tuple[float, ...], ...] = ()
    axes: Array | None = None

    def straighten(self, points: Array) -> Array:
        return _sheared(points if self.axes is None else points @ self.axes, self.rows, -1)

    def restore(self, points: Array) -> Array:
        points = _sheared(points, self.rows[::-1], 1)
        return points if self.axes is None else points @ self.axes.T


def _sheared(points: Array, rows: tuple[tuple[float, ...], ...], sign: int) -> Array:
    if rows:
        points = points.copy()
    for source, target, centre, curve in rows:
        points[..., int(target)] += sign * curve * (points[..., int(source)] - centre) ** 2
    return points


def fit_shears(points: Array, effective: float) -> Shears:
    """Shears for points worth `effective` draws, along the principal axes if that is clearly better."""
    count, dim = points.shape
    if dim < 2 or count < 10 * dim or not np.ptp(points, axis=0).all():
        return Shears()
    least = max(LEAST_SHARE, min(0.5, 20 / effective))
    axes = np.linalg.eigh(np.cov(points.T))[1]
    (plain, left), (turned, turned_left) = _greedy(points, least), _greedy(points @ axes, least)
    return Shears(turned, axes) if turned_left < 0.8 * left else Shears(plain)


def _greedy(points: Array, least: float) -> tuple[tuple[tuple[float, ...], ...], float]:
    """Add the shear that most shrinks the covariance, while any is worthwhile. Also return that shrinkage."""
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
        # The moments hold the original squares, so a coordinate is either sheared or shears others.
        allowed[:, target] = allowed[source] = allowed[target, source] = False
        rows.append((source, target, centre[source], curve * scale[target] / scale[source] ** 2))
    return tuple(tuple(map(float, row)) for row in rows), shrinkage


@dataclass(frozen=True, eq=False)
class MarginalTransform:
    """`table` has a column (coordinate, centre, scale, tail, skew) for each coordinate that is mapped."""

    table: Array

    def normalise(self, points: Array) -> tuple[Array, Array]:
        """The mapped (n, dim) points, and the log Jacobian of each."""
        columns, centre, scale, tail, skew = self.table[0].astype(int), *self.table[1:]
        mapped, log_slopes = _mapped((points[:, columns] - centre) / scale, tail, skew)
        points = points.copy()
        points[:, columns] = centre + scale * mapped
        return points, log_slopes.sum(axis=1)

    def restore(self, points: Array) -> Array:
        columns, centre, scale, tail, skew = self.table[0].astype(int), *self.table[1:]
        raw = (points[:, columns] - centre) / scale * (tail * np.cosh(skew)) - np.sinh(skew)
        points = points.copy()
        points[:, columns] = centre + scale * np.sinh((np.arcsinh(raw) + skew) / tail)
        return points


def _mapped(standard: Array, tail: Array, skew: Array) -> tuple[Array, Array]:
    raw = np.sinh(tail * np.arcsinh(standard) - skew)
    log_slopes = np.log((1 + raw**2) / (1 + standard**2)) / 2 - np.log(np.cosh(skew))
    return (raw + np.sinh(skew)) / (tail * np.cosh(skew)), log_slopes


def fit_marginal_transform(points: Array, effective: float) -> MarginalTransform | None:
    """The likeliest map on a grid for each coordinate of points that are worth `effective` draws."""
    ranks = (np.arange(ORDER_STATISTICS) + 0.5) / ORDER_STATISTICS
    ordered = np.sort(points, axis=0)[(ranks * len(points)).astype(int)]
    low, centre, high = ordered[(np.array([0.16, 0.5, 0.84]) * ORDER_STATISTICS).astype(int)]
    scale = (high - low) / 2
    mapped, log_slopes = _mapped((ordered - centre) / scale, *GRID.T[:, :, None, None])
    likelihoods = log_slopes.mean(axis=1) - np.log(mapped.std(axis=1))
    gains = np.nan_to_num(likelihoods - likelihoods[0])
    useful = gains.max(axis=0) > max(LEAST_GAIN, LEAST_TOTAL_GAIN / effective)
    table = np.vstack([np.arange(len(centre)), centre, scale, GRID[gains.argmax(axis=0)].T])
    return MarginalTransform(table[:, useful]) if useful.any() else None
