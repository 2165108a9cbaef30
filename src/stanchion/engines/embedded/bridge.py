"""stanli's BridgeStan interface. It is slower than the other, but brings its own tape and says why a point failed."""

import ctypes
import json
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from stanchion.core.arrays import Array
from stanchion.engines.embedded.tape import LIBRARY, bridged

ADDRESS = ctypes.c_void_p
AT_A_POINT = ctypes.CFUNCTYPE(ctypes.c_int, ADDRESS, ctypes.c_bool, ctypes.c_bool, *[ADDRESS] * 4)

_new_rng = ctypes.CFUNCTYPE(ADDRESS, ctypes.c_uint, ADDRESS)(("bs_rng_construct", LIBRARY))
_constrain = AT_A_POINT(("bs_param_constrain", LIBRARY))
_gradient = AT_A_POINT(("bs_log_density_gradient", LIBRARY))


class Bridge:
    """Each method gives a message for each point, which is "" where nothing failed."""

    def __init__(self, program: bytes, data: bytes, seed: int) -> None:
        self._model = bridged(program.decode(), json.loads(data), seed)
        weakref.finalize(self, LIBRARY.bs_model_destruct, self._model).atexit = False

    def density_failures(self, points: Array) -> list[str]:
        value, gradient = np.empty(1), np.empty(points.shape[1])
        return self._failures(_gradient, points, value.ctypes.data, gradient.ctypes.data)

    def generation_failures(self, points: Array, width: int, seed: int) -> list[str]:
        row, rng = np.empty(width), ADDRESS(_new_rng(seed, None))
        try:
            return self._failures(_constrain, points, row.ctypes.data, rng)
        finally:
            LIBRARY.bs_rng_destruct(rng)

    def _failures(self, function: Callable[..., int], points: Array, *others: Any) -> list[str]:
        failures, message = [""] * len(points), ctypes.c_char_p()
        for row, point in enumerate(np.ascontiguousarray(points, dtype=float)):
            if function(self._model, True, True, point.ctypes.data, *others, ctypes.byref(message)):
                failures[row] = (message.value or b"").decode(errors="replace")
                LIBRARY.bs_free_error_msg(message)
        return failures
