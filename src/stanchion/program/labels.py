"""The name and the labels of every dimension of every variable."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from stanchion.core.arrays import element_names
from stanchion.core.errors import InputError, unknown_name
from stanchion.program.coding import Factor, indexed_axes, plain_labels
from stanchion.program.program import Program
from stanchion.program.syntax import spelled


@dataclass(frozen=True)
class Labels:
    """`dims` names each variable's dimensions (None for an anonymous one); `coords` labels some of them."""

    dims: Mapping[str, Sequence[str | None]] = field(default_factory=dict)
    coords: Mapping[str, list[Any]] = field(default_factory=dict)

    def along(self, name: str, shape: tuple[int, ...]) -> list[list[Any] | None]:
        """The labels of each axis of a variable, or None where it is only numbered."""
        dims = self.dims.get(name) or [None] * len(shape)
        found = [self.coords.get(dim) if dim else None for dim in dims]
        for dim, labels, size in zip(dims, found, shape, strict=True):
            if labels is not None and len(labels) != size:
                raise InputError(f"{dim} has {len(labels)} labels, but {name} has {size} elements along it.")
        return found

    def element_names(self, name: str, shape: tuple[int, ...]) -> list[str]:
        return element_names(name, shape, self.along(name, shape))


def name_dimensions(
    program: Program,
    constants: Mapping[str, Any],
    factors: Mapping[str, Factor],
    coords: Mapping[str, Any],
    dims: Mapping[str, Any],
) -> Labels:
    """Let labels follow each size to every variable declared with it, then apply the user's own `dims`."""
    named: dict[str, list[str | None]] = {}
    for name, variable in program.variables.items():
        sizes = [spelled(size) for size in variable.type.sizes]
        named[name] = [
            None if s.isdigit() else factors[s].dim if s in factors else s if s.isidentifier() else None for s in sizes
        ]
    for size, factor in factors.items():
        if size.isdigit():  # Sharing a literal size says nothing, but being indexed by the codes does.
            for name, axis in (use for coded in factor.coded for use in indexed_axes(program, coded)):
                named[name][axis] = factor.dim
    for name, given in dims.items():
        if name not in named:
            raise unknown_name("variable", name, named)
        given = [given] if isinstance(given, str) else list(given)
        if len(given) != len(named[name]):
            raise InputError(f"dims gives {name} {len(given)} dimensions, but it has {len(named[name])}.")
        for dim in given:
            if dim not in coords and coords and not any(dim in known for known in named.values()):
                raise unknown_name("entry of coords", dim, coords)
            if dim in program.outputs:
                raise InputError(f"The dimension {dim!r} needs another name: a variable has that one.")
        named[name] = given
    labels = {factor.dim: factor.labels for factor in factors.values()}
    known = {dim for axes in named.values() for dim in axes if dim} | set(labels)
    for dim, given in coords.items():
        if dim not in known and dim not in factors:
            raise unknown_name("dimension", dim, sorted(known))
        labels[factors[dim].dim if dim in factors else dim] = plain_labels(dim, given)
    result = Labels(named, labels)
    for name in named if labels else ():
        if None not in (shape := program.shape(name, constants)):
            result.along(name, shape)  # type: ignore[arg-type]
    return result
