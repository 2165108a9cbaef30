"""Densities that say where a program fails, and do not take a fault in it for a rejection."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from stanchion.core.arrays import Array
from stanchion.core.errors import ComputationError, InputError, UnsupportedError
from stanchion.core.monitor import Monitor
from stanchion.core.streams import stream
from stanchion.data.problem import Problem
from stanchion.engines.embedded.density import START_ATTEMPTS, EmbeddedDensity
from stanchion.engines.embedded.failures import Failures
from stanchion.engines.embedded.native import NativeError
from stanchion.language.decisions import parameters_decide
from stanchion.language.messages import start_failure


class CheckedDensity(EmbeddedDensity):
    """It is checked only on request, since the survey looks far beyond any point that Stan would meet."""

    traces_loading = True

    def __init__(self, problem: Problem, monitor: Monitor, fast_math: bool = True) -> None:
        self.failures = Failures(problem, monitor, fast_math)
        try:
            super().__init__(problem, monitor, fast_math)
        except (UnsupportedError, InputError) as error:
            is_stanlis = isinstance(error.__context__, NativeError)  # Our own refusals have their lines.
            raise (is_stanlis and self.traces_loading and self.failures.in_loading()) or error from None

    def unconstrain(self, values: Mapping[str, Any]) -> Array:
        try:
            return super().unconstrain(values)
        except InputError:  # stanli can draw no values for the other parameters of a program that fails everywhere.
            if self.layout.places.keys() <= values.keys() or np.isfinite(self.log_density(self.stans_starts)).any():
                raise
            raise self.failed_start(self.stans_starts) from None

    @property
    def stans_starts(self) -> Array:
        """Points like those that Stan tries, and the same however many chains there are."""
        return stream(self.problem.seed).uniform(-2, 2, (START_ATTEMPTS, self.dim))

    def failed_start(self, starts: Array) -> ComputationError:
        reason = self.failures.in_density(starts)
        return ComputationError(start_failure(self.problem.program, reason, self.problem.data.values))

    def check(self, points: Array) -> None:
        """Raise if the program meets a fault at any of these points."""
        self.failures.raise_if_fatal(points[~np.isfinite(self.log_density(points))])


class StrictDensity(CheckedDensity):
    """It raises at any point where the program meets a fault."""

    _is_sound = False

    def _evaluate(self, points: Array, gradients: Array | None) -> Array:
        log_densities = super()._evaluate(points, gradients)
        if self._is_sound:
            return log_densities
        finite = np.isfinite(log_densities)
        # Where parameters decide nothing, a program that has a density anywhere meets no fault elsewhere.
        self._is_sound = bool(finite.any()) and not parameters_decide(self.problem.program)
        if not (self._is_sound or finite.all() or self.budget.out_of_time):
            failed = self._own(points)[~finite]
            self.failures.raise_if_fatal(failed[np.isfinite(failed).all(axis=1)])
        return log_densities
