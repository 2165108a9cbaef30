"""Where a program runs. A native call cannot be stopped, so only those that are sure to be brief are made here.

The rest go to a worker process. It gives the same numbers, so neither a guess nor a clock here can change a draw.
"""

import math
import time
from collections.abc import Mapping
from contextlib import suppress
from itertools import starmap
from typing import Any, cast

import numpy as np

from stanchion.core.arrays import Array
from stanchion.core.errors import StanchionError
from stanchion.core.monitor import Monitor
from stanchion.engines.embedded.native import Handle, NativeError
from stanchion.engines.embedded.twins import TwinnedHandle
from stanchion.engines.protocol import Plan, Trace
from stanchion.language.program import DATA, GENERATED, PARAMETERS, TRANSFORMED_DATA, Program
from stanchion.language.work import Work, most_work

LONGEST_CALL_SECONDS = 1.0
# Up to twice what stanli takes. It runs a statement of transformed data, and unrolls any other as it loads.
RUN_SECONDS, UNROLL_SECONDS, ELEMENT_SECONDS = 1e-6, 10e-6, 30e-9
OPERATIONS_PER_STATEMENT = 4
# Recurrences and branches make unrolling quadratic, at about this for each pair of statements.
PAIR_SECONDS = 7e-9
# An element of the data is parsed and reduced, and one of the parameters is named.
DECLARED_ELEMENT_SECONDS = 0.4e-6


def placed(
    program: Program, constants: Mapping[str, Any], monitor: Monitor, text: str, data: bytes, *options: Any
) -> Handle:
    """`Handle(text, data, *options)`, here or in a worker. `text` is a form of `program` that loops no more."""
    work = most_work(program, constants)
    if work is None or sum(starmap(_loading_seconds, work.items())) > LONGEST_CALL_SECONDS:
        return in_worker(monitor, text, data, *options)
    handle = _LocalHandle(text, data, *options)
    for_each_draw = (done for block, done in work.items() if block not in (DATA, TRANSFORMED_DATA))
    handle.slowest_gradient = sum(map(_running_seconds, for_each_draw))
    handle.gradient_prints = any(s.block not in (TRANSFORMED_DATA, GENERATED) for s in program.prints)
    return handle


def in_worker(monitor: Monitor, *arguments: Any) -> Handle:
    from stanchion.engines.embedded.remote import RemoteHandle

    return cast(Handle, RemoteHandle(monitor, *arguments))


def _steps(work: Work) -> float:
    return work.statements + work.operations / OPERATIONS_PER_STATEMENT


def _running_seconds(work: Work) -> float:
    return _steps(work) * RUN_SECONDS + work.elements * ELEMENT_SECONDS


def _loading_seconds(block: str, work: Work) -> float:
    if block == TRANSFORMED_DATA:
        return _running_seconds(work)
    for_an_element = DECLARED_ELEMENT_SECONDS if block in (DATA, PARAMETERS) else ELEMENT_SECONDS
    pairs = work.statements * work.statements
    return _steps(work) * UNROLL_SECONDS + pairs * PAIR_SECONDS + work.elements * for_an_element


class _LocalHandle(TwinnedHandle):
    """NUTS can be stopped only between iterations, so it goes to a worker if its deepest tree would take long."""

    slowest_gradient: float
    gradient_prints: bool
    _gradient_seconds = math.inf
    _remote: Handle | None = None

    def sample(self, plan: Plan, seed: int, width: int, monitor: Monitor) -> tuple[Trace, Array]:
        if self._has_quick_gradient(LONGEST_CALL_SECONDS * 0.5**plan.max_depth, plan.starts):
            return super().sample(plan, seed, width, monitor)
        self._remote = self._remote or in_worker(monitor, *self.arguments)
        return self._remote.sample(plan, seed, width, monitor)

    def _has_quick_gradient(self, allowed: float, starts: Array | None) -> bool:
        """It is often far quicker than the slowest, since stanli reduces data to sufficient statistics."""
        if self.slowest_gradient < allowed:
            return True
        if self._gradient_seconds == math.inf and not self.gradient_prints:
            for _ in range(2):  # The first sets up a workspace.
                started = time.thread_time()
                is_whole = try_a_gradient(self, starts)
            self._gradient_seconds = time.thread_time() - started if is_whole else math.inf
        return self._gradient_seconds < allowed


def try_a_gradient(handle: Handle, starts: Array | None = None) -> bool:
    """Evaluate one, only for the time that it takes. False if a rejection cut it short."""
    point = np.full((1, handle.dim), 0.1) if starts is None else np.array(starts[:1], dtype=float)
    log_density = np.full(1, -np.inf)
    with suppress(NativeError, StanchionError):
        Handle.evaluate(handle, point, log_density, np.empty_like(point), [0], math.inf)
    return bool(np.isfinite(log_density[0]))
