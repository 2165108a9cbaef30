"""Where a program runs. A native call cannot be stopped, so only those that are sure to be brief are made here.

The rest go to a worker process. It gives the same numbers, so neither a guess nor a clock here can change a draw.
"""

import math
import time
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any, cast

import numpy as np

from stanchion.core.arrays import Array
from stanchion.core.monitor import Monitor
from stanchion.engines.embedded.native import Handle, NativeError
from stanchion.engines.embedded.twins import TwinnedHandle
from stanchion.engines.protocol import Plan, Trace
from stanchion.language.program import DATA, TRANSFORMED_DATA, Program
from stanchion.language.work import Work, most_work

LONGEST_CALL_SECONDS = 1.0
# About twice what stanli takes. It runs a statement of transformed data, and unrolls any other as it loads.
RUN_SECONDS, UNROLL_SECONDS = 1.5e-6, 15e-6
ELEMENT_SECONDS, JSON_BYTE_SECONDS = 30e-9, 20e-9


def placed(
    program: Program, constants: Mapping[str, Any], monitor: Monitor, text: str, data: bytes, *options: Any
) -> Handle:
    """`Handle(text, data, *options)`, here or in a worker. `text` is a form of `program` that loops no more."""
    work = most_work(program, constants)
    if work is None or _loading_seconds(work, data) > LONGEST_CALL_SECONDS:
        return in_worker(monitor, text, data, *options)
    handle = _LocalHandle(text, data, *options)
    for_each_draw = (done for block, done in work.items() if block not in (DATA, TRANSFORMED_DATA))
    handle.slowest_gradient = sum(_seconds(done, RUN_SECONDS) for done in for_each_draw)
    handle.prints = bool(program.prints)
    return handle


def in_worker(monitor: Monitor, *arguments: Any) -> Handle:
    from stanchion.engines.embedded.remote import RemoteHandle

    return cast(Handle, RemoteHandle(monitor, *arguments))


def _seconds(work: Work, for_a_statement: float) -> float:
    return work.statements * for_a_statement + work.elements * ELEMENT_SECONDS


def _loading_seconds(work: Mapping[str, Work], data: bytes) -> float:
    blocks = (
        _seconds(done, RUN_SECONDS if name == TRANSFORMED_DATA else UNROLL_SECONDS) for name, done in work.items()
    )
    return sum(blocks) + len(data) * JSON_BYTE_SECONDS


class _LocalHandle(TwinnedHandle):
    """NUTS can be stopped only between iterations, so it goes to a worker if its deepest tree would take long."""

    slowest_gradient: float
    prints: bool
    _remote: Handle | None = None

    def sample(self, plan: Plan, seed: int, width: int, monitor: Monitor) -> tuple[Trace, Array]:
        allowed = LONGEST_CALL_SECONDS * 0.5**plan.max_depth
        if self.slowest_gradient < allowed or (not self.prints and self._gradient_seconds < allowed):
            return super().sample(plan, seed, width, monitor)
        self._remote = self._remote or in_worker(monitor, *self.arguments)
        return self._remote.sample(plan, seed, width, monitor)

    @cached_property
    def _gradient_seconds(self) -> float:
        """Often far below the slowest, since stanli reduces data to sufficient statistics."""
        for _ in range(2):  # The first sets up a workspace.
            started = time.thread_time()
            try_a_gradient(self)
        return time.thread_time() - started


def try_a_gradient(handle: Handle) -> None:
    """Evaluate one, only for the time that it takes."""
    point = np.full((1, handle.dim), 0.1)
    with suppress(NativeError):
        Handle.evaluate(handle, point, np.empty(1), np.empty_like(point), [0], math.inf)
