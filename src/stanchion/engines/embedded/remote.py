"""A `Handle` in a worker process, where a call can be stopped."""

import itertools
import math
import weakref
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from time import monotonic
from typing import Any

from stanchion.core.arrays import Array
from stanchion.core.monitor import Monitor
from stanchion.engines.embedded import worker
from stanchion.engines.embedded.native import Handle
from stanchion.engines.embedded.tape import route_prints
from stanchion.engines.embedded.twins import TwinnedHandle
from stanchion.engines.embedded.workers import Worker, own_worker, stop_idle_workers

# Past its deadline, an evaluation has this long to finish the point that it is at.
OVERTIME_SECONDS = 0.5

_numbers = itertools.count()


class _OvertimeError(Exception):
    pass


class RemoteHandle:
    """Stands for the `Handle` of these arguments, and gives the same numbers.

    Arguments and results are copied. Each worker loads the program when it first needs it, so the handle outlives them.
    """

    def __init__(self, monitor: Monitor, *arguments: Any) -> None:
        self._monitor, self._arguments, self._number = monitor, arguments, next(_numbers)
        self._holders: weakref.WeakSet[Worker] = weakref.WeakSet()
        weakref.finalize(self, _drop, self._holders, self._number).atexit = False
        monitor.when_stopped.add(stop_idle_workers)
        self.dim: int = self.apply(getattr, "dim")

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if callable(getattr(Handle, name, None)):
            return partial(self._method, name)
        return self.apply(getattr, name)

    def _method(self, name: str, *arguments: Any, **keywords: Any) -> Any:
        def sent(value: Any) -> Any:
            return _RelayedMonitor(value.shown) if isinstance(value, Monitor) else value

        return self.apply(_call, name, [*map(sent, arguments)], {key: sent(value) for key, value in keywords.items()})

    def evaluate(
        self, points: Array, log_densities: Array, gradients: Array | None, rows: Iterable[int], deadline: float
    ) -> None:
        if monotonic() > deadline:
            return
        rows = rows if isinstance(rows, range) else list(rows)
        with suppress(_OvertimeError):
            filled = self.apply(_evaluate, points, log_densities, gradients, rows, deadline, deadline=deadline)
            log_densities[:] = filled[0]
            if gradients is not None:
                gradients[:] = filled[1]

    def apply(self, function: Callable[..., Any], *arguments: Any, deadline: float = math.inf) -> Any:
        """`function(handle, *arguments)`, computed in this thread's worker."""

        def watch(progress: dict[int, int]) -> None:
            self._monitor.done.update(progress)
            self._monitor.tick()
            if monotonic() > deadline + OVERTIME_SECONDS:
                raise _OvertimeError

        if (holder := own_worker()) not in self._holders:
            holder.call(watch, worker.hold, self._number, _load, *self._arguments)
            self._holders.add(holder)
        return holder.call(watch, worker.apply, self._number, function, *arguments)


def _drop(holders: Iterable[Worker], number: int) -> None:
    for holder in holders:
        holder.drop(number)


# The rest runs in the worker.


class _RelayedMonitor(Monitor):
    """Leaves the bar and the time limit to the caller, and records progress where the heartbeat finds it."""

    def __init__(self, shown: bool) -> None:
        super().__init__(shown)
        self.done = worker.progress

    def __reduce__(self) -> tuple[Any, ...]:
        return _RelayedMonitor, (self.shown,)

    def tick(self) -> None:
        pass


def _load(*arguments: Any) -> Handle:
    route_prints()
    return TwinnedHandle(*arguments)


def _call(handle: Handle, name: str, arguments: list[Any], keywords: dict[str, Any]) -> Any:
    return getattr(handle, name)(*arguments, **keywords)


def _evaluate(
    handle: Handle, points: Array, log_densities: Array, gradients: Array | None, rows: Iterable[int], deadline: float
) -> tuple[Array, Array | None]:
    handle.evaluate(points, log_densities, gradients, rows, deadline)
    return log_densities, gradients
