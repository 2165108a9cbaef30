"""Warm-up by short pilot runs, pooled over all chains.

Stan adapts each chain on its own for 1,000 iterations. Here every chain learns from all of them and from
their gradients, starting at the survey's curvature. NUTS targets the same posterior whatever comes out.
"""

from dataclasses import replace

import numpy as np

from stanchion.core.arrays import Array
from stanchion.engines.cost import gradient_cost
from stanchion.engines.protocol import Plan, StanDensity, Trace
from stanchion.nuts.modes.laplace import Peak, massless_depth
from stanchion.nuts.reparameterise.recentring import paying_warp
from stanchion.nuts.reparameterise.warp import Warp
from stanchion.nuts.request import Request
from stanchion.nuts.runner import Runner
from stanchion.nuts.warmup.metric import (
    candidate_metrics,
    diagonal_metric,
    largest_change,
    leapfrog_cost,
    metric_of_covariance,
)
from stanchion.nuts.warmup.step_size import EFFICIENT_STEP_SIZES, efficient_step_size, probed_step_sizes, step_size_for
from stanchion.nuts.warmup.tuning import USUAL_ACCEPTANCE, Tuning

# Under the first misfit a peak's Gaussian is trusted, and under the second its draws are at least typical.
NEAR_GAUSSIAN, ROUGHLY_GAUSSIAN = 0.15, 1.0
OVERDISPERSION = 1.5
PILOT_CHAINS = 4
# Stan adapts the step size and keeps the metric in a warm-up of under 20 iterations.
STEP_SEARCH = 15
MOST_SEARCHES = 12
# Deep trees under a poor metric cost much and teach little, so early pilots are shallow and repeated.
SEARCH_DEPTH, WINDOW_DEPTH, MOST_FIRST_WINDOWS = 5, 6, 5
WINDOWS = (15, 35)
# In this few, the chains have a fair metric by the time that they arrive.
FEW_DIMENSIONS = 12
STEP_CHECK, MOST_STEP_CHECKS = 20, 4
# A diagonal metric is not tried if the dense one allows a step this many times as long.
HOPELESS_STEP = 2.5
EARLY_PROBES, LATE_PROBES = 12, 48
GAUSSIAN_ACCEPTANCE = 0.73
# A path of three leapfrogs in place of seven makes up for many rejections.
SHORTEST_PATH_ACCEPTANCE = 0.6


def dispersed_starts(density: StanDensity, peak: Peak, count: int, rng: np.random.Generator) -> Array:
    """Starts wider than the peak's Gaussian, drawn in only where the density is far below the Gaussian's."""
    normals = OVERDISPERSION * rng.standard_normal((count, density.dim))
    for _ in range(8):
        points = peak.point + normals @ peak.root.T
        lost = ~(density.log_density(points) > peak.log_density - np.vecdot(normals, normals) - 3)
        if not lost.any():
            return points
        normals[lost] /= 2
    return np.where(lost[:, None], peak.point, points)


