"""Pilots that find out how many modes there are: by where they go, and whether they meet."""

from collections.abc import Sequence

import numpy as np

from stanchion.core.arrays import Array
from stanchion.core.errors import ComputationError
from stanchion.nuts.modes.groups import separate_groups, weighable
from stanchion.nuts.modes.laplace import Peak, peak_of_draws
from stanchion.nuts.modes.starts import SearchSpace
from stanchion.nuts.modes.survey import Survey
from stanchion.nuts.warmup.pilots import Pilots
from stanchion.nuts.warmup.step_size import probed_step_sizes
from stanchion.nuts.warmup.tuning import Tuning

START_ROUNDS, SPARE_STARTS, CLIFF_RATIO = 25, 4, 30
# A place this far below the warm chains, in log density, gets no scouts.
LOWEST_PLACE = 15.0
NECK_DEPTH, NECK_NARROWING = 2.0, 10.0
MOST_EXTRA_PLACES, MOST_APPROACHES = 3, 5
# A maximum whose Gaussian fits this badly may lie far outside the typical set.
ATYPICAL_MISFIT = 10.0


def random_starts(pilots: Pilots, survey: Survey) -> Array:
    """Points drawn as Stan draws them or, where the density is not finite there, the survey's."""
    chains, dim = pilots.chains, pilots.density.dim
    shape = (SPARE_STARTS * chains, dim)
    usable, log_densities = np.empty((0, dim)), np.empty(0)
    for attempt in range(START_ROUNDS + 1):
        candidates = pilots.rng.uniform(-2, 2, shape) if attempt < START_ROUNDS else survey.usable
        at_candidates, gradients = pilots.density.gradient(candidates)
        finite = np.isfinite(gradients).all(axis=1)
        usable, log_densities = np.vstack([usable, candidates[finite]]), np.append(log_densities, at_candidates[finite])
        if len(usable) >= chains:
            break
    if not len(usable):
        return usable
    # Far down an exponential, a chain takes many pilots to come up. The other starts keep their random order.
    on_cliff = log_densities < log_densities.max() - CLIFF_RATIO * (abs(log_densities.max()) + dim)
    return np.resize(usable[np.argsort(np.where(on_cliff, -log_densities, -np.inf), kind="stable")], (chains, dim))


def beyond_valleys(survey: Survey, warm: Tuning) -> Array:
    """Places about as high as the warm chains, with a valley between."""
    space, density = survey.space, survey.space.density
    points, lowest = warm.last.points, warm.last.log_densities[0].min()
    centre, spread = points.mean(axis=(0, 1)), points.std(axis=1).mean(axis=0) + 1e-12
    with np.errstate(all="ignore"):
        maxima, log_densities = space.line_maxima(warm.points[0], spread, beyond=4)
        high = survey.dead_ends[density.log_density(survey.dead_ends) > lowest - LOWEST_PLACE]
        dead_ends = [point for point in high if not _in_neck(space, warm, point)]
        peaks = [peak.point for peak in survey.peaks]
        places = np.vstack([*peaks, maxima[log_densities > lowest - LOWEST_PLACE], *dead_ends])
        places = places[(np.abs(places - centre) > 4 * spread).any(axis=1)]
        half_way = density.log_density((places + warm.points[0]) / 2)
        return places[half_way < np.minimum(lowest, density.log_density(places)) - 3]


def _in_neck(space: SearchSpace, warm: Tuning, point: Array) -> bool:
    """Whether a point is in a funnel, and no mode: a scale has collapsed, or a precision has soared."""
    draws = np.concatenate(warm.last.points)
    moves = (point - draws.mean(axis=0))[~space.unbounded]
    if (moves < -NECK_DEPTH).any():
        return True
    if not (moves > NECK_DEPTH).any():
        return False
    there = probed_step_sizes(space.density, point[None], draws.var(axis=0), space.rng)
    here = probed_step_sizes(space.density, warm.points, draws.var(axis=0), space.rng)
    return bool(there and here and there.usual < here.usual / NECK_NARROWING)


def scouted_modes(pilots: Pilots, survey: Survey, warm: Tuning, places: Array) -> list[Peak]:
    """Send scouts to each place that no chain has reached. Give the groups of all chains, or none if they are one."""
    points, log_densities = warm.last.points, warm.last.log_densities
    spread = points.std(axis=1).mean(axis=0)
    for place in places[: len(survey.peaks) + MOST_EXTRA_PLACES]:
        if (np.abs(place - points.mean(axis=1)) < 4 * spread).all(axis=1).any():
            continue
        try:
            scouts = _warm_apart(pilots, pilots.arrive_from(np.tile(place, (2, 1))), warm)
        except ComputationError:  # No chain can move there, so it holds no mass that could be drawn.
            continue
        if scouts:
            points = np.vstack([points, scouts.last.points])
            log_densities = np.vstack([log_densities, scouts.last.log_densities])
    groups = separate_groups(points, log_densities)
    return weighable(groups) if len(groups) > 1 else []


def _warm_apart(pilots: Pilots, scouts: Tuning, warm: Tuning) -> Tuning | None:
    """Finish the warm-up of these chains, or give None if they first find their way to the warm ones."""
    for _ in range(MOST_APPROACHES):
        if _together(scouts, warm):
            return None
        scouts = pilots.arrive(scouts)
    return pilots.adapt(scouts)


def _together(scouts: Tuning, warm: Tuning) -> bool:
    traces, length = (scouts.last, warm.last), scouts.last.points.shape[1]
    points = np.vstack([trace.points[:, -length:] for trace in traces])
    log_densities = np.vstack([trace.log_densities[:, -length:] for trace in traces])
    return bool((points.std(axis=1) > 0).all()) and len(separate_groups(points, log_densities)) == 1


def warm_modes(pilots: Pilots, peaks: Sequence[Peak]) -> list[tuple[Peak, Tuning]]:
    """Warm chains for each mode, of which there may be fewer than there are maxima."""
    kept: list[tuple[Peak, Tuning]] = []
    for peak in peaks:
        if kept and peak.misfit > ATYPICAL_MISFIT:
            scouts = pilots.arrive(pilots.from_curvature(peak))
            if not (_has_left(peak, scouts) and any(_together(scouts, warm) for _, warm in kept)):
                kept.append((peak, pilots.adapt(scouts)))
        else:
            kept.append((peak, pilots.adapt_at(peak)))
    return distinct_modes(kept) if len(kept) > 1 else kept


def _has_left(peak: Peak, tuning: Tuning) -> bool:
    return bool(np.median(peak.distances(tuning.last.points)) > 10 + 5 * len(peak.point))


def distinct_modes(warmed: Sequence[tuple[Peak, Tuning]]) -> list[tuple[Peak, Tuning]]:
    """Drop each maximum whose warm chains have left it for the same place as those of a heavier one.

    The maxima of a non-centred hierarchy lie far outside its typical set, and several may belong to one mode.
    Such a mode is described by its draws instead.
    """
    kept: list[tuple[Peak, Tuning]] = []
    for peak, tuning in warmed:
        points = np.concatenate(tuning.last.points)
        if _has_left(peak, tuning):
            if any(_overlap(points, np.concatenate(other.last.points)) for _, other in kept):
                continue
            peak = peak_of_draws(points, tuning.last.log_densities)
        kept.append((peak, tuning))
    return kept


def _overlap(one: Array, other: Array) -> bool:
    return bool((np.abs(one.mean(axis=0) - other.mean(axis=0)) < one.std(axis=0) + other.std(axis=0)).all())
