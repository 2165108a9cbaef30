"""A program's density, evaluated by stanli."""

import threading
from collections.abc import Mapping
from typing import Any

import numpy as np

from stanchion.core.arrays import Array
from stanchion.core.budget import Budget
from stanchion.core.errors import InputError
from stanchion.core.monitor import Monitor
from stanchion.core.streams import stream
from stanchion.data.layout import Layout
from stanchion.data.problem import Problem
from stanchion.data.values import stan_json
from stanchion.engines.embedded.loading import load
from stanchion.engines.embedded.native import NativeError
from stanchion.language.program import PARAMETERS

START_ATTEMPTS = 100


class EmbeddedDensity:
    """The program must not print. `fast_math` lets stanli reorder sums and reduce data to sufficient statistics."""

    in_process = True

    def __init__(self, problem: Problem, monitor: Monitor, fast_math: bool = True) -> None:
        self.problem, self.monitor, self.budget = problem, monitor, Budget()
        program = problem.program
        self.handle = load(problem, monitor, fast_math)
        self.lock = threading.Lock()
        self._rng = stream(problem.seed)
        self.dim = self.handle.dim
        self.layout = Layout(program, problem.constants, program.names(PARAMETERS), self.handle.parameter_columns())

    def log_density(self, points: Array) -> Array:
        return self._evaluate(points, None)

    def gradient(self, points: Array) -> tuple[Array, Array]:
        gradients = np.empty(points.shape)
        return self._evaluate(points, gradients), gradients

    def _evaluate(self, points: Array, gradients: Array | None) -> Array:
        points = self._own(points)
        deadline = min(self.budget.deadline, self.monitor.budget.deadline)
        log_densities = np.full(len(points), -np.inf)
        with self.lock:
            self.handle.evaluate(points, log_densities, gradients, range(len(points)), deadline)
        self.monitor.tick()
        if not (finite := np.isfinite(log_densities)).all():
            log_densities[~finite] = -np.inf
            if gradients is not None:
                gradients[~finite] = np.nan
        return log_densities

    def _own(self, points: Array) -> Array:
        """Native code reads `dim` numbers at each row without checking that they are there."""
        points = np.ascontiguousarray(points, dtype=float)
        if points.ndim != 2 or points.shape[1] != self.dim:
            raise InputError(f"Points must have shape (n, {self.dim}), not {points.shape}.")
        return points

    def constrain(self, points: Array) -> dict[str, Array]:
        with self.lock:
            return self.layout.unpack(self.handle.rows(self._own(points), self.layout.width, parameters_only=True))

    def unconstrain(self, values: Mapping[str, Any]) -> Array:
        partial_values = not self.layout.places.keys() <= values.keys()
        point, reason = None, ""
        for _ in range(START_ATTEMPTS if partial_values else 1):
            drawn = self.constrain(self._rng.uniform(-2, 2, (1, self.dim))) if partial_values else {}
            try:
                point = self.handle.unconstrain(stan_json({name: x[0] for name, x in drawn.items()} | dict(values)))
            except NativeError as error:
                reason = str(error).removeprefix("stanli ")
                continue
            if not partial_values or np.isfinite(self.gradient(point[None])[1]).all():
                break
        if point is None:
            raise InputError(f"These parameter values are outside the declared constraints: {reason}")
        return point
