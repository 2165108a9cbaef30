"""A number found by simulation, with its error."""

import math
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, repr=False)
class Estimate:
    """A Monte Carlo estimate `value` and its standard error `mcse`: numbers, or arrays of one shape."""

    value: Any
    mcse: Any

    def __float__(self) -> float:
        return float(self.value)

    def __repr__(self) -> str:
        if getattr(self.value, "ndim", 0):
            return f"Estimate(value={self.value}, mcse={self.mcse})"
        digits = 6
        if 0 < self.mcse < math.inf and 0 < abs(self.value) < math.inf:
            # The value is shown as far as the second digit of its error.
            gap = math.floor(math.log10(abs(self.value))) - math.floor(math.log10(self.mcse))
            digits = min(max(gap + 2, 1), 17)
        return f"Estimate(value={self.value:#.{digits}g}, mcse={self.mcse:.2g})".replace(".,", ",")
