"""Waiting for long work: the progress bar, the time limit and Ctrl-C."""

import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any, Self

from stanchion.core.arguments import limit
from stanchion.core.budget import Budget, OutOfTimeError
from stanchion.core.errors import out_of_memory

TICK_SECONDS = 0.1
QUIET_SECONDS = 1.0
GRACE_SECONDS = 1.0

_interruption: ContextVar[threading.Event | None] = ContextVar("interruption", default=None)


def interruptibly[Value](interrupted: threading.Event, function: Callable[..., Value], *arguments: Any) -> Value:
    """Ctrl-C reaches only the main thread. To the monitors of this call, on any other, the event means the same."""
    token = _interruption.set(interrupted)
    try:
        return function(*arguments)
    finally:
        _interruption.reset(token)


class Monitor:
    """Watches one call. A bar appears once the call has taken a second, on a terminal or in a notebook."""

    def __init__(self, progress: bool | None = False, timeout: float | None = None) -> None:
        if progress is None:
            progress = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
        self.shown = progress
        self.timeout = limit("timeout", timeout)
        self.started = time.monotonic()
        self.budget = Budget.lasting(self.timeout)
        self.label, self.total = "Preparing", 0
        self.done: dict[int, int] = {}
        self.when_stopped: set[Callable[[], None]] = set()  # Called if the time limit or Ctrl-C ends the call.
        self._interrupted = _interruption.get()
        self._bar: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _kind: object, failure: object, _traceback: object) -> None:
        if self._bar:
            self._bar.stop()
        if isinstance(failure, OutOfTimeError | KeyboardInterrupt):
            for clear_up in self.when_stopped:
                clear_up()
        if isinstance(failure, MemoryError):
            raise out_of_memory() from None

    def stage(self, label: str, total: int = 0) -> None:
        """Begin a part of the work. Workers then record their progress in `done`."""
        self.label, self.total, self.done = label, total, {}
        if self._bar:
            self._bar.remove_task(self._bar.task_ids[0])
            self._bar.add_task(label, total=total or None)

    def tick(self) -> None:
        if self._interrupted and self._interrupted.is_set():
            raise KeyboardInterrupt
        if self.budget.out_of_time:
            raise OutOfTimeError(f"Stopped at the time limit of {self.timeout:g} s.")
        if self.shown and time.monotonic() - self.started > QUIET_SECONDS:
            if not self._bar:
                from rich.console import Console
                from rich.progress import Progress

                self._bar = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
                self._bar.add_task(self.label, total=self.total or None)
                self._bar.start()
            self._bar.update(self._bar.task_ids[0], completed=sum(list(self.done.values())))

    def wait_for(
        self,
        tasks: Sequence[Callable[[], None]],
        cancel: Callable[[], None] = lambda: None,
        meanwhile: Callable[[], None] = lambda: None,
    ) -> None:
        """Run each task on its own thread, so that this one stays free to notice Ctrl-C and the time limit.

        Either of those, or a task's failure, calls `cancel`.
        """
        self.tick()
        failures: list[BaseException] = []
        finished = [threading.Event() for _ in tasks]

        def guarded(task: Callable[[], None], event: threading.Event) -> None:
            try:
                task()
            except BaseException as failure:
                failures.append(failure)
            finally:
                event.set()

        try:
            for task, event in zip(tasks, finished, strict=True):
                threading.Thread(target=guarded, args=(task, event), daemon=True).start()
            meanwhile()
            for event in finished:
                while not (failures or event.wait(TICK_SECONDS)):
                    self.tick()
            if failures:
                raise failures[0]
        except BaseException:
            cancel()
            grace = Budget.lasting(GRACE_SECONDS)
            for event in finished:
                event.wait(grace.seconds_left)
            raise
