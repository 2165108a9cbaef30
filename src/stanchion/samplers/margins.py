"""Maps that make single coordinates more nearly normal, for the independence proposal.

A coordinate x, as u = (x - centre) / scale, becomes sinh(tail asinh(u) - skew) (Jones and Pewsey, 2009),
shifted and scaled so that the centre stays put with slope 1. A tail below 1 draws heavy tails in.
"""

import itertools
from dataclasses import dataclass

import numpy as np

from stanchion.core.arrays import Array

GRID = np.array(list(itertools.product((1, 0.5, 0.65, 0.8, 1.3), (0, -0.6, -0.4, -0.25, -0.12, 0.12, 0.25, 0.4, 0.6))))
ORDER_STATISTICS = 200
# A coordinate is left alone unless its map gains this much log likelihood over all the draws, and per draw.
LEAST_TOTAL_GAIN, LEAST_GAIN = 4.0, 0.005


@dataclass(frozen=True, eq=False)
class Margins:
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


def fit_margins(points: Array, effective: float) -> Margins | None:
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
    return Margins(table[:, useful]) if useful.any() else None
