"""Binding a user's data to a program's data block."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from stanchion.core.errors import InputError, LimitError, suggestion
from stanchion.core.limits import DATA_VALUES
from stanchion.data.alignment import AxisLabels, align, carried_labels, collapse_groups
from stanchion.data.factors import Factor, encode, stated_factors
from stanchion.data.labels import Labels, checked_dims, name_dimensions
from stanchion.data.sizes import count_groups, fill_empty, solve_sizes
from stanchion.data.supplied import SuppliedData, gather
from stanchion.data.values import as_numbers, checked, stan_json
from stanchion.language.program import DATA, Program


@dataclass(frozen=True, eq=False)
class Data:
    """Checked values by name, as read-only arrays (a tuple is a dict of them), with their labels."""

    values: Mapping[str, Any]
    labels: Labels = field(default_factory=Labels)
    factors: Mapping[str, Factor] = field(default_factory=dict)

    @cached_property
    def json(self) -> bytes:
        return stan_json(self.values)

    @property
    def arrays(self) -> dict[str, Any]:
        """The real and integer values."""
        return {n: v for n, v in self.values.items() if isinstance(v, np.ndarray) and v.dtype.kind != "c"}

    @cached_property
    def largest(self) -> float:
        """The largest magnitude among the arrays' finite extremes."""
        ends = (abs(float(end)) for array in self.arrays.values() if array.size for end in (array.min(), array.max()))
        return max(filter(math.isfinite, ends), default=0.0)

    @property
    def size(self) -> int:
        return sum(array.size for array in self.arrays.values())


def bind(
    program: Program,
    data: Any,
    constants: Any = None,
    coords: Mapping[str, Any] | None = None,
    dims: Mapping[str, Any] | None = None,
    allow_nan: bool = False,
) -> Data:
    """Code labels, work out the sizes left unsaid, and check every value against its declaration."""
    if not isinstance(coords := {} if coords is None else coords, Mapping):
        raise InputError("coords must map dimensions to their labels, such as {'J': ['north', 'south']}.")
    dims = checked_dims(program, {} if dims is None else dims)
    supplied, factors = gather(program, data, constants), stated_factors(program, coords, dims)
    has_no_rows = any(len(supplied.values[name]) == 0 for name in supplied.columns if program.types[name].sizes)
    try:
        convert(program, supplied, factors)
        solve_sizes(program, supplied, factors)
        count_groups(program, supplied, supplied.columns)
        fill_empty(program, supplied)
        require_all(program, supplied)
        values = checked_values(program, supplied, allow_nan)
    except InputError as error:
        if has_no_rows:  # That alone is no fault, since a program may allow it.
            raise InputError(f"The table has no rows. {error}") from None
        raise
    return Data(values, name_dimensions(program, program.constants(values), factors, coords, dims), factors)


def convert(
    program: Program, supplied: SuppliedData, factors: dict[str, Factor], fitted: Mapping[str, Any] | None = None
) -> None:
    """Turn what was supplied into numbers in the order of their labels. `fitted` is the data of an earlier fit."""
    values, total = supplied.values, 0
    types = {name: declared for name in values if (declared := program.types[name]).kind != "tuple"}
    carried = _take_labels(program, values)
    encode(program, supplied, factors, for_fit=fitted is None)
    for name, declared in types.items():
        values[name] = as_numbers(name, values[name], declared)
        if (total := total + values[name].size) > DATA_VALUES:
            raise LimitError(f"The data have more than the limit of {DATA_VALUES:,} values.")
        if not declared.sizes:
            values[name] = checked(name, values[name], declared, {}, allow_nan=True)
    for name in collapse_groups(program, supplied, factors, fitted or {}):
        del carried[name]
    align(program, supplied, factors, carried, for_fit=fitted is None)


def _take_labels(program: Program, values: dict[str, Any]) -> dict[str, list[AxisLabels | None]]:
    """The labels that each array carries. A dict is left as the list of its values."""
    arrays = [name for name in values if program.types[name].sizes and program.types[name].kind != "tuple"]
    carried = {name: carried_labels(values[name]) for name in arrays}
    values |= {name: list(values[name].values()) for name in arrays if isinstance(values[name], Mapping)}
    return carried


def in_label_order(program: Program, values: Mapping[str, Any], factors: Mapping[str, Factor]) -> dict[str, Any]:
    """Values of any variables, with each dict, Series and DataFrame put in the order of a fit's labels."""
    supplied = SuppliedData(dict(values))
    carried = {name: labels for name, labels in _take_labels(program, supplied.values).items() if any(labels)}
    supplied.values |= {name: as_numbers(name, supplied.values[name], program.types[name]) for name in carried}
    align(program, supplied, dict(factors), carried, for_fit=False)
    return supplied.values


def require_all(program: Program, supplied: SuppliedData) -> None:
    if missing := [name for name in program.names(DATA) if name not in supplied.values]:
        spare = supplied.spare_keys + supplied.spare_headers
        hints = {name: suggestion(name, spare).replace(" Did you mean", " (found") for name in missing}
        names = ", ".join(name + hint.replace("?", ")") for name, hint in hints.items())
        way_out = " Give what is not a column in `constants`." if supplied.columns else ""
        raise InputError(f"The data lack {names}.{way_out}")


def checked_values(program: Program, supplied: SuppliedData, allow_nan: bool) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for name in program.names(DATA):
        values[name] = checked(name, supplied.values[name], program.types[name], values, allow_nan)
    return values
