"""Calling stanli from any thread.

Stan's automatic differentiation needs a tape for each thread. stanli makes one for the thread that loads
the library and for its own sampling threads; on any other, the optimiser and many gradients crash the
process. Its BridgeStan interface lends a tape for the length of a call, so other threads do their work
inside such a call, from the print callback of a one-line program. stanli holds its print lock meanwhile:
borrowers take turns, and must not run a program that prints.
"""

import ctypes
import json
import sys
import threading
from collections.abc import Callable
from functools import cache
from typing import Any

from stanchion.core.errors import ComputationError

_thread = threading.local()
_thread.has_tape = "stanli" not in sys.modules

import stanli  # noqa: E402

__all__ = ["COMPILER_LOCK", "LIBRARY", "bridged", "has_tape", "route_prints", "stanli", "with_tape"]

LIBRARY = stanli._lib
COMPILER_LOCK = threading.Lock()


def has_tape() -> bool:
    return getattr(_thread, "has_tape", False)


def _on_print(text: int, length: int) -> None:
    job, _thread.job = getattr(_thread, "job", None), None
    if job:
        job()
    else:  # A real print statement. Through Python it reaches notebooks too.
        sys.stdout.write(ctypes.string_at(text, length).decode(errors="replace"))


_callback = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_size_t)(_on_print)


def route_prints() -> None:
    LIBRARY.bs_set_print_callback(_callback, None)


def bridged(translated: str, data: dict[str, Any], seed: int) -> ctypes.c_void_p:
    """A model for the BridgeStan interface, which takes the program among the data."""
    manifest = {"__stanli": {"build_id": stanli.build_id(), "mir": translated, "name": "model"}}
    construct = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_char_p, ctypes.c_uint, ctypes.c_void_p)
    route_prints()
    _thread.job = lambda: None  # It takes the place of a warning that was already read when the program was loaded.
    address = construct(("bs_model_construct", LIBRARY))(json.dumps(data | manifest).encode(), seed, None)
    _thread.job = None
    if not address:
        raise ComputationError("stanli could not load the program through its BridgeStan interface.")
    return ctypes.c_void_p(address)


@cache
def _lender() -> ctypes.c_void_p:
    with COMPILER_LOCK:
        return bridged(stanli.stan_to_mir('parameters { real x; } model { print("tape"); target += x; }'), {}, 0)


def with_tape[Result](function: Callable[..., Result], *arguments: Any) -> Result:
    if has_tape():
        return function(*arguments)
    results: list[Result] = []
    failures: list[BaseException] = []

    def job() -> None:
        _thread.has_tape = True
        try:
            results.append(function(*arguments))
        except BaseException as failure:
            failures.append(failure)
        finally:
            _thread.has_tape = False

    lender, scratch = _lender(), (ctypes.c_double * 1)()
    route_prints()
    _thread.job = job
    LIBRARY.bs_log_density_gradient(lender, True, True, scratch, scratch, scratch, None)
    if failures:
        raise failures[0]
    return results[0]
