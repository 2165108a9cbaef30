"""Counting the evaluations of a density, and stopping at a deadline."""

import time

import numpy as np

from stanchion.core.arrays import Array
from stanchion.core.density import Density
from stanchion.core.errors import LimitError

# With a deadline, the clock is read at least once in this many evaluations.
POINTS_BETWEEN_CHECKS = 128
# No posterior lies this far out, and squares of such numbers still fit in a float.
FARTHEST = 1e100


class DeadlineError(LimitError):
    """The time allowed has run out."""

    def __str__(self) -> str:
        return "Metropolis ran out of time before it had any draws to show."


class Meter:
    """A density that counts its evaluations. `deadline` is a reading of `time.monotonic()`."""

    def __init__(self, density: Density, deadline: float | None = None) -> None:
        self.density, self.deadline = density, deadline
        self.dim, self.constrain = density.dim, density.constrain
        self.evaluations = 0

    def log_density(self, points: Array) -> Array:
        if np.abs(points).max() < FARTHEST:
            return self._evaluate(points)
        lp = np.full(len(points), -np.inf)
        inside = np.abs(points).max(axis=1) < FARTHEST
        self.evaluations += len(points) - int(inside.sum())
        if inside.any():
            lp[inside] = self._evaluate(points[inside])
        return lp

    def _evaluate(self, points: Array) -> Array:
        self.evaluations += len(points)
        if self.deadline is None:
            return self.density.log_density(points)
        parts = []
        for start in range(0, len(points), POINTS_BETWEEN_CHECKS):
            if time.monotonic() > self.deadline:
                raise DeadlineError
            parts.append(self.density.log_density(points[start : start + POINTS_BETWEEN_CHECKS]))
        return np.concatenate(parts)
