"""Warm-up by short pilot runs, pooled over all chains.

Stan adapts each chain on its own for 1,000 iterations. Here every chain learns from all of them and from
their gradients, starting at the survey's curvature. NUTS targets the same posterior whatever comes out.
"""

from dataclasses import dataclass, replace
from statistics import NormalDist

import numpy as np

from stanchion.core.arrays import Array
from stanchion.engines.protocol import Plan, StanDensity, Trace
from stanchion.inference.metric import diagonal_metric, estimate_metric, largest_change, metric_of_covariance
from stanchion.inference.peaks import Peak

NEAR_GAUSSIAN = 0.15
OVERDISPERSION = 1.5
# Stan adapts the step size and keeps the metric in a warm-up of under 20 iterations.
STEP_SEARCH = 15
MOST_SEARCHES = 12
# Deep trees under a poor metric cost much and teach little, so early pilots are shallow and repeated.
SEARCH_DEPTH, WINDOW_DEPTH, MOST_FIRST_WINDOWS = 5, 6, 5
WINDOWS = (15, 35)
STEP_CHECK, MOST_STEP_CHECKS = 20, 4
GAUSSIAN_ACCEPTANCE, USUAL_ACCEPTANCE = 0.73, 0.8
# Each sign of divergence in a pilot moves the target one place along these.
WARY_ACCEPTANCES = (0.88, 0.94)
# On a standard normal NUTS turns back after half a period, pi. At these steps 3, 7, 15 or 31 leapfrogs just
# get there, and anything between two of them costs as much as the smaller and is rejected more often.
THRIFTY_STEPS = np.array([1.03, 0.5, 0.235, 0.112])


@dataclass(frozen=True, eq=False)
class Tuning:
    """Warm chains: where each stands, and the metric and step size that all share."""

    points: Array
    inverse_metric: Array
    step_size: float
    acceptance: float = USUAL_ACCEPTANCE
    last: Trace | None = None

    def plan(self, template: Plan) -> Plan:
        chains = template.chains
        metric = np.broadcast_to(self.inverse_metric, (chains, *self.inverse_metric.shape))
        return replace(
            template,
            starts=self.points[:chains],
            inverse_metric=metric,
            step_size=np.full(chains, self.step_size),
        )


class ChainNumbers:
    """Hands out chain numbers, so that no two runs under one seed share a random stream."""

    def __init__(self, unused: int = 1) -> None:
        self.unused = unused

    def take(self, count: int) -> int:
        self.unused += count
        return self.unused - count


def dispersed(density: StanDensity, peak: Peak, count: int, rng: np.random.Generator) -> Array:
    """Starts wider than the peak's Gaussian, drawn in only where the density is far below the Gaussian's."""
    normals = OVERDISPERSION * rng.standard_normal((count, density.dim))
    for _ in range(8):
        points = peak.point + normals @ peak.root.T
        lost = ~(density.log_density(points) > peak.log_density - np.vecdot(normals, normals) - 3)
        if not lost.any():
            return points
        normals[lost] /= 2
    return np.where(lost[:, None], peak.point, points)


def step_for(step: float, acceptance: float, wanted: float) -> float:
    """The step that should give the wanted acceptance, which is 2 Phi(-c step^2) for some c."""
    quantile = NormalDist().inv_cdf
    ratio = quantile(wanted / 2) / quantile(min(max(acceptance, 0.02), 0.995) / 2)
    return step * min(max(ratio**0.4, 0.3), 2.0)


