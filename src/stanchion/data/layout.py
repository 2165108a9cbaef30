"""Between Stan's flat output columns and arrays of the declared shapes.

Draws hold only real and integer arrays. A tuple or a complex variable is kept as its parts, such as
`pair.1` and `z.real`, and `assembled` puts it together again.
"""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from stanchion.core.arrays import Array
from stanchion.language.evaluation import evaluate_size
from stanchion.language.program import Program
from stanchion.language.tree import Expression, Type

type Place = tuple[slice | Array, tuple[int, ...]]


def variable_of(part: str) -> str:
    """The declared variable that a part belongs to."""
    return part.partition(".")[0]


class Layout:
    """Where each of the variables `names` lies among `columns`, which are named as in CmdStan's output."""

    def __init__(
        self, program: Program, constants: Mapping[str, Any], names: Sequence[str], columns: Sequence[str]
    ) -> None:
        self.width = len(columns)
        self.places: dict[str, Place] = {}
        self.integers: set[str] = set()
        self.absent: list[str] = []
        start = 0
        for name in names:
            end = start
            prefixes = (name + ".", name + ":")
            while end < len(columns) and (columns[end].startswith(prefixes) or columns[end] == name):
                end += 1
            declared = program.types[name]
            found: dict[str, Place] = {}
            if declared.kind == "tuple" or declared.is_complex:
                found = _part_places(columns, start, end)
            elif end > start:
                found[name] = slice(start, end), tuple(map(int, columns[end - 1].split(".")[1:]))
            for part, kind, sizes in _parts(name, declared, ()):
                if part not in found:
                    shape = tuple(max(evaluate_size(size, constants) or 0, 0) for size in sizes)
                    found[part] = slice(0, 0), shape
                    if all(shape):
                        self.absent.append(part)
                self.places[part] = found[part]
                if kind == "int":
                    self.integers.add(part)
            start = end

    def unpack(self, table: Array) -> dict[str, Array]:
        """Split a (..., column) table into variables. They are views, and integers are converted in place."""
        lead = table.ndim - 1
        variables = {}
        for name, (place, shape) in self.places.items():
            block = table[..., place]
            if name in self.integers and not np.isnan(block).any():
                for rows in block if lead > 1 else [block]:
                    rows.view(np.int64)[...] = rows
                block = block.view(np.int64)
            backwards = block.reshape(table.shape[:-1] + shape[::-1])  # Stan's first index runs fastest.
            variables[name] = backwards.transpose(*range(lead), *range(backwards.ndim - 1, lead - 1, -1))
        return variables

    def pack(self, variables: Mapping[str, Array], rows: int) -> Array:
        """The inverse of `unpack`, for variables given as (row, *shape)."""
        table = np.empty((rows, self.width))
        for name, (place, shape) in self.places.items():
            table[:, place] = variables[name].reshape(rows, math.prod(shape), order="F")
        return table


def _parts(
    name: str, declared: Type, outer: tuple[Expression, ...]
) -> Iterator[tuple[str, str, tuple[Expression, ...]]]:
    """The name, kind and sizes of each real or integer array that makes up a variable."""
    sizes = outer + declared.sizes
    for number, member in enumerate(declared.members, 1):
        yield from _parts(f"{name}.{number}", member, sizes)
    if declared.is_complex:
        yield from ((f"{name}.{half}", "real", sizes) for half in ("real", "imag"))
    elif not declared.members:
        yield name, declared.kind, sizes


def _part_places(columns: Sequence[str], start: int, end: int) -> dict[str, Place]:
    parts: dict[str, dict[tuple[int, ...], int]] = {}
    for position in range(start, end):
        index = tuple(map(int, re.findall(r"\.(\d+)", columns[position])))
        parts.setdefault(re.sub(r"\.\d+", "", columns[position]).replace(":", "."), {})[index] = position
    places: dict[str, Place] = {}
    for part, positions in parts.items():
        first_fastest = sorted(positions, key=lambda index: index[::-1])
        places[part] = np.array([positions[index] for index in first_fastest]), first_fastest[-1]
    return places


def assembled(name: str, parts: Mapping[str, Array]) -> Any:
    """A variable from its parts: an array, a complex array, a tuple of them, or None if it has no parts."""
    if name in parts:
        return parts[name]
    if f"{name}.real" in parts:
        return np.stack([parts[f"{name}.real"], parts[f"{name}.imag"]], axis=-1).view(complex)[..., 0]
    members = dict.fromkeys(p.removeprefix(name + ".").split(".")[0] for p in parts if p.startswith(name + "."))
    return tuple(assembled(f"{name}.{member}", parts) for member in members) or None


def as_initial_values(program: Program, parts: Mapping[str, Array]) -> dict[str, Any]:
    """One draw of the parameters, nested as Stan's JSON wants it."""

    def select(value: Any, index: int) -> Any:
        return tuple(select(member, index) for member in value) if isinstance(value, tuple) else value[index]

    def nested(value: Any, declared: Type, rank: int) -> Any:
        if not isinstance(value, tuple):
            return value
        if rank:
            leaf = value
            while isinstance(leaf, tuple):
                leaf = leaf[0]
            return [nested(select(value, index), declared, rank - 1) for index in range(len(leaf))]
        members = enumerate(zip(value, declared.members, strict=True), 1)
        return {str(number): nested(member, kind, kind.array_rank) for number, (member, kind) in members}

    types = {name: program.types[name] for name in map(variable_of, parts)}
    return {name: nested(assembled(name, parts), kind, kind.array_rank) for name, kind in types.items()}


def column_names(program: Program, draws: Mapping[str, Array]) -> list[str]:
    """CmdStan's header for variables that are given as (draw, *shape)."""

    def names(prefix: str, part: str, declared: Type, outer: int) -> Iterator[str]:
        leaf = next(values for key, values in draws.items() if key == part or key.startswith(part + "."))
        rank = len(declared.sizes)
        for backwards in np.ndindex(leaf.shape[outer : outer + rank][::-1]):
            element = prefix + "".join(f".{index + 1}" for index in reversed(backwards))
            for number, member in enumerate(declared.members, 1):
                yield from names(f"{element}:{number}", f"{part}.{number}", member, outer + rank)
            if not declared.members:
                yield from (f"{element}.real", f"{element}.imag") if declared.is_complex else (element,)

    declared = dict.fromkeys(map(variable_of, draws))
    return [column for name in declared for column in names(name, name, program.types[name], 1)]
