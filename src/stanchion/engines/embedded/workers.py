"""Starting, calling and killing the processes of `worker.py`.

Each thread has at most one, which holds all that the thread uses. So no call waits for another thread's, and killing
a worker harms only the thread that killed it. When a thread ends, its worker is kept for the next.
"""

import contextlib
import os
import pickle
import signal
import subprocess
import sys
import threading
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any

import stanchion
from stanchion.core.children import Child
from stanchion.engines.embedded import worker
from stanchion.engines.protocol import KilledError

MOST_SPARE = 2

# Called at each heartbeat or print, with the progress so far. Whatever it raises ends the call.
type Watch = Callable[[dict[int, int]], None]


class Worker:
    def __init__(self) -> None:
        # The empty entry means the working directory, which may have changed since the imports.
        path = os.pathsep.join([*(str(entry) for entry in sys.path if entry), str(Path(stanchion.__file__).parents[1])])
        process = Child(
            [sys.executable, "-P", "-c", f"from {worker.__name__} import serve; serve()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": path, "OPENBLAS_NUM_THREADS": "1"},
        )
        self._process: Any = process
        self._owner, self._lock = os.getpid(), threading.Lock()
        self.stop = weakref.finalize(self, _stop, process, self._owner)
        self._dropped: list[int] = []

    @property
    def is_usable(self) -> bool:
        return self._owner == os.getpid() and self.stop.alive and self._process.poll() is None

    def call(self, watch: Watch, function: Callable[..., Any], *arguments: Any) -> Any:
        with self._lock:
            try:
                kind, content = self._exchange(watch, (function, arguments))
            except BaseException:
                self.stop()
                raise
        if kind == worker.FAILURE:
            try:
                raise content
            finally:
                del content  # A cycle through the traceback would keep the caller's objects in the worker.
        return content

    def _exchange(self, watch: Watch, call: object) -> tuple[int, Any]:
        with contextlib.suppress(OSError):  # If it has died, the reading says so.
            self._send(call)
        while True:
            try:
                kind, content = pickle.load(self._process.stdout)
            except (EOFError, pickle.UnpicklingError):
                raise self._death() from None
            if kind in (worker.RESULT, worker.FAILURE):
                return kind, content
            if kind == worker.PRINT:
                print(content, end="")
            watch(content if kind == worker.HEARTBEAT else {})

    def _send(self, *call: object) -> None:
        dropped = [self._dropped.pop() for _ in range(len(self._dropped))]
        for message in (dropped, bool(call)), *call:
            pickle.dump(message, self._process.stdin, pickle.HIGHEST_PROTOCOL)
        self._process.stdin.flush()

    def _death(self) -> KilledError:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(1)
        self.stop()
        status = self._process.returncode
        how = f"was ended by signal {-status} ({signal.strsignal(-status)})" if status < 0 else f"exited with {status}"
        hint = " It may have run out of memory." if status == -9 else ""
        return KilledError(f"The embedded engine's process {how}.{hint}")

    def drop(self, number: int) -> None:
        """Free an object. The garbage collector may ask in the middle of a call, and then it waits for the next."""
        self._dropped.append(number)
        if self.is_usable and self._lock.acquire(blocking=False):
            try:
                with contextlib.suppress(OSError, ValueError):
                    self._send()
            finally:
                self._lock.release()


def _stop(process: Any, owner: int) -> None:
    if owner == os.getpid():
        process.kill()
        process.wait()
    else:
        process.returncode = 0  # In a fork, it is not ours to end.
    for stream in process.stdin, process.stdout:
        stream.raw.close()  # This writes nothing that is still buffered.


class _Lease:
    """A thread's claim on a worker. It goes when the thread ends."""

    def __init__(self, worker: Worker) -> None:
        self.worker = worker
        weakref.finalize(self, _give_back, worker)


_spare: list[Worker] = []
_thread = threading.local()


def _give_back(worker: Worker) -> None:
    if worker.is_usable and len(_spare) < MOST_SPARE:
        _spare.append(worker)
    else:
        worker.stop()


def own_worker() -> Worker:
    """The calling thread's worker, which is started if need be."""
    while not (hasattr(_thread, "lease") and _thread.lease.worker.is_usable):
        try:
            _thread.lease = _Lease(_spare.pop())
        except IndexError:
            _thread.lease = lease = _Lease(Worker())
            return lease.worker
    return _thread.lease.worker


def stop_idle_workers() -> None:
    """The calling thread's, and those that no thread has."""
    if hasattr(_thread, "lease"):
        _thread.lease.worker.stop()
    with contextlib.suppress(IndexError):
        while True:
            _spare.pop().stop()
