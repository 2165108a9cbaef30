"""Text and categorical data as 1-based codes."""

import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from stanchion.core.arrays import Array
from stanchion.core.errors import InputError, listing, suggestion
from stanchion.data.supplied import SuppliedData, is_pandas
from stanchion.data.values import as_array, is_missing
from stanchion.language.indexing import counted_size, indexed_axes, needs_order, related_to_codes
from stanchion.language.program import DATA, Program


@dataclass
class Factor:
    """The labels along one declared size.

    Factors are kept by size, such as "J". Sharing a literal size says nothing, so each of those has a key of
    its own, such as "2#sex".

    Attributes:
        dim: The dimension's name in ArviZ.
        coded: The data variables that were given as labels, and now hold codes.
        sorted_here: The order of the labels was chosen here, and is not the order the user gave.
    """

    dim: str
    labels: list[Any]
    coded: list[str] = field(default_factory=list)
    sorted_here: bool = False

    @property
    def texts(self) -> list[str]:
        return list(map(str, self.labels))

    @property
    def is_numeric(self) -> bool:
        return bool(self.labels) and isinstance(self.labels[0], int)


def size_of(key: str) -> str:
    return key.partition("#")[0]


def factor_key(size: str, variable: str) -> str:
    return f"{size}#{variable}" if size.isdigit() else size


def factors_of_size(factors: Mapping[str, Factor], size: str | None) -> list[Factor]:
    return [factor for key, factor in factors.items() if size_of(key) == size]


def factor_along(program: Program, factors: Mapping[str, Factor], name: str, axis: int) -> Factor | None:
    """The labels of one axis of a variable: those of its size or, if that is a number, of what indexes it."""
    if (size := program.sizes[name][axis]).isdigit():
        for factor in factors_of_size(factors, size):
            if any((name, axis) in indexed_axes(program, user) for user in _users(program, factor)):
                return factor
    return factors.get(factor_key(size, f"{name}.{axis}"))


def factor_counted_by(program: Program, factors: Mapping[str, Factor], name: str) -> Factor | None:
    """The labels that the integers `name` are codes of."""
    size, axes = counted_size(program, name), indexed_axes(program, name)
    if not size or not size.isdigit():
        return factors.get(size or "")
    for factor in factors_of_size(factors, size):
        if any(user == name or axes & indexed_axes(program, user) for user in _users(program, factor)):
            return factor
    return None


def _users(program: Program, factor: Factor) -> list[str]:
    return [name for name in (factor.dim, *factor.coded) if program.is_in(name, DATA)]


def stated_factors(program: Program, coords: Mapping[str, Any], dims: Mapping[str, Sequence[str]]) -> dict[str, Factor]:
    """The labels that `coords` give a size: by its name, by a variable that counts up to it, or through `dims`."""
    factors: dict[str, Factor] = {}
    sizes = {size for name in program.variables for size in program.sizes[name]}
    for dim, given in coords.items():
        factor = Factor(dim, plain_labels(dim, given))
        if dim in sizes and dim.isidentifier():
            key = dim
        elif program.is_in(dim, DATA) and (size := counted_size(program, dim)):
            key = factor_key(size, dim)
            factor.coded = [dim] if factor.is_numeric else []
        else:
            continue
        if factors.setdefault(key, factor).labels != factor.labels:
            raise InputError(
                f"coords gives {factors[key].dim} and {dim} different labels, but both have the size {key}."
            )
    for name, names in dims.items():
        for dim, size in zip(names, program.sizes[name], strict=True):
            if dim in coords and not size.isdigit():
                factors.setdefault(size, Factor(dim, plain_labels(dim, coords[dim])))
    return factors


def plain_labels(dim: str, given: Any) -> list[Any]:
    """Labels as all integers or all text, which every output format can hold."""
    if isinstance(given, str | set | frozenset) or not hasattr(given, "__iter__"):
        raise InputError(f"The labels of {dim} must be a list, not a {type(given).__name__}.")
    labels = [plain_label(label) for label in given]
    if not all(isinstance(label, int) for label in labels):
        labels = list(map(str, labels))
    if len(set(labels)) < len(labels):
        raise InputError(f"The labels of {dim} are not all different.")
    return labels


def plain_label(cell: Any) -> int | str:
    """A gap turns a column of integers into floats, and 7.0 is still the label 7."""
    if isinstance(cell, str | bool):
        return str(cell)
    whole = isinstance(cell, int | np.integer) or (isinstance(cell, float | np.floating) and float(cell).is_integer())
    return int(cell) if whole else str(cell)


