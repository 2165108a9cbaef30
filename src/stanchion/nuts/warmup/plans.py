"""The first run of a fit, planned from what the survey finds."""

from dataclasses import replace

import numpy as np

from stanchion.core.arrays import Array
from stanchion.core.errors import ComputationError
from stanchion.diagnostics.findings import Diagnosis, Finding
from stanchion.engines.protocol import ChainError, KilledError
from stanchion.nuts.modes.groups import separate_groups, warm_apart, weighable
from stanchion.nuts.modes.peaks import LARGEST_DIMENSION, Peak
from stanchion.nuts.modes.starts import Terrain, scales_of
from stanchion.nuts.modes.survey import MOST_PEAKS, Survey, survey
from stanchion.nuts.posterior import Result
from stanchion.nuts.runner import Sampler
from stanchion.nuts.warmup.step_size import probed_steps
from stanchion.nuts.warmup.tuning import Tuning

MOST_BUMPS = 3
START_ROUNDS, SPARE_STARTS, CLIFF_RATIO = 25, 4, 30
LOWEST_PLACE = 15.0
NECK_DEPTH, NECK_NARROWING = 2.0, 10.0


def first_run(sampler: Sampler) -> Result:
    if not sampler.request.survey or sampler.context.known:  # An improper posterior has nothing to survey.
        return sampler.plain()
    sampler.monitor.stage("Surveying")
    if not (density := sampler.density):
        evidence = f"No search for other modes was made: the survey cannot run ({sampler.why_no_density})."
        notes = (Finding("search", None, evidence, "Try chains from widely different inits."),)
        return sampler.plain().updated(evidence=Diagnosis(notes=notes if sampler.why_no_density else ()))
    terrain = Terrain(density, scales_of(sampler.engine.program, sampler.engine.data), sampler.rng)
    inits = sampler.request.inits
    found = survey(terrain, None if inits is None else np.array([density.unconstrain(v) for v in inits[:8]]))
    sampler.monitor.stage("Warming up")
    try:
        result = _planned(sampler, terrain, found)
    except ComputationError as error:
        # Pilots run away on a flat density. Stan's own warm-up then gives draws to diagnose, or the reason.
        if isinstance(error, ChainError | KilledError) or len(found.peaks) > 1 or inits is not None:
            raise
        result = sampler.plain()
    return _recorded(sampler, result, terrain, found)


def _planned(sampler: Sampler, terrain: Terrain, found: Survey) -> Result:
    if sampler.request.inits is not None and len(found.peaks) < 2:
        return sampler.plain()
    if found.peaks and not len(found.strays):
        return sampler.at_peaks(found.peaks)
    if not len(starts := _usual_starts(sampler, terrain, found)):
        return sampler.plain()  # Stan then says why it cannot start.
    tuning = sampler.warmup.adapt(sampler.warmup.arrive_from(starts))
    places = _beyond_valleys(terrain, tuning, found)
    if terrain.density.dim > LARGEST_DIMENSION:
        return sampler.run_all([sampler.plan(tuning)], []).updated(evidence=_unweighed(bool(len(places))))
    groups = _scouted(sampler, tuning, places[: len(found.peaks) + MOST_BUMPS])
    return sampler.at_peaks(weighable(groups)) if len(groups) > 1 else sampler.run_all([sampler.plan(tuning)], [])


def _unweighed(other_mode_seen: bool) -> Diagnosis:
    limit = f"in more than {LARGEST_DIMENSION} dimensions"
    if other_mode_seen:
        evidence = f"The density is as high beyond a valley, and modes cannot be weighed {limit}."
        return Diagnosis((Finding("missed_modes", None, evidence, "Constrain the model to one mode."),))
    evidence = f"Other modes were looked for only along lines: there is no full search {limit}."
    return Diagnosis(notes=(Finding("search", None, evidence, "Try chains from widely different inits."),))


