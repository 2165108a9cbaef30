"""Sharing a batch of points between two copies of a loaded program."""

import time
from collections.abc import Iterable
from typing import Any

from stanchion.core.arrays import Array
from stanchion.core.monitor import Monitor
from stanchion.core.parallel import cores
from stanchion.engines.embedded.native import Handle
from stanchion.engines.embedded.tape import has_tape

# Below these, a second thread costs more than it saves. They decide who computes a value, never the value.
SHARED_BATCH_SECONDS = 5e-4
SHARED_CALL_SECONDS = 12e-6
LARGEST_SHARED_LOAD_SECONDS = 2.0


class TwinnedHandle(Handle):
    """A handle that evaluates on a second thread too, once that pays."""

    def __init__(self, *arguments: Any) -> None:
        started = time.perf_counter()
        super().__init__(*arguments)
        self.arguments, self._load_seconds = arguments, time.perf_counter() - started
        self._twin: Handle | None = None
        self._call_seconds = 0.0

    def evaluate(
        self, points: Array, log_densities: Array, gradients: Array | None, rows: Iterable[int], deadline: float
    ) -> None:
        count, started = len(points), time.perf_counter()
        if shared := self._worth_sharing(count):
            turns = iter(rows)  # The threads take turns at these. Using them up stops both.

            def work(handle: Handle) -> None:
                Handle.evaluate(handle, points, log_densities, gradients, turns, deadline)

            def help_out() -> None:
                self._twin = self._twin or Handle(*self.arguments)
                work(self._twin)

            def cancel() -> None:
                list(turns)

            Monitor().wait_for([help_out], cancel, meanwhile=lambda: work(self))
        else:
            super().evaluate(points, log_densities, gradients, rows, deadline)
        if count:
            self._call_seconds = (time.perf_counter() - started) / count * (1.5 if shared else 1)

    def _worth_sharing(self, count: int) -> bool:
        seconds = self._call_seconds * count
        if self._call_seconds < SHARED_CALL_SECONDS or seconds < SHARED_BATCH_SECONDS or cores() < 2:
            return False
        return has_tape() and bool(self._twin or self._load_seconds < min(seconds, LARGEST_SHARED_LOAD_SECONDS))
