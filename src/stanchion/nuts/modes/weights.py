"""Weighing separately sampled modes.

Space is divided into one region for each mode. A chain's draws within a region follow the posterior
restricted to it, whether or not the chain also goes elsewhere, so no mass is counted twice. Each region's
mass comes from bridge sampling or, where chains cross freely and that is more precise, from counting.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from stanchion.core.arrays import Array
from stanchion.core.density import parameters_at
from stanchion.core.run import Run
from stanchion.diagnostics.convergence import convergence
from stanchion.diagnostics.findings import Finding
from stanchion.diagnostics.mixing import LARGEST_R_HAT, SMALLEST_ESS
from stanchion.diagnostics.mixtures import weight_errors
from stanchion.engines.protocol import StanDensity
from stanchion.nuts.modes.bridge import StudentT, fit_student, log_mass
from stanchion.nuts.modes.laplace import Peak
from stanchion.nuts.modes.mode import Mode, assemble, evenly_spaced
from stanchion.nuts.modes.survey import MOST_PEAKS, NoSurvey, Survey
from stanchion.nuts.posterior import JUDGED_WEIGHT, Posterior
from stanchion.nuts.runner import Runner

FEWEST_DRAWS = 20
REGION_FREEDOM = 10
LIGHTEST_MODE = 1e-6


def weigh(
    runner: Runner, runs: Sequence[tuple[Run, Peak | None]], survey: Survey | NoSurvey | None = None
) -> Posterior:
    """One posterior from each mode's run. If these are the first runs, what their `survey` found is recorded too."""
    (run, peak), modes, history = runs[0], [], runner.history
    if len(runs) > 1:
        modes = _sampled_modes(runner, runs)
        run, peak = modes[0].run, modes[0].peak
    if len(modes) > 1:
        run, history.locations = assemble(modes, runner.rng), _locations(runner, [mode.peak for mode in modes])
    else:
        modes, history.locations = [], history.locations[:1]
    if isinstance(survey, Survey):
        if survey.optima >= MOST_PEAKS and len(modes) > MOST_PEAKS // 2:
            evidence = f"The survey stopped at {survey.optima} modes, and there are probably more."
            advice = "Remove the symmetry or periodicity that makes them."
            history.findings = (Finding("missed_modes", None, evidence, advice), *history.findings)
        if not modes:
            peak = (peak or survey.peaks[0]) if survey.finite_maximum else None
            history.locations = _locations(runner, [peak] if peak else [])
    history.unused_chain = runner.chain_numbers.unused
    return Posterior.of(run, runner.problem, history=history, modes=modes, peak=peak)


def _locations(runner: Runner, peaks: Sequence[Peak]) -> list[dict[str, Array]]:
    assert runner.density
    return [parameters_at(runner.density, peak.point) for peak in peaks]


def _sampled_modes(runner: Runner, runs: Sequence[tuple[Run, Peak | None]]) -> list[Mode]:
    """The modes that have weight and draws, heaviest first. One with weight alone is a finding."""
    assert runner.density
    with np.errstate(all="ignore"):
        modes = _weighted(runner.density, [run for run, _ in runs], [peak for _, peak in runs if peak], runner.rng)
    abandoned = [
        Finding(
            "missed_modes",
            None,
            f"A mode with about {mode.weight:.0%} of the mass could not be sampled: its chains left it.",
            "Reparameterise so that the modes have similar widths.",
        )
        for mode in modes
        if mode.weight > JUDGED_WEIGHT and not mode.inside.any()
    ]
    runner.history.findings = (*abandoned, *runner.history.findings)  # The first of each kind is shown.
    kept = [mode for mode in modes if mode.inside.any() and mode.weight > LIGHTEST_MODE]
    total = sum(mode.weight for mode in kept)
    return [replace(mode, weight=mode.weight / total) for mode in kept] or modes[:1]


def _weighted(density: StanDensity, runs: Sequence[Run], peaks: Sequence[Peak], rng: np.random.Generator) -> list[Mode]:
    """Weigh the mode that each run started in. One whose chains all left it has a weight but no draws inside."""
    points = np.stack([run.unconstrained for run in runs])  # type: ignore[misc]
    count, chains, length, dim = points.shape
    flat = points.reshape(count, chains * length, dim)
    shapes = [StudentT(peak, REGION_FREEDOM) for peak in peaks]
    masses = np.array([peak.log_mass for peak in peaks])

    def scores(at: Array) -> Array:
        return np.array([shape.log_density(at) for shape in shapes]).T + np.maximum(masses, masses.max() - 3)

    labels = np.array([_labels(mode, flat[mode], scores(flat[mode]), peaks) for mode in range(count)])
    inside = labels == np.arange(count)[:, None]
    early = np.tile(np.arange(length) < length // 3, chains)
    sampled = inside.sum(axis=1) >= min(FEWEST_DRAWS, chains * length)
    inside &= sampled[:, None]
    proposals = [
        fit_student(flat[mode, chosen], peak) if (chosen := inside[mode] & early).sum() > dim else shapes[mode]
        for mode, peak in enumerate(peaks)
    ]
    isolated = inside.all(axis=1)
    if isolated.all():  # No chain crosses, so any border through the empty valleys will do: take the best fit.
        shapes = proposals

    def restricted(mode: int, at: Array) -> Array:
        log_densities = np.full(len(at), -np.inf)
        own = scores(at).argmax(axis=1) == mode
        log_densities[own] = density.log_density(at[own])
        return log_densities

    estimates = []
    for mode, proposal in enumerate(proposals):
        draws = flat[mode, inside[mode] & ~early]
        draws = evenly_spaced(draws, min(len(draws), 10_000))
        estimates.append(log_mass(partial(restricted, mode), draws, density.log_density(draws), proposal, rng))
    log_masses, errors = np.array(estimates).T
    weights = np.exp(log_masses - log_masses.max())
    weights, errors = _visit_shares_if_better(weights / weights.sum(), errors, labels.reshape(count * chains, length))
    modes = [
        Mode(run, peak, marks.reshape(chains, length), float(weight), float(error))
        for run, peak, marks, weight, error in zip(runs, peaks, inside, weights, errors, strict=True)
    ]
    return sorted(modes, key=lambda mode: -mode.weight)


def _labels(own: int, points: Array, scores: Array, peaks: Sequence[Peak]) -> Array:
    """Each draw's region. A long tail may cross a border, so only modes whose core was visited count."""
    nearest = scores.argmax(axis=1)
    dim = points.shape[1]
    for other in np.unique(nearest):
        visitors = nearest == other
        if other != own and peaks[other].distances(points[visitors]).min() > 2 * dim + 2:
            nearest[visitors] = own
    return nearest


def _visit_shares_if_better(weights: Array, errors: Array, labels: Array) -> tuple[Array, Array]:
    """Replace bridge sampling's weights by the time spent in each region, if all chains agree on that more closely."""
    visits = labels[:, :, None] == np.arange(len(weights))
    measured = convergence(visits)
    if (measured.r_hat <= LARGEST_R_HAT).all() and (measured.ess_bulk >= SMALLEST_ESS).all():
        shares = visits.mean(axis=(0, 1))
        share_errors = (shares * measured.ess_bulk) ** -0.5
        if weight_errors(shares, share_errors).max() < weight_errors(weights, errors).max():
            return shares, share_errors
    return weights, errors