def _usual_starts(sampler: Sampler, terrain: Terrain, found: Survey) -> Array:
    """Points drawn as Stan draws them or, where the density is not finite there, the survey's."""
    chains, dim = sampler.pilot_chains, terrain.density.dim
    shape = (SPARE_STARTS * chains, dim)
    usable, heights = np.empty((0, dim)), np.empty(0)
    for attempt in range(START_ROUNDS + 1):
        candidates = sampler.rng.uniform(-2, 2, shape) if attempt < START_ROUNDS else found.usable
        values, gradients = terrain.density.gradient(candidates)
        finite = np.isfinite(gradients).all(axis=1)
        usable, heights = np.vstack([usable, candidates[finite]]), np.append(heights, values[finite])
        if len(usable) >= chains:
            break
    if not len(usable):
        return usable
    # Far down an exponential, a chain takes many pilots to come up. The other starts keep their random order.
    on_cliff = heights < heights.max() - CLIFF_RATIO * (abs(heights.max()) + dim)
    return np.resize(usable[np.argsort(np.where(on_cliff, -heights, -np.inf), kind="stable")], (chains, dim))


def _beyond_valleys(terrain: Terrain, tuning: Tuning, found: Survey) -> Array:
    """Places about as high as the warm chains, with a valley between."""
    assert tuning.last
    density, points, level = terrain.density, tuning.last.points, tuning.last.statistic("lp")[0].min()
    centre, spread = points.mean(axis=(0, 1)), points.std(axis=1).mean(axis=0) + 1e-12
    with np.errstate(all="ignore"):
        bumps, levels = terrain.bumps(tuning.points[0], spread, beyond=4)
        high = found.strays[density.log_density(found.strays) > level - LOWEST_PLACE]
        strays = [stray for stray in high if not _in_neck(terrain, tuning, stray)]
        places = np.vstack([*(p.point for p in found.peaks), bumps[levels > level - LOWEST_PLACE], *strays])
        places = places[(np.abs(places - centre) > 4 * spread).any(axis=1)]
        floors = density.log_density((places + tuning.points[0]) / 2)
        return places[floors < np.minimum(level, density.log_density(places)) - 3]


def _in_neck(terrain: Terrain, tuning: Tuning, stray: Array) -> bool:
    """Whether a stray is in a funnel, and no mode: a scale has collapsed, or a precision has soared."""
    assert tuning.last
    warm = np.concatenate(tuning.last.points)
    moves = (stray - warm.mean(axis=0))[~terrain.unbounded]
    if (moves < -NECK_DEPTH).any():
        return True
    if not (moves > NECK_DEPTH).any():
        return False
    there, here = (
        probed_steps(terrain.density, x, warm.var(axis=0), terrain.rng) for x in (stray[None], tuning.points)
    )
    return bool(there and here and there.usual < here.usual / NECK_NARROWING)


def _scouted(sampler: Sampler, tuning: Tuning, places: Array) -> list[Peak]:
    """Group the warm chains with scouts sent to each place that no chain has reached."""
    assert tuning.last
    points, heights = tuning.last.points, tuning.last.statistic("lp")
    spread = points.std(axis=1).mean(axis=0)
    for place in places:
        if not (np.abs(place - points.mean(axis=1)) < 4 * spread).all(axis=1).any():
            try:
                scout = warm_apart(sampler.warmup, sampler.warmup.arrive_from(np.tile(place, (2, 1))), tuning)
            except ComputationError:  # No chain can move there, so it holds no mass that could be drawn.
                continue
            if trace := scout and scout.last:
                points, heights = np.vstack([points, trace.points]), np.vstack([heights, trace.statistic("lp")])
    return separate_groups(points, heights)


def _recorded(sampler: Sampler, result: Result, terrain: Terrain, found: Survey) -> Result:
    findings, notes = list(result.evidence.findings), list(result.evidence.notes)
    if found.optima >= MOST_PEAKS and len(result.modes) > MOST_PEAKS // 2:
        evidence = f"The survey stopped at {found.optima} modes, and there are probably more."
        advice = "Remove the symmetry or periodicity that makes them."
        findings.insert(0, Finding("missed_modes", None, evidence, advice))  # The first of each kind is shown.
    if not found.complete:
        evidence = "The search for modes was cut short by the clock, so this seed may not repeat these draws."
        notes.append(Finding("search", None, evidence, "The density is very slow far from its mode."))
    finite = bool(found.peaks) and not len(found.strays)
    search = {
        "width": terrain.scales.width, "starts": found.starts, "optima": found.optima,
        "finite_maximum": finite, "complete": found.complete,
    }  # fmt: skip
    if not result.modes:
        peak = (result.peak or found.peaks[0]) if finite else None
        result = replace(result, peak=peak, locations=sampler.locations([peak] if peak else []))
    return result.updated(search=search, evidence=Diagnosis(tuple(findings), tuple(notes)))