def encode(program: Program, supplied: SuppliedData, factors: dict[str, Factor], for_fit: bool) -> None:
    """Replace labels by codes in `supplied`, and add the factors that are new. A fit's own never change."""
    values = supplied.values
    counters = [name for name in program.names(DATA) if name in values and counted_size(program, name)]
    values |= {name: as_array(name, values[name]) for name in counters if not _is_categorical(values[name])}
    fresh: dict[int, tuple[Factor, dict[str, Any]]] = {}
    for name in (name for name in counters if _is_categorical(values[name]) or _has_text(values[name])):
        factor = factor_counted_by(program, factors, name) or _mirrored(program, factors, name, values[name])
        if not factor and not for_fit and related_to_codes(program, name) & program.fitted:
            if _has_text(as_array(name, values[name])):
                raise InputError(f"{name} holds labels, but the fit was given numbers for them. Give numbers again.")
            continue
        if not factor:
            factor = factors[factor_key(counted_size(program, name) or "", name)] = Factor(name, [])
            fresh[id(factor)] = factor, {}
        if id(factor) in fresh:
            fresh[id(factor)][1][name] = values[name]
            factor.labels, factor.sorted_here = _ordered_labels(program, fresh[id(factor)][1])
        if name not in factor.coded:
            factor.coded.append(name)
    for name in counters:
        factor = next((f for f in factors.values() if name in f.coded), factor_counted_by(program, factors, name))
        if factor and _means_labels(program, name, values[name], factor):
            values[name] = _codes(name, values[name], factor)


def _is_categorical(value: Any) -> bool:
    return is_pandas(getattr(value, "dtype", None), "CategoricalDtype")


def _has_text(array: Array) -> bool:
    return array.dtype == object and any(isinstance(cell, str) and cell for cell in array.flat)


def _distinct(name: str, value: Any) -> list[Any]:
    try:
        return list(dict.fromkeys(np.asarray(value, dtype=object).ravel().tolist()))
    except TypeError:
        raise InputError(f"{name} mixes labels with lists or other containers.") from None


def _seen(name: str, value: Any) -> list[str]:
    """The labels that occur, in the order in which they first do."""
    return list(dict.fromkeys(str(plain_label(cell)) for cell in _distinct(name, value) if not is_missing(cell)))


def _mirrored(program: Program, factors: Mapping[str, Factor], name: str, value: Any) -> Factor | None:
    """The factor of `sex` serves a `sex_new` that only generated quantities use, if both count to one number."""
    if name in program.fitted:
        return None
    size, seen = counted_size(program, name), set(_seen(name, value))
    alike = [f for f in factors_of_size(factors, size) if f.coded and seen & set(f.texts)]
    return min(alike, key=lambda factor: factor.dim not in name, default=None)


def _ordered_labels(program: Program, columns: Mapping[str, Any]) -> tuple[list[Any], bool]:
    """Categories in their own order, then other labels sorted; and whether that order was chosen here."""
    first = next(iter(columns))
    stated = [plain_labels(first, value.dtype.categories) for value in columns.values() if _is_categorical(value)]
    labels = {str(label): label for categories in stated for label in categories}
    seen = dict.fromkeys(x for name, value in columns.items() if not _is_categorical(value) for x in _seen(name, value))
    others = [label for label in seen if label not in labels]
    _refuse_lookalikes(first, others)
    ordered = sorted(others, key=int if all(label.isdecimal() for label in others) else str)
    if others and (name := next((name for name in columns if needs_order(program, name)), None)):
        raise InputError(
            f"{name} holds text ({listing(map(repr, ordered), 4)}), but the program uses it as a number, so the order "
            f"matters. List the labels from 1 upwards in coords={{{name!r}: [...]}}, or make it a Categorical."
        )
    every = [*labels.values(), *ordered]
    return plain_labels(first, every), ordered != others or (bool(stated) and stated[0] != every)


def _refuse_lookalikes(name: str, labels: list[str]) -> None:
    """Two spellings of one label would split its group. Short ones, such as the genotypes Aa and AA, are meant."""
    spellings: dict[str, str] = {}
    for label in labels:
        folded = " ".join(unicodedata.normalize("NFKC", label).split()).rstrip(".")
        if (other := spellings.setdefault(folded.casefold() if len(folded) > 2 else folded, label)) != label:
            raise InputError(
                f"{name} has the labels {other!r} and {label!r}, which look like one. Spell them alike or, if they "
                f"differ, list all labels in coords={{{name!r}: [...]}} or make the column a Categorical."
            )


def _means_labels(program: Program, name: str, value: Any, factor: Factor) -> bool:
    """Whether the values stand for labels. Beside labels of text, plain integers can only be codes."""
    if _is_categorical(value) or _has_text(value):
        return True
    if not factor.coded or not value.size or not (name in factor.coded or indexed_axes(program, name)):
        return False
    if factor.is_numeric or any(label.isdecimal() for label in factor.texts):
        return True
    if factor.sorted_here and not all(map(is_missing, value.flat)):
        raise InputError(
            f"{name} holds numbers, but {factor.dim} has labels ({listing(factor.labels, 4)}). Give labels."
        )
    return False


def _codes(name: str, value: Any, factor: Factor) -> Array:
    by_text = {text: code for code, text in enumerate(factor.texts, 1)}
    lookup = {
        cell: np.nan if is_missing(cell) else by_text.get(str(plain_label(cell))) for cell in _distinct(name, value)
    }
    if unseen := [cell for cell, code in lookup.items() if code is None]:
        hint = suggestion(unseen[0], factor.labels) or f" The labels are {listing(factor.labels)}."
        raise InputError(f"{name} has unknown labels: {listing(map(repr, unseen))}.{hint}")
    cells = np.asarray(value, dtype=object)
    return np.array([lookup.get(cell, np.nan) for cell in cells.ravel().tolist()]).reshape(cells.shape)
