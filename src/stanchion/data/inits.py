"""The user's initial values, checked against the declarations of the parameters."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from stanchion.core.errors import InputError, require_known
from stanchion.data.binding import Data, in_label_order
from stanchion.data.supplied import read_json
from stanchion.data.values import checked
from stanchion.language.program import PARAMETERS, Program


def checked_inits(program: Program, data: Data, inits: Any, chains: int) -> list[dict[str, Any]] | None:
    """One mapping of initial values for each chain, from one for all or a list of them, or a JSON file of either."""
    if inits is None:
        return None
    inits = _read(inits)
    if not isinstance(inits, list | tuple):
        return [_checked_set(program, data, inits)] * chains
    if len(inits) != chains:
        raise InputError(f"inits has {len(inits)} sets of values for {chains} chains. Give one, or one for each.")
    return [_checked_set(program, data, _read(given)) for given in inits]


def _read(inits: Any) -> Any:
    return read_json(inits) if isinstance(inits, str | os.PathLike) else inits


def _checked_set(program: Program, data: Data, given: Any) -> dict[str, Any]:
    if not isinstance(given, Mapping):
        raise InputError("inits must map parameter names to values, such as {'mu': 0.0}.")
    parameters = program.names(PARAMETERS)
    require_known("parameter", given, parameters)
    ordered = in_label_order(program, given, data.factors)
    constants = program.constants(data.values)
    values: dict[str, Any] = {}
    for name in (name for name in parameters if name in given):
        values[name] = checked(name, ordered[name], program.types[name], constants | values, allow_nan=True)
        if isinstance(values[name], np.ndarray) and not np.isfinite(values[name]).all():
            raise InputError(f"The initial value of {name} is missing or infinite. Leave it out to have it drawn.")
    return values
