"""The survey: optimise from starts at many scales, merge the optima, and measure the curvature at each."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from stanchion.core.arrays import Array
from stanchion.core.budget import Budget
from stanchion.diagnostics.findings import Finding
from stanchion.engines.protocol import Engine, StanDensity
from stanchion.language.messages import unused_parameters
from stanchion.nuts.history import Search
from stanchion.nuts.modes.laplace import LARGEST_DIMENSION, Peak, massless_depth, peak_near, with_mass
from stanchion.nuts.modes.starts import SearchSpace, reach_of
from stanchion.nuts.request import Request
from stanchion.nuts.runner import Runner

FIRST_ITERATIONS, FULL_ITERATIONS = 12, 120
MOST_PEAKS, MOST_DEAD_ENDS, MOST_INITS = 32, 3, 8
# A clock may only abort. The survey gets the time of this many gradients, about that of the sampling itself.
PATIENCE_GRADIENTS, PATIENCE_SECONDS = 40_000, 5.0
# A process spends its time in reading the data, and a survey takes about a hundred.
PATIENCE_PROCESSES = 300
ALONG_SEGMENT = np.array([0.03, 0.12, 0.3, 0.5, 0.75, 0.93])
TRY_INITS = "Try chains from widely different inits."
CUT_SHORT = Finding(
    "search",
    None,
    "The search for modes was cut short by the clock, so this seed may not repeat these draws.",
    "The density is very slow far from its mode.",
)


@dataclass(frozen=True, eq=False)
class Survey:
    """What the search of a `space` found.

    Attributes:
        peaks: The maxima that may hold mass, heaviest first.
        optima: How many distinct maxima were measured, those without mass included.
        dead_ends: High places that are no maximum: the neck of a funnel, a ridge or a boundary.
        usable: Points at which the density is finite, best first.
        complete: The search was not cut short by the clock.
    """

    space: SearchSpace
    peaks: list[Peak]
    optima: int
    starts: int
    dead_ends: Array
    usable: Array
    complete: bool

    @property
    def finite_maximum(self) -> bool:
        """Whether every high place that was found is one of the peaks."""
        return bool(self.peaks) and not len(self.dead_ends)


class NoSurvey(NamedTuple):
    reason: str


def find_modes(runner: Runner, request: Request) -> Survey | NoSurvey:
    """Survey the posterior, and record how far that went."""
    problem, history = runner.engine.problem, runner.history
    if not request.survey:
        return NoSurvey("the survey was turned off")
    if unused_parameters(problem.program, problem.constants):
        return NoSurvey("the posterior may be improper")
    runner.monitor.stage("Surveying")
    if not runner.density:
        if not runner.why_no_density:
            return NoSurvey("there are no parameters")
        evidence = f"No search for other modes was made: the survey cannot run ({runner.why_no_density})."
        history.notes += (Finding("search", None, evidence, TRY_INITS),)
        return NoSurvey("the survey cannot run")
    found = survey(runner.engine, runner.rng, request.inits or ())
    history.search = Search(found.space.reach.width, found.starts, found.optima, found.finite_maximum, found.complete)
    if not found.complete:
        history.notes += (CUT_SHORT,)
    return found


def survey(engine: Engine, rng: np.random.Generator, inits: Sequence[Mapping[str, Any]] = ()) -> Survey:
    """The first few of the user's `inits` are among the starts."""
    density = engine.density()
    space = SearchSpace(density, reach_of(engine.problem), rng)
    given = np.reshape([density.unconstrain(values) for values in inits[:MOST_INITS]], (-1, density.dim))
    near = rng.uniform(-2, 2, (4, density.dim))
    # The first call of a density sets up its workspace. The user's starts may be the only ones that it accepts.
    density.gradient(given if len(given) else near[:1])
    started = time.monotonic()
    log_densities = density.gradient(near)[0]
    patience = (time.monotonic() - started) * (
        PATIENCE_GRADIENTS / len(near) if density.in_process else PATIENCE_PROCESSES
    )
    density.budget = budget = Budget.lasting(max(PATIENCE_SECONDS, patience))
    try:
        with np.errstate(all="ignore"):
            climbs = _Climbs(engine, space)
            climbs.run(near[np.argsort(-log_densities)], given)
            dead_ends = climbs.high_dead_ends()
            climbs.peaks += filter(None, map(space.surrounding_mode, with_mass(climbs.peaks)[:4]))
    finally:
        density.budget = Budget()
    peaks = with_mass(climbs.peaks)
    return Survey(space, peaks, len(climbs.peaks), climbs.starts, dead_ends, climbs.usable, not budget.out_of_time)


class _Effort(NamedTuple):
    """How many starts are scattered, how many ascents finished at a time, and how many of those may fail."""

    scattered: int
    finished: int
    failures: int


def _effort(density: StanDensity) -> _Effort:
    """Starts cost more, and are less likely to land near a hidden mode, in many dimensions."""
    if density.dim > 50 or not density.in_process:
        return _Effort(scattered=8, finished=2, failures=MOST_DEAD_ENDS)
    return _Effort(scattered=24, finished=8, failures=MOST_DEAD_ENDS if density.dim <= 20 else 1)


def _finite_from_highest(log_densities: Array) -> Array:
    return np.argsort(-log_densities, kind="stable")[: np.isfinite(log_densities).sum()]


