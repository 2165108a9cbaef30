"""The name and the labels of every dimension of every variable."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from stanchion.core.arrays import element_names
from stanchion.core.errors import InputError, require_known, unknown_name
from stanchion.data.factors import Factor, factor_along, plain_labels
from stanchion.language.program import Program


@dataclass(frozen=True)
class Labels:
    """`dims` names each variable's dimensions (None for an anonymous one); `coords` labels some of them."""

    dims: Mapping[str, Sequence[str | None]] = field(default_factory=dict)
    coords: Mapping[str, list[Any]] = field(default_factory=dict)

    def along(self, name: str, shape: tuple[int | None, ...]) -> list[list[Any] | None]:
        """The labels of each axis of a variable, or None where it is only numbered."""
        dims = self.dims.get(name) or [None] * len(shape)
        found = [self.coords.get(dim) if dim else None for dim in dims]
        for dim, labels, size in zip(dims, found, shape, strict=True):
            if labels is not None and size not in (None, len(labels)):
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
    private = {dim for given in dims.values() for dim in given}  # These label only the variables that name them.
    named: dict[str, list[str | None]] = {}
    for name in program.variables:
        named[name] = []
        for axis, size in enumerate(program.sizes[name]):
            factor = factor_along(program, factors, name, axis)
            follows = factor and (factor.coded or factor.dim not in private)
            named[name].append(factor.dim if factor and follows else size if size.isidentifier() else None)
    automatic = {dim for axes in named.values() for dim in axes if dim}
    for name, given in dims.items():
        for dim in given:
            if dim not in coords and coords and dim not in automatic:
                raise unknown_name("entry of coords", dim, coords)
            if dim in program.outputs:
                raise InputError(f"The dimension {dim!r} needs another name: a variable has that one.")
        named[name] = list(given)
    labels = {factor.dim: factor.labels for factor in factors.values()}
    known = automatic | private | set(labels)
    for dim, given in coords.items():
        if dim not in known and dim not in factors:
            raise unknown_name("dimension", dim, sorted(known))
        labels[factors[dim].dim if dim in factors else dim] = plain_labels(dim, given)
    result = Labels(named, labels)
    if labels:
        for name in named:
            _check_labels(program, constants, factors, result, name)
    return result


def checked_dims(program: Program, dims: Any) -> dict[str, list[str]]:
    """The user's `dims`, as a list of names for each variable."""
    if not isinstance(dims, Mapping):
        raise InputError("dims must map variables to the names of their dimensions, such as {'theta': ['school']}.")
    require_known("variable", dims, program.variables)
    found = {}
    for name, given in dims.items():
        found[name] = [str(dim) for dim in given] if isinstance(given, list | tuple) else [str(given)]
        if len(found[name]) != (rank := len(program.types[name].sizes)):
            raise InputError(f"dims gives {name} {len(found[name])} dimensions, but it has {rank}.")
    return found


def _check_labels(
    program: Program, constants: Mapping[str, Any], factors: Mapping[str, Factor], labels: Labels, name: str
) -> None:
    """Labels must be as many as the elements, and may rename those in the data but not shuffle them."""
    for axis, shown in enumerate(labels.along(name, program.shape(name, constants))):
        factor = factor_along(program, factors, name, axis)
        if factor and shown and factor.labels != shown and set(factor.labels) == set(shown):
            raise InputError(
                f"The labels of {labels.dims[name][axis]} are in another order than those of {factor.dim}, which "
                f"{name} follows. State the order once, with coords={{{factor.dim!r}: [...]}}."
            )
