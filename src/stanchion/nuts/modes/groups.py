"""Modes that have no finite maximum, or that the survey missed, recognised from chains that stay apart."""

from collections.abc import Sequence

import numpy as np

from stanchion.core.arrays import Array
from stanchion.nuts.modes.peaks import LARGEST_DIMENSION, Peak, massless_depth, peak_of_draws
from stanchion.nuts.warmup.pilots import Warmup
from stanchion.nuts.warmup.tuning import Tuning

# Two chains are apart if some coordinate's means differ by this many of their summed standard deviations.
SEPARATION = 3.0
MOST_APPROACHES = 5
# A maximum whose Gaussian fits this badly may lie far outside the typical set.
ATYPICAL_MISFIT = 10.0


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


def weighable(groups: list[Peak]) -> list[Peak]:
    """The groups that may hold mass, heaviest first. A pilot is too short to judge their volumes by."""
    lowest = max(group.log_density for group in groups) - massless_depth(len(groups[0].point))
    return sorted((group for group in groups if group.log_density > lowest), key=lambda group: -group.log_mass)


def warm_apart(warmup: Warmup, scouts: Tuning, warm: Tuning) -> Tuning | None:
    """Finish the warm-up of these chains, or give None if they first find their way to the warm ones."""
    for _ in range(MOST_APPROACHES):
        if _together(scouts, warm):
            return None
        scouts = warmup.arrive(scouts)
    return warmup.adapt(scouts)


def _together(scouts: Tuning, warm: Tuning) -> bool:
    assert scouts.last and warm.last
    traces, length = (scouts.last, warm.last), scouts.last.points.shape[1]
    points = np.vstack([trace.points[:, -length:] for trace in traces])
    heights = np.vstack([trace.statistic("lp")[:, -length:] for trace in traces])
    return bool((points.std(axis=1) > 0).all()) and len(separate_groups(points, heights)) == 1


def warm_modes(warmup: Warmup, peaks: Sequence[Peak], chains: int) -> list[tuple[Peak, Tuning]]:
    """Warm chains for each mode, of which there may be fewer than there are maxima."""
    kept: list[tuple[Peak, Tuning]] = []
    for peak in peaks:
        if kept and peak.misfit > ATYPICAL_MISFIT:
            scouts = warmup.arrive(warmup.unadapted(peak, chains))
            if _has_left(peak, scouts) and any(_together(scouts, warm) for _, warm in kept):
                continue
            kept.append((peak, warmup.adapt(scouts)))
        else:
            kept.append((peak, warmup.around(peak, chains)))
    return distinct_modes(*zip(*kept, strict=True)) if len(kept) > 1 else kept


def _has_left(peak: Peak, tuning: Tuning) -> bool:
    assert tuning.last
    return bool(np.median(peak.distances(tuning.last.points)) > 10 + 5 * len(peak.point))


def distinct_modes(peaks: Sequence[Peak], tunings: Sequence[Tuning]) -> list[tuple[Peak, Tuning]]:
    """Drop each maximum whose warm chains have left it for the same place as those of a heavier one.

    The maxima of a non-centred hierarchy lie far outside its typical set, and several may belong to one mode.
    Such a mode is described by its draws instead.
    """
    kept: list[tuple[Peak, Tuning]] = []
    for peak, tuning in zip(peaks, tunings, strict=True):
        assert tuning.last
        points = np.concatenate(tuning.last.points)
        if _has_left(peak, tuning):
            if any(_overlap(points, np.concatenate(other.last.points)) for _, other in kept if other.last):
                continue
            peak = peak_of_draws(points, tuning.last.statistic("lp"))
        kept.append((peak, tuning))
    return kept


def _overlap(one: Array, other: Array) -> bool:
    return bool((np.abs(one.mean(axis=0) - other.mean(axis=0)) < one.std(axis=0) + other.std(axis=0)).all())
