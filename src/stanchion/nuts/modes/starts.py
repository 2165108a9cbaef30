"""Where to look for modes: scattered points at many scales, and maxima along lines."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import batched, combinations, islice

import numpy as np

from stanchion.core.arrays import Array
from stanchion.data.problem import Problem
from stanchion.engines.protocol import StanDensity
from stanchion.nuts.modes.laplace import Peak

NARROWEST_SEARCH, WIDEST_SEARCH = 1e3, 1e15
MOST_LANDMARKS = 16
SCAN_POINTS, POINTS_PER_LINE, BATCH_VALUES = 400, (36, 160), 1_000_000
MOST_AXES, MOST_AXES_BY_PROCESS = 80, 8
MOST_LINE_MAXIMA = 12
MOST_MIRRORS, MIRROR_TOLERANCE = 200, 10.0
SHELL_RADII = np.geomspace(1, 1e4, 24)


@dataclass(frozen=True, eq=False)
class Reach:
    """How far to search, and `landmarks`: numbers in the program and its data at which a mode might sit."""

    width: float
    landmarks: Array

    @property
    def magnitudes(self) -> list[float]:
        return [*self.landmarks.tolist(), self.width]


def reach_of(problem: Problem) -> Reach:
    program, data = problem.program, problem.data
    few = [values for values in data.arrays.values() if values.size <= 8 and values.dtype.kind == "f"]
    numbers = {*program.literals, *(abs(number) for values in few for number in values.ravel().tolist())}
    landmarks = sorted(number for number in numbers if 0 < number < WIDEST_SEARCH)[-MOST_LANDMARKS:]
    width = min(max(3 * max([data.largest, *landmarks]), NARROWEST_SEARCH), WIDEST_SEARCH)
    return Reach(width, np.array(landmarks))


class SearchSpace:
    """A density, and how far out to search it. A bounded parameter is searched on its log scale, so about as widely."""

    def __init__(self, density: StanDensity, reach: Reach, rng: np.random.Generator) -> None:
        self.density, self.reach, self.rng = density, reach, rng
        tracer = np.linspace(0.11, 0.97, density.dim) * np.sqrt(2)
        by_variable = np.array([np.isin(tracer, values) for values in density.constrain(tracer[None]).values()])
        self.unbounded = by_variable.any(axis=0)
        self._signed = by_variable[by_variable.any(axis=1)]

    def placed(self, magnitudes: Array) -> Array:
        return np.where(self.unbounded, magnitudes, np.arcsinh(magnitudes))

    def scattered(self, count: int) -> Array:
        """Pairs of opposite points, at radii from Stan's 2 out to the full width."""
        radii = 2 * (self.reach.width / 2) ** (np.linspace(0, 1, count // 2) ** 1.5)
        half = radii[:, None] * self.rng.uniform(-1, 1, (count // 2, self.density.dim))
        half[-1] = np.copysign(self.reach.width, half[-1]) * self.rng.uniform(0.5, 1, self.density.dim)
        half[-1, self.rng.integers(self.density.dim)] = self.reach.width
        return self.placed(np.stack([half, -half], axis=1).reshape(-1, self.density.dim))

    def line_maxima(self, centre: Array, spread: Array, beyond: float = 0.1) -> tuple[Array, Array]:
        """The highest local maxima, and their log densities, along lines and in mirror images of `centre`.

        Only those count that lie `beyond` so many times the spread in some coordinate.
        """
        found = [self._mirrored(centre, spread)]
        for lines in batched(self._lines(centre, spread), max(1, BATCH_VALUES // (POINTS_PER_LINE[0] * len(centre)))):
            points = np.vstack(lines)
            offsets = np.abs(points - centre)
            # Near points go first, in case far ones are so slow to evaluate that the search is cut short.
            order = np.argsort(offsets.max(axis=1), kind="stable")
            log_densities = np.empty(len(points))
            log_densities[order] = self.density.log_density(points[order])
            before, after = np.roll(log_densities, 1), np.roll(log_densities, -1)
            ends = np.cumsum([len(line) for line in lines])
            before[ends % len(points)] = after[ends - 1] = -np.inf
            tops = (log_densities > before) & (log_densities >= after) & (offsets > beyond * spread).any(axis=1)
            found.append((points[tops], log_densities[tops]))
        points, log_densities = (np.concatenate(part) for part in zip(*found, strict=True))
        best = np.argsort(-log_densities, kind="stable")[:MOST_LINE_MAXIMA]
        return points[best], log_densities[best]

    def _mirrored(self, centre: Array, spread: Array) -> tuple[Array, Array]:
        """Distant points, about as high, at which a few whole variables change sign: a factor with its loadings."""
        groups = (group for size in (1, 2, 3) for group in combinations(self._signed, size))
        flips = np.array([sum(group) for group in islice(groups, MOST_MIRRORS)]).reshape(-1, len(centre))
        flips = flips[(flips * (np.abs(centre) > 2 * spread)).any(axis=1)]
        points = np.where(flips, -centre, centre)
        log_densities = self.density.log_density(np.vstack([centre, points]))
        as_high = np.abs(log_densities[1:] - log_densities[0]) < MIRROR_TOLERANCE
        return points[as_high], log_densities[1:][as_high]

    def _lines(self, centre: Array, spread: Array) -> Iterator[Array]:
        """The diagonal, the line through the origin, and each axis through `centre`."""
        dim = len(centre)
        count = int(np.clip(SCAN_POINTS // (dim + 2), *POINTS_PER_LINE)) // 2
        marks = self.reach.landmarks[-count // 2 :]
        magnitudes = np.sort(
            np.concatenate([np.geomspace(0.2, self.reach.width, max(count, 24)), self.reach.landmarks])
        )
        yield self.placed(np.concatenate([-magnitudes[::-1], magnitudes])[:, None])
        if dim > 1:
            yield np.where(
                self.unbounded | (not self.unbounded.any()), np.linspace(-2, 2, 17)[:, None] * centre, centre
            )
        # Where there are too many axes, the first and last are where a model's overall parameters are declared.
        half = (MOST_AXES if self.density.in_process else MOST_AXES_BY_PROCESS) // 2
        steps = np.linspace(0, 1, count if dim <= 50 else count // 2)
        for axis in sorted({*range(dim)[:half], *range(dim)[-half:]}):
            farthest = abs(centre[axis]) + (self.reach.width if self.unbounded[axis] else np.log(self.reach.width) + 2)
            nearest = min(2 * spread[axis], farthest / 10)
            offsets = nearest * (farthest / nearest) ** steps
            special = [marks, -marks] if self.unbounded[axis] else [np.log(marks)]
            around = centre[axis] + np.concatenate([offsets, [0, -2 * centre[axis]], -offsets])
            positions = np.unique(np.concatenate([around, *special]))
            line = np.tile(centre, (len(positions), 1))
            line[:, axis] = positions
            yield line

    def surrounding_mode(self, peak: Peak) -> Peak | None:
        """A wider mode around this one, as a slab lies around a spike. It has no maximum for a climb to find.

        Along rays from the peak, it shows as a second hump in the mass at each logarithm of the radius.
        """
        dim = len(peak.point)
        rays = self.rng.standard_normal((2, dim))
        rays = np.vstack([rays, -rays]) * np.sqrt(dim / np.vecdot(rays, rays))[[0, 1, 0, 1], None] @ peak.root.T
        log_densities = self.density.log_density(np.concatenate(peak.point + SHELL_RADII[:, None, None] * rays))
        # Three of four rays must show it.
        log_densities = np.sort(log_densities.reshape(len(SHELL_RADII), -1), axis=1)[:, 1]
        masses = log_densities + dim * np.log(SHELL_RADII)
        humps = np.where(masses > np.minimum.accumulate(masses) + 1.5, masses, -np.inf)
        best = int(humps.argmax())
        if not humps[best] > masses[0] - 10 or best == len(humps) - 1:
            return None
        return Peak(peak.point, float(log_densities[best]) + dim / 2, peak.root * SHELL_RADII[best])