@dataclass
class Warmup:
    density: StanDensity
    numbers: ChainNumbers
    rng: np.random.Generator
    gradient_cost: float
    max_depth: int

    def unadapted(self, peak: Peak, chains: int) -> Tuning:
        metric = metric_of_covariance(peak.root @ peak.root.T, self.gradient_cost)
        return Tuning(dispersed(self.density, peak, chains, self.rng), metric, 1.4 * self.density.dim**-0.25)

    def around(self, peak: Peak, chains: int) -> Tuning:
        tuning = self.unadapted(peak, chains)
        if peak.misfit < NEAR_GAUSSIAN and (quick := self._gaussian(tuning)):
            return quick
        return self._adapt(replace(tuning, step_size=tuning.step_size / 2))

    def from_points(self, points: Array) -> Tuning:
        """With no curvature to go by, a steep coordinate is taken to be a narrow one."""
        steepness = np.median(np.abs(self.density.gradient(points)[1]), axis=0)
        return self._adapt(Tuning(points, 1 / np.clip(np.nan_to_num(steepness, nan=1), 1e-3, 1e12), 0.1))

    def from_draws(self, points: Array, acceptance: float) -> Tuning:
        """Treat an earlier run's (chain, draw, dim) points as one long warm-up."""
        tuning = Tuning(points[:, -1], np.ones(self.density.dim), 0.3, acceptance)
        tuning = replace(tuning, inverse_metric=self._metric(tuning, points))
        tuning, _ = self._pilot(tuning, STEP_SEARCH, search=True)
        for length in (STEP_CHECK, 2 * STEP_CHECK, 4 * STEP_CHECK):
            tuning = _stepped(*self._pilot(tuning, length))
        return tuning

    def _pilot(
        self, tuning: Tuning, length: int, search: bool = False, depth: int | None = None
    ) -> tuple[Tuning, Trace]:
        chains = len(tuning.points)
        depth = min(SEARCH_DEPTH if search else depth or self.max_depth, self.max_depth)
        template = Plan(chains, 0, length, adapt=False, max_depth=depth, first_chain=self.numbers.take(chains))
        if search:
            template = replace(template, warmup=length, draws=1, adapt=True, save_warmup=True)
        trace = self.density.pilot(tuning.plan(template))
        step = float(np.median(trace.step_size)) if search else tuning.step_size
        return replace(tuning, points=trace.points[:, -1], step_size=step, last=trace), trace

    def _gaussian(self, tuning: Tuning) -> Tuning | None:
        """Trust the curvature, and spend one short run on the step size. None if that run belies it."""
        tuning, trace = self._pilot(replace(tuning, step_size=self._thrifty(tuning.step_size * 1.2)), STEP_CHECK)
        acceptance = trace.statistic("acceptance_rate")[:, STEP_CHECK // 6 :]
        if trace.statistic("diverging").any() or acceptance.mean(axis=1).min() < 0.35:
            return None
        longest = step_for(tuning.step_size, acceptance.mean(), GAUSSIAN_ACCEPTANCE)
        return replace(tuning, step_size=self._thrifty(longest), acceptance=GAUSSIAN_ACCEPTANCE)

    def _thrifty(self, longest: float) -> float:
        if self.density.dim == 1:
            return min(longest, 1.25)
        below = THRIFTY_STEPS[longest >= THRIFTY_STEPS]
        if longest > 0.85:
            return min(longest, THRIFTY_STEPS[0])
        return float(below[0]) if below.size else longest

    def _adapt(self, tuning: Tuning) -> Tuning:
        tuning = self._arrive(tuning)
        traces: list[Trace] = []
        for _ in range(MOST_FIRST_WINDOWS):
            tuning, trace = self._pilot(tuning, WINDOWS[0], depth=WINDOW_DEPTH)
            traces = [*traces[-1:], trace]
            metric = self._metric(tuning, np.hstack([trace.points for trace in traces]))
            tuning = replace(_stepped(tuning, trace), inverse_metric=metric)
            if (trace.statistic("tree_depth") >= WINDOW_DEPTH).mean() < 0.5:
                break
        tuning, trace = self._pilot(tuning, WINDOWS[1], depth=WINDOW_DEPTH + 2)
        traces = [traces[-1], trace]
        metric = self._metric(tuning, np.hstack([trace.points for trace in traces]))
        tuning = replace(_stepped(tuning, trace), inverse_metric=metric)
        # In few dimensions a pilot is cheap, and one narrow region can spoil a whole run.
        for _ in range(MOST_STEP_CHECKS):
            tuning, trace = self._pilot(tuning, STEP_CHECK * (2 if self.density.dim <= 50 else 1))
            traces = [traces[-1], trace]
            wanted = tuning.acceptance
            if trace.statistic("diverging").any() or traces[0].statistic("diverging").sum() > 1:
                wanted = next((wary for wary in WARY_ACCEPTANCES if wary > wanted), wanted)
            near = abs(trace.statistic("acceptance_rate").mean() - wanted) < 0.07
            tuning = _stepped(replace(tuning, acceptance=wanted), trace)
            if near and not trace.statistic("diverging").any():
                break
        return tuning

    def _arrive(self, tuning: Tuning) -> Tuning:
        """Alternate Stan's step search with new metrics, until the density and the metric stop changing."""
        level: Array | float = -np.inf
        for _ in range(MOST_SEARCHES):
            tuning, trace = self._pilot(tuning, STEP_SEARCH, search=True)
            metric = self._metric(tuning, trace.points[:, STEP_SEARCH // 3 :], early=True)
            heights = trace.statistic("lp")[:, STEP_SEARCH // 2 :].mean(axis=1)
            arrived = np.all(np.abs(heights - level) < 3 + 3 * np.sqrt(self.density.dim))
            settled = arrived and largest_change(tuning.inverse_metric, metric) < 3
            tuning, level = replace(tuning, inverse_metric=metric), heights
            if settled:
                break
        return tuning

    def _metric(self, tuning: Tuning, points: Array, early: bool = False) -> Array:
        dim, old = self.density.dim, tuning.inverse_metric
        slopes = np.nan_to_num(self.density.gradient(points.reshape(-1, dim))[1].reshape(points.shape))
        # Centring each chain on its own keeps chains that are still far apart from inflating the metric.
        draws, gradients = ((x - x.mean(axis=1, keepdims=True)).reshape(-1, dim) for x in (points, slopes))
        if early and len(draws) < 1.5 * dim:
            return old if old.ndim == 2 and dim <= 50 else diagonal_metric(draws, gradients, old)
        return estimate_metric(draws, gradients, old, self.gradient_cost)


def _stepped(tuning: Tuning, trace: Trace) -> Tuning:
    measured = float(trace.statistic("acceptance_rate").mean())
    return replace(tuning, step_size=step_for(tuning.step_size, measured, tuning.acceptance))
