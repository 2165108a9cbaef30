"""How much work a cross-check may do. Counts decide the work, and the clock only aborts it."""

import math
import time
from numbers import Real

from stanchion.core.errors import InputError

FEW_PARAMETERS = 10
SECONDS_FOR_FEW, SECONDS_FOR_MANY = 1.0, 5.0
USUAL_EVALUATIONS = 20_000
MOST_EXPLORATION = 24_000
# Guesses at one evaluation, in microseconds.
PYTHON_COST, VECTORIZED_COST = 10.0, 2.0


class Budget:
    """`seconds` are planned for each method, by a guess at its cost; `timeout` ends the whole check."""

    def __init__(self, parameters: int, seconds: float | None, timeout: float | None) -> None:
        for name, value in ("budget", seconds), ("timeout", timeout):
            if value is not None and not (isinstance(value, Real) and 0 < value < math.inf):
                raise InputError(f"{name} must be a positive number of seconds, not {value!r}.")
        self.seconds = float(seconds or (SECONDS_FOR_FEW if parameters <= FEW_PARAMETERS else SECONDS_FOR_MANY))
        self.timeout = float(timeout or 5 + 3 * self.seconds)
        self._end = time.monotonic() + self.timeout

    def deadline(self, share: float = 1.0) -> float:
        """The reading of the monotonic clock when `share` of the time that is left has gone."""
        now = time.monotonic()
        return now + share * max(0, self._end - now)

    def evaluations(self, cost: float, dim: int) -> int:
        """The evaluations that fit, at `cost` microseconds each and the sampler's own work on top."""
        return int(1e6 * self.seconds / (cost + 2 + 0.12 * dim))


def least_evaluations(dim: int) -> int:
    """Fewer seldom give a sound run, however much each one costs."""
    return min(8000 + 800 * dim, USUAL_EVALUATIONS)


def exploration(evaluations: int) -> int:
    """The evaluations to add to the tempered search, from what a sound run leaves over."""
    return min(max(0, evaluations - USUAL_EVALUATIONS) // 4, MOST_EXPLORATION)
