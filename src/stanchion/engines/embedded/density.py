"""A program's density, evaluated in this process."""

import re
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from stanchion.core.arrays import Array
from stanchion.core.errors import ComputationError, InputError
from stanchion.core.monitor import Monitor
from stanchion.core.parallel import cores
from stanchion.data.binding import Data
from stanchion.data.layout import Layout
from stanchion.data.values import stan_json
from stanchion.engines.ascent import Known, ascend
from stanchion.engines.embedded.loading import load
from stanchion.engines.embedded.native import Handle, NativeError
from stanchion.engines.embedded.refusals import explained
from stanchion.engines.embedded.tape import has_tape
from stanchion.engines.protocol import Plan, Trace
from stanchion.language.messages import start_failure
from stanchion.language.program import PARAMETERS, Program

START_ATTEMPTS = 100
# Below these, a second thread costs more than it saves. They decide who computes a value, never the value.
SHARED_BATCH_SECONDS = 5e-4
SHARED_CALL_SECONDS = 12e-6
LARGEST_SHARED_LOAD_SECONDS = 2.0


class EmbeddedDensity:
    """The program must not print. `fast_math` lets stanli reorder sums and reduce data to sufficient statistics."""

    in_process = True
    deadline: float | None = None

    def __init__(self, program: Program, data: Data, seed: int, monitor: Monitor, fast_math: bool = True) -> None:
        self.program, self.seed, self.monitor = program, seed, monitor
        started = time.perf_counter()
        self.handle = load(program, data, seed, monitor, fast_math)
        self._load_seconds = time.perf_counter() - started
        self._load_twin = partial(Handle, program.source.text, data.json, seed, fast_math)
        self._twin: Handle | None = None
        self._call_seconds = 0.0
        self._lock = threading.Lock()
        self._rng = np.random.default_rng(seed)
        self.dim = self.handle.dim
        constants = program.constants(data.values)
        self.layout = Layout(program, constants, program.names(PARAMETERS), self.handle.parameter_columns())

    def log_density(self, points: Array) -> Array:
        return self._evaluate(points, None)

    def gradient(self, points: Array) -> tuple[Array, Array]:
        gradients = np.empty(points.shape)
        return self._evaluate(points, gradients), gradients

    def _evaluate(self, points: Array, gradients: Array | None) -> Array:
        """Share the points with a second thread if that pays."""
        points = self._own(points)
        count, deadline = len(points), min(self.deadline or np.inf, self.monitor.deadline)
        values, rows = np.full(count, -np.inf), iter(range(count))
        with self._lock:
            started = time.perf_counter()
            if shared := self._worth_sharing(count):
                self._share(lambda handle: handle.evaluate(points, values, gradients, rows, deadline), rows)
            else:
                self.handle.evaluate(points, values, gradients, rows, deadline)
            if count:
                self._call_seconds = (time.perf_counter() - started) / count * (1 + shared / 2)
        self.monitor.tick()
        if not (finite := np.isfinite(values)).all():
            values[~finite] = -np.inf
            if gradients is not None:
                gradients[~finite] = np.nan
        return values

    def _own(self, points: Array) -> Array:
        """Native code reads `dim` numbers at each row without checking that they are there."""
        points = np.ascontiguousarray(points, dtype=float)
        if points.ndim != 2 or points.shape[1] != self.dim:
            raise InputError(f"Points must have shape (n, {self.dim}), not {points.shape}.")
        return points

    def maximise(self, starts: Array, iterations: int, known: Known | None = None) -> Array:
        return ascend(self.gradient, starts, iterations, known)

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
        with self._lock:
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

    def pilot(self, plan: Plan) -> Trace:
        return self.run(self.handle, plan, 0)[0]

    def run(self, handle: Handle, plan: Plan, width: int) -> tuple[Trace, Array]:
        if plan.starts is None and (plan.inits or plan.chains == 1):
            plan = replace(plan, starts=np.array([self.unconstrain(values) for values in plan.inits or [{}]]))
        try:
            with self._lock:
                return handle.sample(plan, self.seed, width, self.monitor)
        except NativeError as error:
            message = str(error)
            if "unsupported" not in message and ("initialization failed" in message or "improper" in message):
                reason = message.partition("first error: ")[2] or message.partition(": ")[2]
                raise ComputationError(start_failure(self.program, reason)) from None
            if "unsupported" in message or "stanli" in message:
                raise explained(
                    self.program, re.sub(r"^chain \d+: (write_array failed on draw \d+: )?", "", message)
                ) from None
            raise ComputationError(f"Sampling {self.program.source.name} failed: {message[:400]}") from None
