"""Work on a CmdStan model that leans on stanli, done again without it if the two turn out to differ."""

import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from stanchion.core.arrays import Array
from stanchion.core.errors import ComputationError, FitWarning, InputError, ProgramError, UnsupportedError
from stanchion.core.streams import fixed_stream
from stanchion.engines.cmdstan.engine import CmdStanEngine
from stanchion.engines.cmdstan.stand_in import StandIn
from stanchion.engines.protocol import ChainError, KilledError

OPENING_RADII = np.geomspace(0.1, 10, 32)


def checked[Result](engine: CmdStanEngine, work: Callable[[], Result]) -> tuple[Result, tuple[str, ...]]:
    """The result, and a sentence for the fit's repairs if it took a second go."""
    try:
        result = work()
    except (ChainError, KilledError):
        raise
    except (ComputationError, InputError, ProgramError, UnsupportedError):  # stanli may have caused any of these.
        if not (difference := engine.dismiss_wrong_stand_in()):
            raise
    else:
        if not (difference := engine.dismiss_wrong_stand_in()):
            return result, ()
        del result
    finding = f"The embedded engine's density failed its check against CmdStan's: {difference}."
    return work(), (f"{finding} Everything was done again on CmdStan's.",)


class LastingDensity:
    """A density for the user's own work, which has no end to check at. It checks each time that work has doubled."""

    def __init__(self, engine: CmdStanEngine) -> None:
        self._engine, self.dim = engine, engine.density().dim
        self._evaluations = self._checked = 0
        if isinstance(density := engine.density(), StandIn):
            probes = OPENING_RADII[:, None] * fixed_stream().uniform(-1, 1, (len(OPENING_RADII), self.dim))
            with suppress(ProgramError, UnsupportedError):
                density.log_density(probes)
            engine.dismiss_wrong_stand_in()

    def log_density(self, points: Array) -> Array:
        return self._answer(points, lambda: self._engine.density().log_density(points))

    def gradient(self, points: Array) -> tuple[Array, Array]:
        def evaluate() -> tuple[Array, Array]:
            density = self._engine.density()
            log_densities, gradients = density.gradient(points)
            if isinstance(density, StandIn):
                density.keep(points, log_densities)
            return log_densities, gradients

        return self._answer(points, evaluate)

    def _answer[Result](self, points: Array, evaluate: Callable[[], Result]) -> Result:
        if np.shape(points)[1:] != (self.dim,):
            raise InputError(f"Points must have shape (n, {self.dim}), not {np.shape(points)}.")
        earlier, self._evaluations = self._evaluations, self._evaluations + len(points)
        if self._evaluations < 2 * self._checked:
            return evaluate()
        self._checked = self._evaluations
        result, repairs = checked(self._engine, evaluate)
        if repairs and earlier:
            message = "The embedded engine has been found to miscompute this density. CmdStan computes it from now on."
            warnings.warn(f"{message} Earlier values may be wrong.", FitWarning, stacklevel=3)
        return result

    def constrain(self, points: Array) -> dict[str, Array]:
        return self._engine.density().constrain(points)

    def unconstrain(self, values: Mapping[str, Any]) -> Array:
        return self._engine.density().unconstrain(values)