class Pilots:
    """Each method takes chains a stage further, and gives their `Tuning`."""

    def __init__(self, runner: Runner, request: Request) -> None:
        self.runner, self.request, self.rng, self.warping = runner, request, runner.rng, runner.warping
        self.density, self.chains = runner.engine.density(), max(request.chains, PILOT_CHAINS)
        self.gradient_cost = gradient_cost(runner.engine.problem.program, runner.problem.data)

    def from_curvature(self, peak: Peak) -> Tuning:
        metric = metric_of_covariance(peak.root @ peak.root.T, self.gradient_cost)
        starts = dispersed_starts(self.density, peak, self.chains, self.rng)
        return Tuning(starts, metric, 1.4 * self.density.dim**-0.25)

    def adapt_at(self, peak: Peak) -> Tuning:
        """The whole warm-up of one mode, which is the shorter the more Gaussian the mode is."""
        tuning = self.from_curvature(peak)
        if peak.misfit < NEAR_GAUSSIAN and (quick := self._gaussian(tuning)):
            return quick
        tuning = replace(tuning, step_size=tuning.step_size / 2)
        return self.adapt(tuning if peak.misfit < ROUGHLY_GAUSSIAN else self.arrive(tuning))

    def arrive_from(self, points: Array) -> Tuning:
        """With no curvature to go by, a steep coordinate is taken to be a narrow one."""
        steepness = np.median(np.abs(self.density.gradient(points)[1]), axis=0)
        return self.arrive(Tuning(points, 1 / np.clip(np.nan_to_num(steepness, nan=1), 1e-3, 1e12), 0.1))

    def from_draws(self, points: Array, acceptance: float, dense: bool) -> Tuning:
        """Treat an earlier run's (chain, draw, dim) points as one long warm-up. `dense` settles a close choice."""
        tuning = Tuning(points[:, -1], np.ones(self.density.dim), 0.3, acceptance)
        metrics = self._metrics(tuning, points)
        tuning = replace(tuning, inverse_metric=metrics[0 if dense else -1])
        tuning = self._pilot(tuning, STEP_SEARCH, search=True)
        for length in (STEP_CHECK, 2 * STEP_CHECK, 4 * STEP_CHECK):
            tuning = self._pilot(tuning, length).with_corrected_step_size()
        return tuning

    def adapt(self, tuning: Tuning) -> Tuning:
        """Learn the metric, the warp and the step size, for chains that have reached the bulk of the posterior."""
        earlier: list[Array] = []
        if self.density.dim > FEW_DIMENSIONS:
            tuning, earlier = self._first_windows(tuning)
        elif tuning.trace:
            tuning, _ = self._probed(tuning, tuning.last.points[:, STEP_SEARCH // 3 :], EARLY_PROBES)
        tuning = self._pilot(tuning, WINDOWS[1], depth=WINDOW_DEPTH + 2)
        points = np.hstack([*earlier, tuning.last.points])
        tuning = tuning.with_corrected_step_size()
        # A step that is plainly too long may diverge anywhere.
        if tuning.divergences > (3 if tuning.last.statistic("acceptance_rate").mean() < 0.7 else 0):
            tuning = tuning.with_higher_acceptance()
        if warp := self._warp(points, tuning.last):
            warped, stable = self._best_metric(replace(tuning, warp=warp), points)
            if warped.divergences < 2:
                return self._settled(warped, stable)
        return self._settled(*self._best_metric(tuning, points))

    def _first_windows(self, tuning: Tuning) -> tuple[Tuning, list[Array]]:
        """Improve the metric until the trees stop saturating. Also give the last window's draws."""
        windows: list[Array] = []
        for _ in range(MOST_FIRST_WINDOWS):
            tuning = self._pilot(tuning, WINDOWS[0], depth=WINDOW_DEPTH)
            windows = [*windows[-1:], tuning.last.points]
            metric = self._metrics(tuning, np.hstack(windows), early=len(windows) == 1)[0]
            tuning = replace(tuning.with_corrected_step_size(), inverse_metric=metric)
            tuning, _ = self._probed(tuning, windows[-1], EARLY_PROBES)
            if (tuning.last.statistic("tree_depth") >= WINDOW_DEPTH).mean() < 0.5:
                break
        return tuning, windows[-1:]

    def _warp(self, points: Array, trace: Trace) -> Warp | None:
        """A warp that should save more time than it takes to build the program for it."""
        if self.request.wants_stan_warmup or not self.density.in_process:
            return None
        cost, plan = leapfrog_cost(self.density.dim, self.gradient_cost), self.request.plan()
        seconds = 1e-6 * cost * trace.statistic("n_steps").mean() * plan.chains * plan.draws * plan.thin
        if seconds < 2 * self.runner.engine.build_seconds:
            return None
        return paying_warp(self.warping, np.concatenate(points), cost)

    def _best_metric(self, tuning: Tuning, points: Array) -> tuple[Tuning, float]:
        """The candidate metric that moves farthest for its cost in a pilot, with its longest safe step."""
        trials: list[tuple[Tuning, float]] = []
        for metric in self._metrics(tuning, points):
            trial, stable = self._probed(replace(tuning, inverse_metric=metric), points, LATE_PROBES)
            if not trials or trial.step_size > trials[0][0].step_size / HOPELESS_STEP:
                trials.append((self._check(trial), stable))
        variances = np.concatenate(points).var(axis=0)
        return max(trials, key=lambda trial: trial[0].ess_rate(variances, self.gradient_cost))

    def _settled(self, tuning: Tuning, stable: float) -> Tuning:
        """Correct the step from the last pilot, and check again if that diverged or the correction is large."""
        for check in range(1, MOST_STEP_CHECKS + 1):
            tried = tuning.step_size
            tuning = (tuning.with_higher_acceptance() if tuning.divergences else tuning).with_corrected_step_size()
            tuning = replace(tuning, step_size=min(tuning.step_size, stable))
            if check == MOST_STEP_CHECKS or (not tuning.divergences and 0.75 < tuning.step_size / tried < 1.2):
                break
            tuning = self._check(tuning)
        return tuning

    def _probed(self, tuning: Tuning, points: Array, count: int) -> tuple[Tuning, float]:
        """Set the step for a new metric from the curvature at some of these points. Also give the longest safe step."""
        pooled = np.concatenate(points)
        probes = tuning.inward(pooled[np.linspace(0, len(pooled) - 1, count).astype(int)])
        if not (steps := probed_step_sizes(self.warping.density(tuning.warp), probes, tuning.inverse_metric, self.rng)):
            return tuning, np.inf
        # So few probes can overstate the danger, and count for more once a pilot has diverged.
        stable = max(steps.stable, steps.usual * (0.85 if tuning.acceptance == USUAL_ACCEPTANCE else 0.6))
        return replace(tuning, step_size=min(steps.usual, stable, 3 * tuning.step_size)), stable

    def _check(self, tuning: Tuning) -> Tuning:
        # In few dimensions a pilot is cheap, and one narrow region can spoil a whole run.
        return self._pilot(tuning, STEP_CHECK * (2 if self.density.dim <= 30 else 1), depth=WINDOW_DEPTH + 2)

    def _pilot(self, tuning: Tuning, length: int, search: bool = False, depth: int | None = None) -> Tuning:
        chains, deepest = len(tuning.points), self.request.max_depth
        depth = min(SEARCH_DEPTH if search else depth or deepest, deepest)
        template = Plan(chains, 0, length, adapt=False, max_depth=depth)
        if search:
            template = replace(template, warmup=length, draws=1, adapt=True, save_warmup=True)
        trace = self.runner.pilot(tuning.plan(template), tuning.warp)
        step = float(np.median(trace.step_size)) if search else tuning.step_size
        return replace(tuning, points=trace.points[:, -1], step_size=step, trace=trace)

    def _gaussian(self, tuning: Tuning) -> Tuning | None:
        """Trust the curvature, and spend one short run on the step size. None if that run belies it."""
        dim = self.density.dim
        tried = efficient_step_size(tuning.step_size * (1.1 if dim == 1 else 1.35), dim)
        tuning = self._pilot(replace(tuning, step_size=tried), STEP_CHECK)
        acceptance = tuning.last.statistic("acceptance_rate")[:, STEP_CHECK // 6 :]
        if tuning.divergences or acceptance.mean(axis=1).min() < 0.3:
            return None
        longest = step_size_for(tried, acceptance.mean(), GAUSSIAN_ACCEPTANCE)
        if dim > 1 and step_size_for(tried, acceptance.mean(), SHORTEST_PATH_ACCEPTANCE) > EFFICIENT_STEP_SIZES[0]:
            longest = EFFICIENT_STEP_SIZES[0]
        return replace(tuning, step_size=efficient_step_size(longest, dim), acceptance=GAUSSIAN_ACCEPTANCE)

    def arrive(self, tuning: Tuning) -> Tuning:
        """Alternate Stan's step search with new metrics, until the density and the metric stop changing."""
        previous = None
        for _ in range(MOST_SEARCHES):
            tuning = self._pilot(tuning, STEP_SEARCH, search=True)
            first, log_densities = (half.mean(axis=1) for half in np.array_split(tuning.last.log_densities, 2, axis=1))
            gaps, rises = log_densities.max() - log_densities, log_densities - (first if previous is None else previous)
            # A chain stranded on a cliff would spoil the metric of all. One that still climbs may find another mode.
            stranded = (gaps > massless_depth(self.density.dim)) & (rises < gaps / 20) & (previous is not None)
            metric = self._metrics(tuning, tuning.last.points[~stranded, STEP_SEARCH // 3 :], early=True)[0]
            arrived = np.all(np.abs(rises) < 3 + 3 * np.sqrt(self.density.dim))
            settled = arrived and largest_change(tuning.inverse_metric, metric) < 3
            points = np.where(stranded[:, None], tuning.points[log_densities.argmax()], tuning.points)
            tuning, previous = replace(tuning, points=points, inverse_metric=metric), log_densities
            if settled and not stranded.any():
                break
        return tuning

    def _metrics(self, tuning: Tuning, points: Array, early: bool = False) -> list[Array]:
        dim, old, points = self.density.dim, tuning.inverse_metric, tuning.inward(points)
        uncentred = self.warping.density(tuning.warp).gradient(points.reshape(-1, dim))[1].reshape(points.shape)
        # Centring each chain on its own keeps chains that are still far apart from inflating the metric.
        draws, gradients = (
            np.concatenate(x - x.mean(axis=1, keepdims=True)) for x in (points, np.nan_to_num(uncentred))
        )
        if early and len(draws) < 1.5 * dim:
            return [diagonal_metric(draws, gradients, old)]
        metrics = candidate_metrics(draws, gradients, old, self.gradient_cost)
        return metrics[-1:] if tuning.warp else metrics  # A warp has already done most of what a dense metric could.
