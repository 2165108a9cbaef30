"""Binding a user's data to a program's data block."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from stanchion.core.errors import InputError, LimitError, suggestion
from stanchion.core.limits import DATA_VALUES
from stanchion.program.coding import Factor, align, counted_size, encode
from stanchion.program.expressions import evaluate_size
from stanchion.program.labels import Labels, name_dimensions
from stanchion.program.program import DATA, Program
from stanchion.program.supplied import Supplied, gather
from stanchion.program.syntax import Expression, spelled
from stanchion.program.values import as_numbers, checked, stan_json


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
    supplied = gather(program, data, constants)
    factors: dict[str, Factor] = {}
    complete(program, supplied, coords or {}, factors)
    require_all(program, supplied)
    values = checked_values(program, supplied, allow_nan)
    return Data(
        values,
        name_dimensions(program, program.constants(values), factors, coords or {}, dims or {}),
        factors,
    )


def complete(program: Program, supplied: Supplied, coords: Mapping[str, Any], factors: dict[str, Factor]) -> None:
    """Turn what was supplied into numbers, and add the sizes that follow from it."""
    encode(program, supplied, coords, factors)
    align(program, supplied, factors)
    values, total = supplied.values, 0
    for name, value in values.items():
        if (declared := program.variables[name].type).kind != "tuple":
            values[name] = as_numbers(name, value, declared)
            if (total := total + values[name].size) > DATA_VALUES:
                raise LimitError(f"The data have more than the limit of {DATA_VALUES:,} values.")
            if not declared.sizes and values[name].size == 1:
                values[name] = checked(name, values[name], declared, {}, allow_nan=True)
    for size, factor in factors.items():
        if factor.coded and size.isidentifier() and size in values and values[size] != len(factor.labels):
            raise InputError(f"{size} is {values[size]}, but {factor.dim} has {len(factor.labels)} labels.")
        _solve(program, supplied, tuple(size.split()), len(factor.labels))
    for name in program.names(DATA):
        sizes = program.variables[name].type.sizes
        if isinstance(values.get(name), np.ndarray) and values[name].ndim == len(sizes):
            for axis, length in zip(sizes, values[name].shape, strict=True):
                _solve(program, supplied, axis, length)
    declared_sizes = {spelled(size) for variable in program.variables.values() for size in variable.type.sizes}
    for name in sorted(supplied.columns):  # A table's column of group numbers gives the number of groups.
        if (size := counted_size(program, name) or "") in declared_sizes and np.isfinite(values[name]).any():
            peers = [values[other] for other in supplied.columns if counted_size(program, other) == size]
            _solve(program, supplied, (size,), int(max(peer[np.isfinite(peer)].max(initial=0) for peer in peers)))


def _solve(program: Program, supplied: Supplied, size: Expression, length: int) -> None:
    """If `size` has one unknown, such as N in N + 1, give it the value that makes `size` equal `length`."""
    values = supplied.values
    unknowns = {token for token in size if token in program.variables and token not in values}
    if len(unknowns) != 1:
        return
    name = unknowns.pop()
    variable = program.variables[name]
    misspelt = not supplied.columns and any(key.casefold() == name.casefold() for key in supplied.unused)
    if variable.block != DATA or variable.type.kind != "int" or variable.type.sizes or misspelt:
        return
    at_one, at_two = (evaluate_size(size, values | {name: trial}) for trial in (1, 2))
    if at_one is not None and at_two is not None and at_one != at_two:
        guess = 1 + (length - at_one) // (at_two - at_one)
        fits = [evaluate_size(size, values | {name: guess + step}) == length for step in (-1, 0, 1)]
        if fits == [False, True, False]:
            values[name] = np.array(guess)


def require_all(program: Program, supplied: Supplied) -> None:
    if missing := [name for name in program.names(DATA) if name not in supplied.values]:
        hints = {name: suggestion(name, supplied.unused).replace(" Did you mean", " (found") for name in missing}
        names = ", ".join(name + hint.replace("?", ")") for name, hint in hints.items())
        way_out = " Pass what is not a column in constants={...}." if supplied.columns else ""
        raise InputError(f"The data lack {names}.{way_out}")


def checked_values(program: Program, supplied: Supplied, allow_nan: bool) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for name in program.names(DATA):
        values[name] = checked(name, supplied.values[name], program.variables[name].type, values, allow_nan)
    return values
