"""Finding the modes of a density before any chain starts.

Points are scattered at every scale, and some are climbed. More points come from a tempered run around the
peaks found, and from their mirror images. Any point that a valley parts from the nearest known peak is
climbed in turn, until that finds nothing new. The result only shapes proposals and starts: the weight of
each mode is left to the Metropolis rule.
"""

import numpy as np
from numpy.random import Generator

from stanchion.core.arrays import Array
from stanchion.core.density import BudgetedDensity
from stanchion.core.errors import ComputationError
from stanchion.samplers.kernels import Adapting, State
from stanchion.samplers.laplace import LaplacePeak, climb, measure
from stanchion.samplers.mixture import StudentMixture
from stanchion.samplers.tempering import FIRST_RUNGS, Ladder, first_rungs

CLIMBERS = 10
MOST_PEAKS = 64
MOST_ROUNDS = 12
TEMPERED_STEPS = 30
POLISHES = 3
# Laplace's masses can be far out, so a peak is dropped only when it is this many nats too light.
NEGLIGIBLE = 15.0
VALLEY_DEPTH = 0.05


def as_mixture(peaks: list[LaplacePeak]) -> StudentMixture:
    masses = np.array([peak.log_mass for peak in peaks])
    masses = np.exp(masses - masses.max())
    weights = 0.7 * masses / masses.sum() + 0.3 / len(peaks)
    means, frames = np.array([peak.point for peak in peaks]), np.array([peak.frame for peak in peaks])
    return StudentMixture(weights, means, frames, dofs=np.full(len(peaks), 20.0 + 10 * means.shape[1]))


def scatter(rng: Generator, count: int, dim: int, reach: float) -> Array:
    """Points at every scale up to `reach`, half of them within 30 of the origin."""
    tops = np.where(np.arange(count) % 2, reach, min(reach, 30))[:, None]
    sizes = 0.3 * (tops / 0.3) ** ((rng.permutation(count) + rng.random(count)) / count)[:, None]
    points = sizes * rng.standard_normal((count, dim))
    kind = rng.integers(4, size=count)
    # Parameters may each have a scale of their own, or be alike and lie near the diagonal.
    own = 0.3 * (tops / 0.3) ** rng.random((count, dim)) * rng.standard_normal((count, dim))
    alike = sizes * rng.choice([-1, 1], (count, 1)) + 0.05 * points
    return np.where((kind == 0)[:, None], own, np.where((kind == 1)[:, None], alike, points))


