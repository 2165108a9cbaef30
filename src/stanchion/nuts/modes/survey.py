"""The survey: optimise from starts at many scales, merge the optima, and measure the curvature at each."""

import time
from dataclasses import dataclass

import numpy as np

from stanchion.core.arrays import Array
from stanchion.nuts.modes.peaks import LARGEST_DIMENSION, Peak, massless_depth, peak_near, with_mass
from stanchion.nuts.modes.starts import Terrain

FIRST_ITERATIONS, FULL_ITERATIONS = 12, 120
MOST_PEAKS, MOST_STRAYS = 32, 3
# A clock may only abort. The survey gets the time of this many gradients, about that of the sampling itself.
PATIENCE_GRADIENTS, PATIENCE_SECONDS = 40_000, 5.0
ALONG_SEGMENT = np.array([0.03, 0.12, 0.3, 0.5, 0.75, 0.93])


@dataclass(frozen=True, eq=False)
class Survey:
    """What a search found.

    Attributes:
        peaks: The maxima that may hold mass, heaviest first.
        optima: How many distinct maxima were measured, those without mass included.
        strays: High places that are no maximum: the neck of a funnel, a ridge or a boundary.
        usable: Points at which the density is finite, best first.
        complete: The search was not cut short by the clock.
    """

    peaks: list[Peak]
    optima: int
    starts: int
    strays: Array
    usable: Array
    complete: bool


@dataclass(frozen=True)
class Effort:
    scattered: int
    finished: int
    failures: int


def effort_for(terrain: Terrain) -> Effort:
    """Starts cost more, and are less likely to land near a hidden mode, in many dimensions."""
    dim = terrain.density.dim
    if dim > 50 or not terrain.density.in_process:
        return Effort(scattered=8, finished=2, failures=MOST_STRAYS)
    return Effort(scattered=24, finished=8, failures=MOST_STRAYS if dim <= 20 else 1)


def survey(terrain: Terrain, given_starts: Array | None = None) -> Survey:
    density = terrain.density
    near = terrain.rng.uniform(-2, 2, (4, density.dim))
    density.gradient(near[:1])  # The first call of a density sets up its workspace.
    started = time.monotonic()
    heights = density.gradient(near)[0]
    patience = PATIENCE_GRADIENTS * (time.monotonic() - started) / len(near) if density.in_process else 0
    density.deadline = deadline = started + max(PATIENCE_SECONDS, patience)
    try:
        with np.errstate(all="ignore"):
            search = _Search(terrain)
            search.run(near[np.argsort(-heights)], given_starts)
            strays = search.high_strays()
            search.peaks += filter(None, map(terrain.shell, with_mass(search.peaks)[:4]))
    finally:
        density.deadline = None
    peaks = with_mass(search.peaks)
    complete = time.monotonic() < deadline
    return Survey(peaks, len(search.peaks), search.starts, strays, search.usable, complete)