class _Climbs:
    def __init__(self, engine: Engine, space: SearchSpace) -> None:
        self.engine, self.space, self.density, self.effort = engine, space, space.density, _effort(space.density)
        self.peaks: list[Peak] = []
        self.dead_ends: list[tuple[float, Array]] = []
        self.starts = 0
        self.usable = np.empty((0, self.density.dim))

    def run(self, near: Array, given: Array) -> None:
        density = self.density
        if density.dim > LARGEST_DIMENSION:
            return
        self._finish(self._finite(near[:2]))
        if self._has_no_maximum:
            return
        wide = [near[2:], self.space.scattered(self.effort.scattered), given]
        scanned: list[Peak] = []
        for _ in range(4):  # A new mode brings new lines to look along, and makes others likelier.
            fresh = [peak for peak in with_mass(self.peaks)[:4] if peak not in scanned]
            for peak in fresh:
                wide.append(self.space.line_maxima(peak.point, np.linalg.norm(peak.root, axis=1))[0])
            if not self.peaks and not scanned and not len(self.usable):
                wide.append(self.space.line_maxima(near[0], np.full(density.dim, 0.1))[0])
            if scanned and fresh:
                wide.append(self.space.scattered(2 * self.effort.scattered))
            scanned += fresh
            if not wide or len(self.peaks) >= MOST_PEAKS:
                return
            self._climb(np.vstack(wide))
            wide = []

    @property
    def _highest(self) -> float:
        return max((peak.log_density for peak in self.peaks), default=-np.inf)

    @property
    def _has_no_maximum(self) -> bool:
        """In many dimensions one failure is taken to show it, since each try costs a Hessian."""
        return not self.peaks and bool(self.dead_ends) and self.density.dim > 50

    def high_dead_ends(self) -> Array:
        """Where ascents ended without a maximum, about as high as the best one and not on its slope."""
        highest = sorted(self.dead_ends, key=lambda end: -end[0])[:MOST_DEAD_ENDS]
        points = np.array([point for _, point in highest]).reshape(-1, self.density.dim)
        log_densities = self.density.log_density(points)
        kept = log_densities > self._highest - 10
        return points[kept & ~self._known(points, log_densities)]

    def _finite(self, points: Array) -> Array:
        self.starts += len(points)
        points = points[_finite_from_highest(self.density.log_density(points))]
        if not len(self.usable):
            self.usable = points
        return points

    def _climb(self, starts: Array) -> None:
        """Take a few steps from every start, and finish only those not already on the slope of a known peak."""
        points = self.engine.maximise(self._finite(starts), FIRST_ITERATIONS)
        log_densities = self.density.log_density(points)
        order = _finite_from_highest(log_densities)
        points, log_densities = points[order], log_densities[order]
        while len(self.peaks) < MOST_PEAKS:
            apart = ~self._known(points, log_densities)
            points, log_densities, count = points[apart], log_densities[apart], len(self.peaks)
            self._finish(points[: self.effort.finished])
            points, log_densities = points[self.effort.finished :], log_densities[self.effort.finished :]
            if len(self.peaks) == count:
                break

    def _known(self, points: Array, log_densities: Array) -> Array:
        """Whether each point is on the slope of the known peak that is nearest to it."""
        known = np.zeros(len(points), dtype=bool)
        if self.peaks and len(points):
            nearest = np.argmin([peak.distances(points) for peak in self.peaks], axis=0)
            for number in np.unique(nearest):
                rows = nearest == number
                known[rows] = self._on_slope(self.peaks[number], points[rows], log_densities[rows])
        return known

    def _on_slope(self, peak: Peak, points: Array, log_densities: Array) -> Array:
        """Whether the density rises all the way along the straight line from each point to the peak."""
        distances = peak.distances(points)
        on_slope = (distances < 1) & (log_densities < peak.log_density + 0.1 - distances / 4)
        unsure = np.flatnonzero(~on_slope & (log_densities < peak.log_density))
        between = points[unsure, None] + ALONG_SEGMENT[:, None] * (peak.point - points[unsure, None])
        profile = self.density.log_density(between.reshape(-1, self.density.dim)).reshape(-1, len(ALONG_SEGMENT))
        profile = np.column_stack([log_densities[unsure], profile, np.full(len(unsure), peak.log_density + 0.1)])
        on_slope[unsure] = (np.diff(profile) > 0).all(axis=1)
        return on_slope

    def _finish(self, starts: Array) -> None:
        density = self.density
        ends = self.engine.maximise(starts, FULL_ITERATIONS, self._known)
        log_densities = density.log_density(ends)
        failures, settled = 0, self._known(ends, log_densities)
        for row in _finite_from_highest(log_densities):
            point, log_density = ends[row], log_densities[row]
            massless = log_density < self._highest - massless_depth(density.dim)
            if settled[row] or massless or failures >= self.effort.failures or self._has_no_maximum:
                continue
            peak = peak_near(density, point)
            if not peak:
                failures += 1
                self.dead_ends.append((log_density, point))
            elif not any(known.distances(peak.point) < 1 and peak.distances(known.point) < 9 for known in self.peaks):
                self.peaks.append(peak)
                settled |= self._known(ends, log_densities)