class ModeSearch:
    """One search, which stops near `evaluations`, plus `exploration` for a longer tempered run."""

    def __init__(
        self, density: BudgetedDensity, rng: Generator, reach: float, evaluations: float, exploration: int
    ) -> None:
        self.log_density, self.dim, self.budget = density.log_density, density.dim, density.budget
        self.rng, self.reach = rng, reach
        self._limit = self.budget.spent + evaluations
        self._exploration = exploration
        self._batch = int(max(8, min(300 + 40 * self.dim, 1000, evaluations / 12)))
        self._found: list[LaplacePeak] = []

    @property
    def _left(self) -> float:
        return self._limit - self.budget.spent

    @property
    def peaks(self) -> list[LaplacePeak]:
        """The peaks that may hold mass, heaviest first."""
        ranked = sorted(self._found, key=lambda peak: -peak.log_mass)[:MOST_PEAKS]
        return [peak for peak in ranked if peak.log_mass >= ranked[0].log_mass - NEGLIGIBLE]

    def run(self, given: Array) -> list[LaplacePeak]:
        """Search from the (n, dim) points `given`, if any, and from points of its own."""
        pool = self._scattered(given)
        self._climb(_joined(self._inside(given), self._spread(pool)), self._left / 2)
        self._limit += self._exploration
        if self._left > 4 * self._batch:
            pool = _joined(pool, self._tempered())
        for _ in range(MOST_ROUNDS):
            if self._left < 5 * self._batch:
                break
            pool = self._beyond_valleys(_joined(pool, self._images()))
            if not len(pool.points):
                break
            chosen = self._apart(pool)
            new = self._climb(pool.rows(chosen), self._left / 2)
            pool = pool.rows(np.delete(np.arange(len(pool.points)), chosen)[: self._batch])
            if not new or len(self._found) >= MOST_PEAKS:
                break
        return self.peaks

    def _inside(self, points: Array) -> State:
        log_densities = self.log_density(points) if len(points) else np.empty(0)
        return State(points, log_densities).rows(np.isfinite(log_densities))

    def _scattered(self, given: Array) -> State:
        while True:
            points = scatter(self.rng, self._batch, self.dim, self.reach)
            if len(given):
                points[::3] += given[self.rng.integers(len(given), size=len(points[::3]))]
            pool = self._inside(points)
            if len(pool.points) or len(given):
                return pool
            if self._left < self._batch:
                raise ComputationError(
                    f"The density is zero or undefined at all {self.budget.spent:,} points tried. "
                    "Declare the bounds of each parameter, or give initial values."
                )

    def _climbers(self) -> int:
        return int(np.clip(self._left / (2 * (self.dim + 3) * (20 + 6 * self.dim)), 1, CLIMBERS))

    def _spread(self, pool: State) -> State:
        """The highest point in each band of distance from the origin."""
        bands = np.array_split(np.argsort(np.abs(pool.points).max(axis=1)), self._climbers())
        return pool.rows(np.array([band[pool.log_densities[band].argmax()] for band in bands if band.size], dtype=int))

    def _apart(self, pool: State) -> Array:
        """The highest points, passing over any that has a higher one close by."""
        mixture = as_mixture(self.peaks)
        whitened = mixture.whitened(pool.points)[0]
        radii = np.linalg.norm(whitened[:, None] - mixture.whitened(mixture.means)[0], axis=2).min(axis=1)
        free = np.ones(len(radii), dtype=bool)
        chosen: list[int] = []
        while free.any() and len(chosen) < self._climbers():
            chosen.append(best := int(np.flatnonzero(free)[pool.log_densities[free].argmax()]))
            free &= np.linalg.norm(whitened - whitened[best], axis=1) > radii[best] / 3
        return np.array(chosen)

    def _climb(self, starts: State, evaluations: float) -> bool:
        """Climb, record the peaks, and say whether any new one may hold mass."""
        before = len(self._found)
        results = climb(self.log_density, starts, evaluations, self._near_known if before else None)
        for result in sorted(results, key=lambda result: -result.top.log_density):
            if self._found and (self._left < 10 * self.dim or not self._is_new(result.top, result.arrived)):
                continue
            top = self._polished(result.top)
            if self._found and top.log_density > result.top.log_density and not self._is_new(top, arrived=True):
                continue
            places = [top]
            if result.roomiest.log_density < top.log_density - self.dim:
                places.append(self._measured(result.roomiest))
            # Far down, a flat place is rounding error: mu + exp(-40) * z is mu, whatever z is.
            least = max(peak.log_density for peak in [top, *self._found]) - NEGLIGIBLE
            credible = [place for place in places if place.rounded or place.log_density >= least]
            peak = max(credible, key=lambda place: place.log_mass, default=None)
            if peak is not None and (peak is top or not self._found or self._is_new(peak, arrived=True)):
                self._found.append(peak)
                self._known: StudentMixture = as_mixture(self._found)
        return any(peak.log_mass >= self.peaks[-1].log_mass for peak in self._found[before:])

    def _near_known(self, state: State) -> Array:
        """Which points are within one width of a peak found before, and no higher than it."""
        near = self._known.squares(state.points) < 1
        return np.any(near & (state.log_densities < _at(self._found).log_densities[:, None] + 0.1), axis=0)

    def _is_new(self, top: LaplacePeak, arrived: bool) -> bool:
        best = self.peaks[0]
        if top.log_density < best.log_density and (not arrived or top.log_mass < best.log_mass - 10 * NEGLIGIBLE):
            return False
        if self._near_known(_at([top]))[0]:
            return False
        nearest = self._found[int(self._known.squares(top.point[None]).argmin())]
        between = top.point + np.array([0.03, 0.2, 0.5, 0.8, 0.97])[:, None] * (nearest.point - top.point)
        valley = self.log_density(between).min() < min(top.log_density, nearest.log_density) - VALLEY_DEPTH
        return bool(valley) or (top.log_density > nearest.log_density + 1 and top.log_mass > nearest.log_mass - 3)

    def _measured(self, peak: LaplacePeak) -> LaplacePeak:
        return measure(self.log_density, peak, correlations=self._left > 2 * self.dim**2)

    def _polished(self, top: LaplacePeak) -> LaplacePeak:
        """Climb on with a freshly measured frame, since a worn one stalls on a curved ridge."""
        top = self._measured(top)
        for _ in range(POLISHES):
            (result,) = climb(self.log_density, _at([top]), self._left / 4, frames=top.frame[None])
            if result.top.log_density < top.log_density + 0.01:
                break
            top = self._measured(result.top)
        return top

    def _tempered(self) -> State:
        """Points visited by a few short ladders that start at the peaks."""
        peaks = self.peaks
        ladders = max(1, (2 * self._batch + self._exploration // 2) // (FIRST_RUNGS * TEMPERED_STEPS))
        powers, scales = first_rungs(self.dim)
        ladder = Adapting(Ladder(self.log_density, as_mixture(peaks), powers, scales), scales, self.dim)
        state = _at([peaks[row % len(peaks)] for row in range(ladders * FIRST_RUNGS)])
        visited = []
        for _ in range(min(TEMPERED_STEPS, self._batch // 4)):
            state, _ = ladder.step(self.rng, state)
            visited.append(state)
        return _joined(*visited[:: -2 if self._exploration else -5])

    def _images(self) -> State:
        """Peaks with signs changed, coordinates exchanged or one coordinate moved, as symmetries do."""
        count, rng = self._batch // 4, self.rng
        homes = _at(self.peaks).points
        points = homes[rng.integers(len(homes), size=count)]
        rows, (first, second) = np.arange(count), rng.integers(self.dim, size=(2, count))
        flipped, exchanged, moved = rows[::3], rows[1::3], rows[2::3]
        points[flipped] *= np.where(rng.random((len(flipped), self.dim)) < rng.random((len(flipped), 1)), -1, 1)
        pair = (exchanged, first[exchanged]), (exchanged, second[exchanged])
        points[pair[0]], points[pair[1]] = points[pair[1]], points[pair[0]]
        points[moved, first[moved]] += scatter(rng, len(moved), 1, self.reach)[:, 0]
        return self._inside(np.unique(points, axis=0))

    def _beyond_valleys(self, pool: State) -> State:
        """The points from which the straight way to the nearest peak is not all uphill, highest first."""
        if not len(pool.points):
            return pool
        ways = self._known.means[self._known.squares(pool.points).argmin(axis=0)] - pool.points
        near, half = (self.log_density(pool.points + share * ways) for share in (0.1, 0.5))
        parted = np.flatnonzero((near < pool.log_densities - VALLEY_DEPTH) | (half < near - VALLEY_DEPTH))
        return pool.rows(parted[np.argsort(-pool.log_densities[parted])])


def _at(peaks: list[LaplacePeak]) -> State:
    return State(np.array([peak.point for peak in peaks]), np.array([peak.log_density for peak in peaks]))


def _joined(*states: State) -> State:
    return State(*(np.concatenate(parts) for parts in zip(*states, strict=True)))
