"""Finding the modes of a density before any chain starts.

Points are scattered at every scale, and some are climbed. More points come from a tempered run around the
peaks found, and from their mirror images. Any point that a valley parts from the nearest known peak is
climbed in turn, until that finds nothing new. The result only shapes proposals and starts: the weight of
each mode is left to the Metropolis rule.
"""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from stanchion.core.arrays import Array
from stanchion.core.errors import ComputationError
from stanchion.samplers.climbing import Peak, climb, measure
from stanchion.samplers.kernels import State, Watched
from stanchion.samplers.meter import Meter
from stanchion.samplers.mixture import Mixture
from stanchion.samplers.tempering import FIRST_RUNGS, Ladder, first_rungs

CLIMBERS = 10
MOST_PEAKS = 64
MOST_ROUNDS = 12
TEMPERED_STEPS = 30
POLISHES = 3
# Laplace's masses can be far out, so a peak is dropped only when it is this many nats too light.
NEGLIGIBLE = 15.0
VALLEY_DEPTH = 0.05


def as_mixture(peaks: list[Peak]) -> Mixture:
    masses = np.array([peak.log_mass for peak in peaks])
    masses = np.exp(masses - masses.max())
    weights = 0.7 * masses / masses.sum() + 0.3 / len(peaks)
    means, frames = np.array([peak.point for peak in peaks]), np.array([peak.frame for peak in peaks])
    return Mixture(weights, means, frames, dofs=np.full(len(peaks), 20.0 + 10 * means.shape[1]))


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


