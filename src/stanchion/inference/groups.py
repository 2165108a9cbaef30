"""Modes that have no finite maximum, or that the survey missed, recognised from chains that stay apart."""

from collections.abc import Sequence

import numpy as np

from stanchion.core.arrays import Array
from stanchion.inference.peaks import LARGEST_DIMENSION, Peak, peak_of_draws
from stanchion.inference.warmup import Tuning

# Two chains are apart if some coordinate's means differ by this many of their summed standard deviations.
SEPARATION = 3.0


def separate_groups(points: Array, heights: Array) -> list[Peak]:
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
    return [peak_of_draws(np.concatenate(points[group]), heights[group]) for group in groups]


def distinct_modes(peaks: Sequence[Peak], tunings: Sequence[Tuning]) -> list[tuple[Peak, Tuning]]:
    """Drop each maximum whose warm chains have left it for the same place as those of a heavier one.

    The maxima of a non-centred hierarchy lie far outside its typical set, and several may belong to one mode.
    Such a mode is described by its draws instead.
    """
    kept: list[tuple[Peak, Tuning]] = []
    for peak, tuning in zip(peaks, tunings, strict=True):
        assert tuning.last
        points = np.concatenate(tuning.last.points)
        if np.median(peak.distances(points)) > 10 + 5 * points.shape[1]:
            if any(_overlap(points, np.concatenate(other.last.points)) for _, other in kept if other.last):
                continue
            peak = peak_of_draws(points, tuning.last.statistic("lp"))
        kept.append((peak, tuning))
    return kept


def _overlap(one: Array, other: Array) -> bool:
    return bool((np.abs(one.mean(axis=0) - other.mean(axis=0)) < one.std(axis=0) + other.std(axis=0)).all())