class _Search:
    def __init__(self, terrain: Terrain) -> None:
        self.terrain, self.density, self.effort = terrain, terrain.density, effort_for(terrain)
        self.peaks: list[Peak] = []
        self.strays: list[tuple[float, Array]] = []
        self.starts = 0
        self.usable = np.empty((0, self.density.dim))

    def run(self, near: Array, given: Array | None) -> None:
        density = self.density
        if density.dim > LARGEST_DIMENSION:
            return
        self._finish(self._finite(near[:2])[0])
        if self._has_no_maximum:
            return
        wide = [near[2:], self.terrain.scattered(self.effort.scattered), *([] if given is None else [given])]
        scanned: list[Peak] = []
        for _ in range(4):  # A new mode brings new lines to look along, and makes others likelier.
            fresh = [peak for peak in with_mass(self.peaks)[:4] if peak not in scanned]
            for peak in fresh:
                wide.append(self.terrain.bumps(peak.point, np.linalg.norm(peak.root, axis=1))[0])
            if not self.peaks and not scanned and not len(self.usable):
                wide.append(self.terrain.bumps(near[0], np.full(density.dim, 0.1))[0])
            if scanned and fresh:
                wide.append(self.terrain.scattered(2 * self.effort.scattered))
            scanned += fresh
            if not wide or len(self.peaks) >= MOST_PEAKS:
                return
            self._climb(np.vstack(wide))
            wide = []

    @property
    def _has_no_maximum(self) -> bool:
        """In many dimensions one failure is taken to show it, since each try costs a Hessian."""
        return not self.peaks and bool(self.strays) and self.density.dim > 50

    def high_strays(self) -> Array:
        """Where ascents ended without a maximum, about as high as the best one and not on its slope."""
        highest = sorted(self.strays, key=lambda stray: -stray[0])[:MOST_STRAYS]
        points = np.array([point for _, point in highest]).reshape(-1, self.density.dim)
        heights = self.density.log_density(points)
        kept = heights > max((peak.log_density for peak in self.peaks), default=-np.inf) - 10
        return points[kept & ~self._known(points, heights)]

    def _finite(self, points: Array) -> tuple[Array, Array]:
        self.starts += len(points)
        heights = self.density.log_density(points)
        order = np.argsort(-heights, kind="stable")[: np.isfinite(heights).sum()]
        if not len(self.usable):
            self.usable = points[order]
        return points[order], heights[order]

    def _climb(self, starts: Array) -> None:
        """Take a few steps from every start, and finish only those not already on the slope of a known peak."""
        points = self.density.maximise(self._finite(starts)[0], FIRST_ITERATIONS)
        heights = self.density.log_density(points)
        order = np.argsort(-heights, kind="stable")[: np.isfinite(heights).sum()]
        points, heights = points[order], heights[order]
        while len(self.peaks) < MOST_PEAKS:
            apart = ~self._known(points, heights)
            points, heights, count = points[apart], heights[apart], len(self.peaks)
            self._finish(points[: self.effort.finished])
            points, heights = points[self.effort.finished :], heights[self.effort.finished :]
            if len(self.peaks) == count:
                break

    def _known(self, points: Array, heights: Array) -> Array:
        """Whether each point is on the slope of the known peak that is nearest to it."""
        known = np.zeros(len(points), dtype=bool)
        if self.peaks and len(points):
            nearest = np.argmin([peak.distances(points) for peak in self.peaks], axis=0)
            for number in np.unique(nearest):
                rows = nearest == number
                known[rows] = self._on_slope(self.peaks[number], points[rows], heights[rows])
        return known

    def _on_slope(self, peak: Peak, points: Array, heights: Array) -> Array:
        """Whether the density rises all the way along the straight line from each point to the peak."""
        distances = peak.distances(points)
        on_slope = (distances < 1) & (heights < peak.log_density + 0.1 - distances / 4)
        unsure = np.flatnonzero(~on_slope & (heights < peak.log_density))
        between = points[unsure, None] + ALONG_SEGMENT[:, None] * (peak.point - points[unsure, None])
        profile = self.density.log_density(between.reshape(-1, self.density.dim)).reshape(-1, len(ALONG_SEGMENT))
        profile = np.column_stack([heights[unsure], profile, np.full(len(unsure), peak.log_density + 0.1)])
        on_slope[unsure] = (np.diff(profile) > 0).all(axis=1)
        return on_slope

    def _finish(self, starts: Array) -> None:
        density = self.density
        ends = density.maximise(starts, FULL_ITERATIONS, self._known)
        heights = density.log_density(ends)
        failures, settled = 0, self._known(ends, heights)
        for row in np.argsort(-heights, kind="stable")[: np.isfinite(heights).sum()]:
            point, height = ends[row], heights[row]
            if settled[row] or failures >= self.effort.failures:
                continue
            if height < max((peak.log_density for peak in self.peaks), default=-np.inf) - massless_depth(density.dim):
                continue
            if self._has_no_maximum:
                continue
            peak = peak_near(density, point)
            if not peak:
                failures += 1
                self.strays.append((height, point))
            elif not any(known.distances(peak.point) < 1 and peak.distances(known.point) < 9 for known in self.peaks):
                self.peaks.append(peak)
                settled |= self._known(ends, heights)
