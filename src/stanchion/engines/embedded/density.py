"""A program's density, evaluated in this process."""

import threading
import time
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np

from stanchion.core.arrays import Array
from stanchion.core.budget import Budget
from stanchion.core.errors import InputError
from stanchion.core.monitor import Monitor
from stanchion.core.parallel import cores
from stanchion.core.streams import stream
from stanchion.data.layout import Layout
from stanchion.data.problem import Problem
from stanchion.data.values import stan_json
from stanchion.engines.embedded.loading import load, open_handle
from stanchion.engines.embedded.native import Handle, NativeError
from stanchion.engines.embedded.tape import has_tape
from stanchion.language.program import PARAMETERS

START_ATTEMPTS = 100
# Below these, a second thread costs more than it saves. They decide who computes a value, never the value.
SHARED_BATCH_SECONDS = 5e-4
SHARED_CALL_SECONDS = 12e-6
LARGEST_SHARED_LOAD_SECONDS = 2.0


class EmbeddedDensity:
    """The program must not print. `fast_math` lets stanli reorder sums and reduce data to sufficient statistics."""

    in_process = True

    def __init__(self, problem: Problem, monitor: Monitor, fast_math: bool = True) -> None:
        self.problem, self.monitor, self.budget = problem, monitor, Budget()
        program = problem.program
        started = time.perf_counter()
        self.handle = load(problem, monitor, fast_math)
        self._load_seconds = time.perf_counter() - started
        self._load_twin = partial(open_handle, program, problem.data.json, problem.seed, fast_math, monitor)
        self._twin: Handle | None = None
        self._call_seconds = 0.0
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
        """Share the points with a second thread if that pays."""
        points = self._own(points)
        count, deadline = len(points), min(self.budget.deadline, self.monitor.budget.deadline)
        log_densities, rows = np.full(count, -np.inf), iter(range(count))
        with self.lock:
            started = time.perf_counter()
            if shared := self._worth_sharing(count):
                self._share(lambda handle: handle.evaluate(points, log_densities, gradients, rows, deadline), rows)
            else:
                self.handle.evaluate(points, log_densities, gradients, rows, deadline)
            if count:
                self._call_seconds = (time.perf_counter() - started) / count * (1.5 if shared else 1)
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

    def _worth_sharing(self, count: int) -> bool:
        seconds = self._call_seconds * count
        if self._call_seconds < SHARED_CALL_SECONDS or seconds < SHARED_BATCH_SECONDS or cores() < 2:
            return False
        return has_tape() and bool(self._twin or self._load_seconds < min(seconds, LARGEST_SHARED_LOAD_SECONDS))

    def _share(self, work: Callable[[Handle], None], rows: Iterator[int]) -> None:
        """Do `work` on two threads, which take turns at `rows`. Using those up stops both."""

        def help_out() -> None:
            self._twin = self._twin or self._load_twin()
            work(self._twin)

        def cancel() -> None:
            list(rows)

        self.monitor.wait_for([help_out], cancel, meanwhile=lambda: work(self.handle))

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
