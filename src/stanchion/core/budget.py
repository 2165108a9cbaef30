"""The one limit on work.

A seed must fix the draws, so every choice is made on counts of evaluations. The clock may only abort.
"""

import math
import time
from dataclasses import dataclass
from typing import Self

from stanchion.core.errors import LimitError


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
