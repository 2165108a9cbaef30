"""Modes that have no finite maximum, or that the survey missed, recognised from chains that stay apart."""

import numpy as np

from stanchion.core.arrays import Array
from stanchion.nuts.modes.laplace import LARGEST_DIMENSION, Peak, massless_depth, peak_of_draws

# Two chains are apart if some coordinate's means differ by this many of their summed standard deviations.
SEPARATION = 3.0


def separate_groups(points: Array, log_densities: Array) -> list[Peak]:
    """A Gaussian for each group of overlapping chains, from (chain, draw, dim) points and their log densities."""
    means, spreads = points.mean(axis=1), points.std(axis=1)
    moving = np.flatnonzero(spreads.min(axis=1) > 0)
    if points.shape[2] > LARGEST_DIMENSION or points.shape[1] < 10:
        return []
    groups: list[list[int]] = []
    for chain in moving.tolist():
        near = (np.abs(means - means[chain]) < SEPARATION * (spreads + spreads[chain])).all(axis=1)
        joined = [group for group in groups if near[group].any()]
        groups = [group for group in groups if group not in joined] + [[chain, *(c for g in joined for c in g)]]
    return [peak_of_draws(np.concatenate(points[group]), log_densities[group]) for group in groups]


def weighable(groups: list[Peak]) -> list[Peak]:
    """The groups that may hold mass, heaviest first. A pilot is too short to judge their volumes by."""
    lowest = max(group.log_density for group in groups) - massless_depth(len(groups[0].point))
    return sorted((group for group in groups if group.log_density > lowest), key=lambda group: -group.log_mass)
