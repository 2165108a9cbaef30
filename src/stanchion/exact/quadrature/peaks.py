"""The search for peaks along many lines at once.

Every local maximum among the probes is climbed, however low it looks: in logarithms a narrow peak shows
from far away. Each line is also followed outwards for as long as its tails might hold mass.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from stanchion.core.arrays import Array
from stanchion.exact.quadrature.batches import group_max
from stanchion.exact.quadrature.clenshaw_curtis import EPSILON, LineDensity

FARTHEST = 1e100
HOPELESS = 700.0  # A log density this far below the best is only located roughly.
_RESOLVED = 0.25  # A peak is resolved once its neighbours are within this of it, in log density.
_PASSES = 8
_BALANCED = np.array([-0.75, -0.5, -0.25, 0.25, 0.5, 0.75])
_ONE_SIDED = np.arange(1, 7) / 7


@dataclass(frozen=True)
class Probes:
    """Log densities at positions `x`, sorted by line and then position. Gap i follows probe i."""

    lines: int
    line: Array
    x: Array
    log_densities: Array

    @staticmethod
    def none(lines: int) -> "Probes":
        return Probes(lines, np.empty(0, dtype=int), np.empty(0), np.empty(0))

    def merged(self, found: list[tuple[Array, Array, Array]]) -> "Probes":
        line, x, y = map(np.concatenate, zip((self.line, self.x, self.log_densities), *found, strict=True))
        order = np.lexsort((x, line))
        order = order[np.r_[True, (np.diff(x[order]) != 0) | (np.diff(line[order]) != 0)]]
        return Probes(self.lines, line[order], x[order], y[order])

    @cached_property
    def is_gap(self) -> Array:
        return self.line[1:] == self.line[:-1]

    @cached_property
    def log_gaps(self) -> Array:
        return np.log(np.diff(self.x) * self.is_gap)

    @cached_property
    def rising(self) -> Array:
        """Whether the density rises across each gap. A change within rounding error keeps the direction."""
        change, rounding = np.diff(self.log_densities), 1e-10 + 16 * EPSILON * np.abs(self.log_densities[1:])
        clear = ~(np.abs(change) <= rounding) | np.isinf(change) | ~self.is_gap
        last_clear = np.maximum.accumulate(np.where(clear, np.arange(len(change)), 0))
        return (self.is_gap & (change > 0))[last_clear]

    @cached_property
    def peaks(self) -> Array:
        return 1 + np.flatnonzero(self.rising[:-1] & ~self.rising[1:] & self.is_gap[1:])

    @cached_property
    def least_masses(self) -> Array:
        """The log mass of each gap, if the density in it is as low as its lower end."""
        return np.minimum(self.log_densities[:-1], self.log_densities[1:]) + self.log_gaps

    @cached_property
    def log_mass(self) -> Array:
        """A rough lower bound for each line."""
        return group_max(self.line[1:], self.least_masses, self.lines)

    @cached_property
    def top(self) -> Array:
        """The highest probe of each line."""
        tops = np.flatnonzero(self.log_densities == group_max(self.line, self.log_densities, self.lines)[self.line])
        return tops[np.searchsorted(self.line[tops], np.arange(self.lines))]

    @property
    def highest(self) -> Array:
        """The largest log density on each line."""
        return self.log_densities[self.top]

    @cached_property
    def ends(self) -> Array:
        """The first and last probe of each line."""
        bounds = np.searchsorted(self.line, np.arange(self.lines + 1))
        return np.column_stack([bounds[:-1], bounds[1:] - 1])

    def beyond(self, ends: Array) -> Array:
        """The rough log mass outside these probes: their density times their distance from the middle."""
        middle = np.clip(self.x[self.top], *self.x[self.ends + np.array([2, -2])].T)
        return self.log_densities[ends] + np.log(np.abs(self.x[ends] - middle[:, None]))

    def brackets(self) -> tuple[Array, Array]:
        """The positions and log densities of each peak between its two neighbours."""
        triples = self.peaks[:, None] + np.arange(-1, 2)
        return self.x[triples], self.log_densities[triples]

    def summits(self) -> Array:
        """On a single line, the places on each side of each peak where the density is clearly lower."""
        reach = 2 ** np.arange(len(self.x).bit_length() + 1)
        around = np.clip(self.peaks[:, None, None] + np.outer(reach, [-1, 1]), 0, len(self.x) - 1)
        lower = self.log_densities[around] < self.log_densities[self.peaks, None, None] - 0.05
        lower[:, -1] = True
        return self.x[np.take_along_axis(around, lower.argmax(axis=1)[:, None], axis=1)[:, 0]]

    def unresolved(self) -> Array:
        """For each line, the log mass that a peak too sharp to resolve may hold."""
        x, y = self.brackets()
        sharp = (y[:, [1]] - y[:, ::2]).min(axis=1) > _RESOLVED
        return group_max(self.line[self.peaks][sharp], (y[:, 1] + np.log(x[:, 2] - x[:, 0]))[sharp], self.lines)


def search(density: LineDensity, known: Probes, line: Array, x: Array, floor: float, depth: float) -> Probes:
    """Add the probes (line, x) to those known, follow the tails down by `depth`, and climb every peak.

    Log densities under `floor` are known not to matter.
    """
    probes = _extended(density, known.merged([(line, x, density(line, x))]), depth)
    for _ in range(_PASSES):
        floors = np.maximum(floor, probes.highest - HOPELESS)
        if not (found := _climb(density, probes.line[probes.peaks], *probes.brackets(), floors)):
            break
        probes = probes.merged(found)
    return probes


def _extended(density: LineDensity, probes: Probes, depth: float) -> Probes:
    ratio = 4.0
    while True:
        ends = probes.ends
        outside = probes.beyond(ends)
        growing = outside >= probes.beyond(ends + np.array([1, -1]))
        matters = growing | (outside > probes.log_mass[:, None] - depth)
        can_go_on = np.isfinite(probes.log_densities[ends]) & (np.abs(probes.x[ends]) < FARTHEST)
        line, side = np.nonzero(matters & can_go_on)
        if not len(line):
            return probes
        end, other = probes.x[ends[line, side], None], probes.x[ends[line, 1 - side], None]
        x = np.clip(end + (end - other) * ratio ** np.arange(4), -FARTHEST, FARTHEST).ravel()
        line = np.repeat(line, 4)
        probes = probes.merged([(line, x, density(line, x))])
        ratio = min(ratio**2, 1e8)


def _climb(density: LineDensity, line: Array, x: Array, y: Array, floors: Array) -> list[tuple[Array, Array, Array]]:
    """Narrow each bracket `x`, of log densities `y`, fourfold at a time. The graded trail may reveal more peaks."""
    found: list[tuple[Array, Array, Array]] = []
    while True:
        gaps, drops = np.diff(x), y[:, [1]] - y[:, ::2]
        widest, shortfall = gaps.max(axis=1), np.maximum(floors[line] - y[:, 1], 0)
        lopsided = widest > 4 * gaps.min(axis=1)
        # If the peak is concave, the slope on one side bounds what the other side can hide.
        gain = (drops * (widest[:, None] / gaps)).max(axis=1)
        at_wall = (drops.max(axis=1) == np.inf) & (drops.min(axis=1) < 1e-9) & ~lopsided
        finest = np.maximum(16 * np.spacing(np.abs(x[:, 1])), np.where(shortfall > 0, 1e-15, 1e-60))
        allowed = _RESOLVED + 0.01 * shortfall + 64 * EPSILON * np.abs(y[:, 1])
        going = (gain > allowed) & (widest > finest) & ~at_wall
        if not going.any():
            return found
        line, x, y, gaps, lopsided = (part[going] for part in (line, x, y, gaps, lopsided))
        longer = np.where(gaps[:, 1] > gaps[:, 0], gaps[:, 1], -gaps[:, 0])
        steps = np.where(lopsided[:, None], longer[:, None] * _ONE_SIDED, np.repeat(gaps, 3, axis=1) * _BALANCED)
        new_line, new_x = np.repeat(line, 6), (x[:, [1]] + steps).ravel()
        found.append((new_line, new_x, density(new_line, new_x)))
        x, y = np.hstack([x, new_x.reshape(-1, 6)]), np.hstack([y, found[-1][2].reshape(-1, 6)])
        rows, order = np.arange(len(x))[:, None], x.argsort(axis=1)
        best = 1 + y[rows, order[:, 1:-1]].argmax(axis=1)
        kept = order[rows, best[:, None] + np.arange(-1, 2)]
        x, y = x[rows, kept], y[rows, kept]