class Search:
    """One search, which stops near `evaluations` on the meter, plus `exploration` for a longer tempered run."""

    def __init__(self, meter: Meter, rng: Generator, reach: float, evaluations: float, exploration: int = 0) -> None:
        self.meter, self.rng, self.reach, self.dim = meter, rng, reach, meter.dim
        self._limit = meter.evaluations + evaluations
        self._exploration = exploration
        self._batch = int(max(8, min(300 + 40 * self.dim, 1000, evaluations / 12)))
        self._found: list[Peak] = []

    @property
    def _left(self) -> float:
        return self._limit - self.meter.evaluations

    @property
    def peaks(self) -> list[Peak]:
        """The peaks that may hold mass, heaviest first."""
        ranked = sorted(self._found, key=lambda peak: -peak.log_mass)[:MOST_PEAKS]
        return [peak for peak in ranked if peak.log_mass >= ranked[0].log_mass - NEGLIGIBLE]

    def run(self, given: Array) -> list[Peak]:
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
            if not len(pool.lp):
                break
            chosen = self._apart(pool)
            new = self._climb(_rows(pool, chosen), self._left / 2)
            pool = _rows(pool, np.delete(np.arange(len(pool.lp)), chosen)[: self._batch])
            if not new or len(self._found) >= MOST_PEAKS:
                break
        return self.peaks

    def _inside(self, points: Array) -> State:
        lp = self.meter.log_density(points) if len(points) else np.empty(0)
        return _rows(State(points, lp), np.isfinite(lp))

    def _scattered(self, given: Array) -> State:
        while True:
            points = scatter(self.rng, self._batch, self.dim, self.reach)
            if len(given):
                points[::3] += given[self.rng.integers(len(given), size=len(points[::3]))]
            pool = self._inside(points)
            if len(pool.lp) or len(given):
                return pool
            if self._left < self._batch:
                raise ComputationError(
                    f"The density is zero or undefined at all {self.meter.evaluations:,} points tried. "
                    "Declare the bounds of each parameter, or give initial values."
                )

    def _climbers(self) -> int:
        return int(np.clip(self._left / (2 * (self.dim + 3) * (20 + 6 * self.dim)), 1, CLIMBERS))

    def _spread(self, pool: State) -> State:
        """The highest point in each band of distance from the origin."""
        bands = np.array_split(np.argsort(np.abs(pool.points).max(axis=1)), self._climbers())
        return _rows(pool, np.array([band[pool.lp[band].argmax()] for band in bands if band.size], dtype=int))

    def _apart(self, pool: State) -> Array:
        """The highest points, passing over any that has a higher one close by."""
        mixture = as_mixture(self.peaks)
        whitened = mixture.whitened(pool.points)[0]
        radii = np.linalg.norm(whitened[:, None] - mixture.whitened(mixture.means)[0], axis=2).min(axis=1)
        free = np.ones(len(radii), dtype=bool)
        chosen: list[int] = []
        while free.any() and len(chosen) < self._climbers():
            chosen.append(best := int(np.flatnonzero(free)[pool.lp[free].argmax()]))
            free &= np.linalg.norm(whitened - whitened[best], axis=1) > radii[best] / 3
        return np.array(chosen)

    def _climb(self, starts: State, evaluations: float) -> bool:
        """Climb, record the peaks, and say whether any new one may hold mass."""
        before = len(self._found)
        results = climb(self.meter.log_density, starts, evaluations, self._near_known() if before else None)
        for result in sorted(results, key=lambda result: -result.top.lp):
            if self._found and (self._left < 10 * self.dim or not self._is_new(result.top, result.arrived)):
                continue
            top = self._polished(result.top)
            if self._found and top.lp > result.top.lp and not self._is_new(top, arrived=True):
                continue
            places = [top]
            if result.roomiest.lp < top.lp - self.dim:
                places.append(self._measured(result.roomiest))
            # Far down, a flat place is rounding error: mu + exp(-40) * z is mu, whatever z is.
            least = max(peak.lp for peak in [top, *self._found]) - NEGLIGIBLE
            credible = [place for place in places if place.rounded or place.lp >= least]
            peak = max(credible, key=lambda place: place.log_mass, default=None)
            if peak is not None and (peak is top or not self._found or self._is_new(peak, arrived=True)):
                self._found.append(peak)
        return any(peak.log_mass >= self.peaks[-1].log_mass for peak in self._found[before:])

    def _near_known(self) -> Callable[[Array, Array], Array]:
        mixture, heights = as_mixture(self._found), np.array([[peak.lp] for peak in self._found])
        return lambda points, lp: np.any((mixture.squares(points) < 1) & (lp < heights + 0.1), axis=0)

    def _is_new(self, top: Peak, arrived: bool) -> bool:
        best = self.peaks[0]
        if top.lp < best.lp and (not arrived or top.log_mass < best.log_mass - 10 * NEGLIGIBLE):
            return False
        if self._near_known()(top.point[None], np.array([top.lp]))[0]:
            return False
        nearest = self._found[int(as_mixture(self._found).squares(top.point[None]).argmin())]
        between = top.point + np.array([0.03, 0.2, 0.5, 0.8, 0.97])[:, None] * (nearest.point - top.point)
        valley = self.meter.log_density(between).min() < min(top.lp, nearest.lp) - VALLEY_DEPTH
        return bool(valley) or (top.lp > nearest.lp + 1 and top.log_mass > nearest.log_mass - 3)

    def _measured(self, peak: Peak) -> Peak:
        return measure(self.meter.log_density, peak, correlations=self._left > 2 * self.dim**2)

    def _polished(self, top: Peak) -> Peak:
        """Climb on with a freshly measured frame, since a worn one stalls on a curved ridge."""
        top = self._measured(top)
        for _ in range(POLISHES):
            start = State(top.point[None], np.array([top.lp]))
            (result,) = climb(self.meter.log_density, start, self._left / 4, frames=top.frame[None])
            if result.top.lp < top.lp + 0.01:
                break
            top = self._measured(result.top)
        return top

    def _tempered(self) -> State:
        """Points visited by a few short ladders that start at the peaks."""
        peaks = self.peaks
        ladders = max(1, (2 * self._batch + self._exploration // 2) // (FIRST_RUNGS * TEMPERED_STEPS))
        powers, scales = first_rungs(self.dim)
        ladder = Watched(Ladder(self.meter.log_density, as_mixture(peaks), powers, scales), scales, self.dim)
        homes = [peaks[row % len(peaks)] for row in range(ladders * FIRST_RUNGS)]
        state = State(np.array([peak.point for peak in homes]), np.array([peak.lp for peak in homes]))
        visited = []
        for _ in range(min(TEMPERED_STEPS, self._batch // 4)):
            state, _ = ladder.step(self.rng, state)
            visited.append(state)
        return _joined(*visited[:: -2 if self._exploration else -5])

    def _images(self) -> State:
        """Peaks with signs changed, coordinates exchanged or one coordinate moved, as symmetries do."""
        count, rng = self._batch // 4, self.rng
        homes = np.array([peak.point for peak in self.peaks])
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
        if not len(pool.lp):
            return pool
        mixture = as_mixture(self._found)
        ways = mixture.means[mixture.squares(pool.points).argmin(axis=0)] - pool.points
        near, half = (self.meter.log_density(pool.points + share * ways) for share in (0.1, 0.5))
        parted = np.flatnonzero((near < pool.lp - VALLEY_DEPTH) | (half < near - VALLEY_DEPTH))
        return _rows(pool, parted[np.argsort(-pool.lp[parted])])


def _rows(state: State, rows: Array) -> State:
    return State(state.points[rows], state.lp[rows])


def _joined(*states: State) -> State:
    return State(*(np.concatenate(parts) for parts in zip(*states, strict=True)))
