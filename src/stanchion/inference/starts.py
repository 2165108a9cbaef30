"""Where to look for modes: scattered points at many scales, and bumps along lines."""

from dataclasses import dataclass

import numpy as np

from stanchion.core.arrays import Array
from stanchion.engines.protocol import StanDensity
from stanchion.program.data import Data
from stanchion.program.program import Program

NARROWEST_SEARCH, WIDEST_SEARCH = 1e3, 1e15
MOST_LANDMARKS = 16
POINTS_PER_LINE = (36, 160)
MOST_BUMPS = 12


@dataclass(frozen=True, eq=False)
class Scales:
    """How far to search, and `landmarks`: numbers in the program and its data at which a mode might sit."""

    width: float
    landmarks: Array

    @property
    def magnitudes(self) -> list[float]:
        return [*self.landmarks.tolist(), self.width]


def scales_of(program: Program, data: Data) -> Scales:
    numbers, largest = list(program.literals), 0.0
    for values in data.arrays.values():
        if values.size:
            ends = np.abs([values.min(), values.max()])
            largest = max(largest, ends[np.isfinite(ends)].max(initial=0))
            if values.size <= 8 and values.dtype.kind == "f":
                numbers += np.abs(values[np.isfinite(values)]).ravel().tolist()
    landmarks = np.unique([number for number in numbers if 0 < number < WIDEST_SEARCH])
    width = np.clip(3 * max(largest, landmarks.max(initial=0)), NARROWEST_SEARCH, WIDEST_SEARCH)
    return Scales(float(width), landmarks[-MOST_LANDMARKS:])


class Terrain:
    """A density with its scales. A bounded parameter is searched on its log scale, so about as widely."""

    def __init__(self, density: StanDensity, scales: Scales, rng: np.random.Generator) -> None:
        self.density, self.scales, self.rng = density, scales, rng
        tracer = np.linspace(0.11, 0.97, density.dim) * np.sqrt(2)
        constrained = np.concatenate([values.ravel() for values in density.constrain(tracer[None]).values()])
        self.unbounded = np.isin(tracer, constrained)

    def placed(self, magnitudes: Array) -> Array:
        return np.where(self.unbounded, magnitudes, np.arcsinh(magnitudes))

    def scattered(self, count: int) -> Array:
        """Pairs of opposite points, at radii from Stan's 2 out to the full width."""
        radii = 2 * (self.scales.width / 2) ** (np.linspace(0, 1, count // 2) ** 1.5)
        half = radii[:, None] * self.rng.uniform(-1, 1, (count // 2, self.density.dim))
        half[-1] = np.copysign(self.scales.width, half[-1]) * self.rng.uniform(0.5, 1, self.density.dim)
        half[-1, self.rng.integers(self.density.dim)] = self.scales.width
        return self.placed(np.stack([half, -half], axis=1).reshape(-1, self.density.dim))

    def bumps(self, centre: Array, spread: Array, budget: int) -> tuple[Array, Array]:
        """Local maxima, and their heights, on the diagonal, the line to the origin and axes through `centre`."""
        dim = self.density.dim
        axes = np.arange(dim)[: max(2, budget // POINTS_PER_LINE[0] - 2)]
        count = int(np.clip(budget // (len(axes) + 2), *POINTS_PER_LINE)) // 2
        steps = np.linspace(0, 1, count)
        marks = self.scales.landmarks[-count // 2 :]
        magnitudes = np.sort(np.concatenate([0.2 * (self.scales.width / 0.2) ** steps, marks]))
        lines = [self.placed(np.concatenate([-magnitudes[::-1], magnitudes])[:, None])]
        if dim > 1:
            factors = np.linspace(-2, 2, 17)[:, None]
            lines.append(np.where(self.unbounded | (not self.unbounded.any()), factors * centre, centre))
        for axis in axes:
            reach = abs(centre[axis]) + (self.scales.width if self.unbounded[axis] else np.log(self.scales.width) + 2)
            nearest = min(2 * spread[axis], reach / 10)
            offsets = nearest * (reach / nearest) ** steps
            special = [marks, -marks] if self.unbounded[axis] else [np.log(marks)]
            around = centre[axis] + np.concatenate([offsets, [0, -2 * centre[axis]], -offsets])
            positions = np.unique(np.concatenate([around, *special]))
            lines.append(np.tile(centre, (len(positions), 1)))
            lines[-1][:, axis] = positions
        points = np.vstack(lines)
        # Near points go first, in case far ones are so slow to evaluate that the search is cut short.
        order = np.argsort(np.abs(points - centre).max(axis=1), kind="stable")
        heights = np.empty(len(points))
        heights[order] = self.density.log_density(points[order])
        before, after = np.roll(heights, 1), np.roll(heights, -1)
        ends = np.cumsum([len(line) for line in lines])
        before[ends % len(points)] = after[ends - 1] = -np.inf
        found = np.flatnonzero((heights > before) & (heights >= after) & (np.abs(points - centre) > spread).any(axis=1))
        found = found[np.argsort(-heights[found], kind="stable")[:MOST_BUMPS]]
        return points[found], heights[found]
