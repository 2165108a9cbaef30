"""The one limit on work.

A seed must fix the draws, so every choice is made on counts of evaluations. The clock may only abort.
"""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from stanchion.core.arrays import Array
from stanchion.core.errors import LimitError

POINTS_BETWEEN_CHECKS = 128  # Of the clock, if there is a deadline.


class OutOfTimeError(LimitError):
    """A budget's deadline has passed."""


@dataclass
class Budget:
    """So many `evaluations` of a density or its gradient, before a `deadline` on the monotonic clock."""

    evaluations: float = math.inf
    deadline: float = math.inf
    spent: int = 0

    @classmethod
    def lasting(cls, seconds: float) -> Self:
        return cls(deadline=time.monotonic() + seconds)

    @property
    def left(self) -> float:
        """Evaluations not yet spent. Negative once too many have been."""
        return self.evaluations - self.spent

    @property
    def seconds_left(self) -> float:
        return max(0.0, self.deadline - time.monotonic())

    @property
    def out_of_time(self) -> bool:
        return time.monotonic() >= self.deadline

    def share(self, of_time: float, evaluations: float = math.inf) -> "Budget":
        """A budget for one part of the work, with that fraction of the time that is left."""
        return Budget(evaluations, time.monotonic() + of_time * self.seconds_left)

    def evaluate(self, log_density: Callable[[Array], Array], points: Array) -> Array:
        """`log_density(points)`, charged to this budget and given up at its deadline."""
        self.spent += len(points)
        if self.deadline == math.inf:
            return log_density(points)
        parts = []
        for start in range(0, len(points), POINTS_BETWEEN_CHECKS):
            if self.out_of_time:
                raise OutOfTimeError("It ran out of time.")
            parts.append(log_density(points[start : start + POINTS_BETWEEN_CHECKS]))
        return np.concatenate(parts)
