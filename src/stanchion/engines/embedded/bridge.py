"""stanli's BridgeStan interface. It is slower than the other, but brings its own tape and says why a draw failed."""

import ctypes
import json

import numpy as np

from stanchion.core.arrays import Array
from stanchion.engines.embedded.tape import LIBRARY, bridged

ADDRESS = ctypes.c_void_p

_new_rng = ctypes.CFUNCTYPE(ADDRESS, ctypes.c_uint, ADDRESS)(("bs_rng_construct", LIBRARY))
_constrain = ctypes.CFUNCTYPE(ctypes.c_int, ADDRESS, ctypes.c_bool, ctypes.c_bool, *[ADDRESS] * 4)(
    ("bs_param_constrain", LIBRARY)
)


def rows_with_reasons(
    program: bytes, data: bytes, data_seed: int, points: Array, width: int, seed: int
) -> tuple[Array, list[str]]:
    """The output columns at each point, and the reason for each row that is NaN."""
    table, reasons, message = np.empty((len(points), width)), [], ctypes.c_char_p()
    model, rng = bridged(program.decode(), json.loads(data), data_seed), ADDRESS(_new_rng(seed, None))
    try:
        for point, row in zip(points, table, strict=True):
            if _constrain(model, True, True, point.ctypes.data, row.ctypes.data, rng, ctypes.byref(message)):
                row[:] = np.nan
                reasons.append((message.value or b"").decode(errors="replace"))
                LIBRARY.bs_free_error_msg(message)
    finally:
        LIBRARY.bs_rng_destruct(rng)
        LIBRARY.bs_model_destruct(model)
    return table, reasons
