"""Text and categorical data as 1-based codes, and other data put in the order of those codes."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from stanchion.core.errors import InputError, listing, suggestion
from stanchion.program.program import Program
from stanchion.program.supplied import Supplied, is_pandas
from stanchion.program.syntax import bracketed, spelled, split
from stanchion.program.values import as_array, is_missing


@dataclass
class Factor:
    """The labels along one declared size.

    Attributes:
        dim: The dimension's name in ArviZ.
        coded: The data variables that hold its codes.
        sorted_here: The order of the labels was chosen here, and is not the order the user gave.
    """

    dim: str
    labels: list[Any]
    coded: list[str] = field(default_factory=list)
    sorted_here: bool = False


def indexed_axes(program: Program, name: str) -> list[tuple[str, int]]:
    """Each (variable, axis) that the program indexes by `name`, as in `level[county[n]]`."""
    found = []
    for tokens in (statement.tokens for statement in program.statements if name in statement.tokens):
        for position, token in enumerate(tokens[:-1]):
            if token in program.variables and tokens[position + 1] == "[":
                for axis, index in enumerate(split(bracketed(tokens, position + 1))):
                    plain = index[:1] == (name,) and (len(index) == 1 or (index[1], index[-1]) == ("[", "]"))
                    if plain and axis < len(program.variables[token].type.sizes):
                        found.append((token, axis))
    return found


def counted_size(program: Program, name: str) -> str | None:
    """The size that the int array `name` counts up to: its upper bound, or the size of what it indexes."""
    declared = program.variables[name].type
    if declared.kind != "int" or not declared.sizes or declared.bounds.get("lower", ("1",)) != ("1",):
        return None
    if "upper" in declared.bounds:
        return spelled(declared.bounds["upper"])
    sizes = {spelled(program.variables[v].type.sizes[axis]) for v, axis in indexed_axes(program, name)}
    return sizes.pop() if len(sizes) == 1 else None


def encode(program: Program, supplied: Supplied, coords: Mapping[str, Any], factors: dict[str, Factor]) -> None:
    """Replace labels by codes in `supplied`, adding to `factors` (by size) those it does not yet hold."""
    groups: dict[str, dict[str, Any]] = {}
    for name, value in supplied.values.items():
        declared = program.variables[name].type
        if declared.kind == "int" and declared.sizes:
            known = any(name in factor.coded for factor in factors.values())
            if not _is_categorical(value):
                value = as_array(name, value)
                if name not in supplied.columns:
                    supplied.values[name] = value
            if (known or _holds_labels(value)) and (size := counted_size(program, name)):
                groups.setdefault(size, {})[name] = value
    for size, columns in groups.items():
        if size not in factors:
            factors[size] = _new_factor(program, columns, coords.get(size, coords.get(next(iter(columns)))))
        for name, value in columns.items():
            supplied.values[name] = _codes(name, value, factors[size].labels)


def _is_categorical(value: Any) -> bool:
    return is_pandas(getattr(value, "dtype", None), "CategoricalDtype")


def _holds_labels(value: Any) -> bool:
    return _is_categorical(value) or (value.dtype == object and any(isinstance(c, str) for c in value.flat))


def _new_factor(program: Program, columns: dict[str, Any], given: Any) -> Factor:
    names = list(columns)
    if given is not None:
        return Factor(names[0], plain_labels(names[0], given), names)
    categories = [value.dtype.categories for value in columns.values() if _is_categorical(value)]
    if len(categories) == len(columns):
        return Factor(names[0], list(dict.fromkeys(x for c in categories for x in plain_labels(names[0], c))), names)
    for left, distribution, _, _ in program.distributed:
        if distribution.startswith("ordered_") and left[0] in columns:
            raise InputError(
                f"{left[0]} is an ordered outcome, but text has no order. "
                f"List its labels from low to high in coords={{{left[0]!r}: [...]}}, or make it a Categorical."
            )
    cells = (cell for value in columns.values() for cell in np.asarray(value, dtype=object).flat)
    seen = list(dict.fromkeys(str(cell) for cell in dict.fromkeys(cells) if not is_missing(cell)))
    return Factor(names[0], sorted(seen), names, sorted_here=seen != sorted(seen))


def plain_labels(dim: str, given: Any) -> list[Any]:
    """Labels as all integers or all text, which every output format can hold."""
    if isinstance(given, str) or not hasattr(given, "__iter__"):
        raise InputError(f"The labels of {dim} must be a list, not {given!r}.")
    labels = list(given)
    whole = all(isinstance(label, int | np.integer) and not isinstance(label, bool) for label in labels)
    labels = [int(label) if whole else str(label) for label in labels]
    if len(set(labels)) < len(labels):
        raise InputError(f"The labels of {dim} are not all different.")
    return labels


def _codes(name: str, value: Any, labels: list[Any]) -> Any:
    cells = np.asarray(value, dtype=object)
    by_text = {str(label): code for code, label in enumerate(labels, 1)}
    flat = cells.ravel().tolist()
    lookup = {cell: np.nan if is_missing(cell) else by_text.get(str(cell)) for cell in dict.fromkeys(flat)}
    if unseen := [cell for cell, code in lookup.items() if code is None]:
        hint = suggestion(unseen[0], labels) or f" The labels are {listing(labels)}."
        raise InputError(f"{name} has labels that the fit does not know: {listing(map(repr, unseen))}.{hint}")
    return np.array([lookup[cell] for cell in flat]).reshape(cells.shape)


def align(program: Program, supplied: Supplied, factors: dict[str, Factor]) -> None:
    """Order group-level data by their labels, and adopt the row and column labels of pandas objects."""
    for name, value in supplied.values.items():
        declared = program.variables[name].type
        if declared.kind == "tuple":
            continue
        for axis, size in enumerate(map(spelled, declared.sizes)):
            factor, own = factors.get(size), _own_labels(value, axis)
            codes = [supplied.values[c] for c in factor.coded if c in supplied.columns] if factor else []
            if factor and own is not None and set(map(str, factor.labels)) <= set(own):
                place = {label: position for position, label in enumerate(own)}
                order = [place[str(label)] for label in factor.labels]
                value = list(value.values()) if isinstance(value, Mapping) else value
                value = value.take(order, axis=axis) if hasattr(value, "take") else [value[i] for i in order]
            elif factor and axis == 0 and name in supplied.columns and codes and len(codes[0]) == len(value):
                value = _per_group(name, as_array(name, value), codes[0], factor)
            elif factor and own is not None and _has_text_labels(value, axis):
                absent = [label for label in factor.labels if str(label) not in own]
                raise InputError(f"{name} has no value for these labels of {factor.dim}: {listing(absent)}.")
            elif factor and factor.sorted_here and not size.isdigit():
                raise InputError(
                    f"{name} has one value for each {factor.dim}, but does not say which is whose. Give it as a "
                    f"Series or dict by label, or state its order with coords={{{factor.dim!r}: [...]}}."
                )
            elif own is not None and _has_text_labels(value, axis) and size.isidentifier():
                factors[size] = Factor(size, own)
        supplied.values[name] = (
            list(value.values()) if isinstance(value, Mapping) and _labelled(declared.sizes, factors) else value
        )


def _labelled(sizes: tuple[tuple[str, ...], ...], factors: Mapping[str, Factor]) -> bool:
    return bool(sizes) and spelled(sizes[0]) in factors


def _own_labels(value: Any, axis: int) -> list[str] | None:
    """The labels that a dict, Series or DataFrame carries along `axis`, unless they merely count rows."""
    if isinstance(value, Mapping):
        return [str(key) for key in value] if axis == 0 else None
    if not (is_pandas(value, "Series") or is_pandas(value, "DataFrame")) or axis >= value.ndim:
        return None
    index = value.axes[axis]
    meaningful = index.is_unique and (index.name is not None or _has_text_labels(value, axis))
    return [str(label) for label in index] if meaningful else None


def _has_text_labels(value: Any, axis: int) -> bool:
    if isinstance(value, Mapping):
        return all(isinstance(key, str) for key in value)
    return value.axes[axis].inferred_type in ("string", "categorical")


def _per_group(name: str, column: Any, codes: Any, factor: Factor) -> Any:
    """Collapse a column that repeats one value for each group."""
    present, first = np.unique(codes, return_index=True)
    if len(present) != len(factor.labels) or np.isnan(codes).any():
        raise InputError(f"{name} needs a value for each {factor.dim}. Give it as a Series by label in constants.")
    expected = column[first][codes - 1]
    varies = ((column != expected) & (column == column)).reshape(len(column), -1).any(axis=1)
    if varies.any():
        label = factor.labels[codes[varies.argmax()] - 1]
        raise InputError(f"{name} is declared with one value for each {factor.dim}, but varies within {label!r}.")
    return column[first]
