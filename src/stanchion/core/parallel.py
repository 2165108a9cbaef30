"""Threads for work that releases the interpreter lock."""

import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

# Importing threadpoolctl sets this, and a fit should leave the environment as it was.
SET_ON_IMPORT = "KMP_DUPLICATE_LIB_OK"


def cores() -> int:
    """The processor cores this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def threaded_map[Item, Result](function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Apply `function` to each item, on as many threads as there are cores."""
    if len(items) < 2 or cores() < 2:
        return [function(item) for item in items]
    pool = ThreadPoolExecutor(min(cores(), len(items)))
    try:
        return list(pool.map(function, items))
    finally:
        pool.shutdown(cancel_futures=True)


class _SerialAlgebra:
    """Keeps BLAS on one thread while in use: its idle threads spin, and take cores from the chains."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._controller: Any = None

    def __enter__(self) -> None:
        with self._lock:
            if not self._controller:
                was_set = SET_ON_IMPORT in os.environ
                from threadpoolctl import ThreadpoolController

                if not was_set:
                    os.environ.pop(SET_ON_IMPORT, None)
                self._controller = ThreadpoolController()
            if not self._users:
                self._limits = self._controller.limit(limits=1, user_api="blas")
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._limits.restore_original_limits()


serial_algebra = _SerialAlgebra()
