"""Putting data in the order of their labels, whatever order they came in."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from stanchion.core.arrays import Array
from stanchion.core.errors import InputError, listing
from stanchion.data.factors import Factor, factor_along, factor_counted_by, factor_key, factors_of_size, plain_label
from stanchion.data.supplied import SuppliedData, is_pandas
from stanchion.data.values import checked
from stanchion.language.indexing import counted_size
from stanchion.language.program import DATA, Program
from stanchion.language.tree import Bound, Name, Number, Type

CODES = Type("int", (Name("rows"),), (Bound("lower", Number("1")),))


class AxisLabels(NamedTuple):
    """The keys of a dict, or one index of a Series or DataFrame, which may only number its rows."""

    labels: Any
    is_text: bool
    name: object = None
    is_keys: bool = False

    @property
    def texts(self) -> list[str]:
        return [str(plain_label(label)) for label in list(self.labels)]


def carried_labels(value: Any) -> list[AxisLabels | None]:
    """The labels that a value carries along each of its first axes."""
    if isinstance(value, Mapping):
        return [AxisLabels(list(value), all(isinstance(key, str) for key in value) and bool(value), is_keys=True)]
    if not (is_pandas(value, "Series") or is_pandas(value, "DataFrame")):
        return []
    return [
        None
        if is_pandas(index, "RangeIndex") and (index.start, index.step, index.name) == (0, 1, None)
        else AxisLabels(index, index.inferred_type in ("string", "categorical"), index.name)
        for index in value.axes
    ]


def align(
    program: Program,
    supplied: SuppliedData,
    factors: dict[str, Factor],
    carried: Mapping[str, Sequence[AxisLabels | None]],
    for_fit: bool,
) -> None:
    """Order each value by the labels of its sizes. A size without any adopts the first labels of text it meets.

    So does one whose labels, stated in `coords`, are all different from the value's: they only rename them.
    """
    stated = [factor for factor in factors.values() if for_fit and not factor.coded]
    earlier = list(factors.values())
    for name in (name for name in program.variables if name in carried):
        for axis, size in enumerate(program.sizes[name][: supplied.values[name].ndim]):
            own = carried[name][axis] if axis < len(carried[name]) else None
            factor = factor_along(program, factors, name, axis) or _twin(program, factors, name, size, own)
            renames = own and factor in stated and factor and set(own.texts).isdisjoint(factor.texts)
            if own and own.is_text and (renames or not factor):
                if len(set(texts := own.texts)) == len(texts):
                    dim = factor.dim if factor else size if size.isidentifier() else f"{name}_{axis + 1}"
                    factors[factor_key(size, f"{name}.{axis}")] = Factor(dim, texts)
            elif own and (order := _order(program, name, size, own, factor, factor in earlier)):
                supplied.values[name] = supplied.values[name].take(order, axis)
            elif factor and factor.sorted_here and supplied.values[name].size:
                raise InputError(
                    f"{name} has one value for each {factor.dim}, but does not say which is whose. Give it as a "
                    f"Series or dict by label, or state its order with coords={{{factor.dim!r}: [...]}}."
                )


def _twin(
    program: Program, factors: Mapping[str, Factor], name: str, size: str, own: AxisLabels | None
) -> Factor | None:
    """Axes of the same literal size belong together if they have the same labels, as those of X and X_new do."""
    if not (own and own.is_text and size.isdigit() and (texts := set(own.texts))):
        return None
    for factor in factors_of_size(factors, size):
        shared = texts.intersection(factor.texts)
        if shared == texts or (shared and name not in program.fitted):
            return factor
    return None


def _order(
    program: Program, name: str, size: str, own: AxisLabels, factor: Factor | None, allow_spare: bool
) -> list[int] | None:
    """Where each of the factor's labels lies among a value's own, or None if those say nothing about its order."""
    by_code = program.is_in(str(own.name), DATA) and counted_size(program, str(own.name)) == size
    if not own.is_text and (own.is_keys or by_code) and not (factor and factor.is_numeric):
        factor = Factor(str(own.name or size), list(range(1, len(own.labels) + 1)), [name])
    if not factor:
        return None
    texts, wanted = own.texts, factor.texts
    place = {text: position for position, text in enumerate(texts)}
    absent = [text for text in wanted if text not in place]
    if absent and not (own.is_text or own.is_keys or (factor.coded and factor.is_numeric)):
        return None
    if absent or (len(place) > len(wanted) and not allow_spare):
        odd = absent or sorted(place.keys() - wanted)
        raise InputError(
            f"{name} has {'no value for these' if absent else 'values beyond the'} labels of {factor.dim}: "
            f"{listing(odd)}. To bind it by position instead, give it as an array."
        )
    if len(place) < len(texts):
        raise InputError(f"{name} has several values for one label of {factor.dim}.")
    return [place[text] for text in wanted]


def collapse_groups(
    program: Program, supplied: SuppliedData, factors: Mapping[str, Factor], fitted: Mapping[str, Any]
) -> list[str]:
    """Reduce each column that is declared with one value for each group, and so repeats it, to those values."""
    columns = {name: supplied.values[name] for name in program.names(DATA) if name in supplied.columns}
    rows = {name: program.sizes[name][0] for name in columns if program.sizes[name]}
    counters = {
        counted_size(program, name): name for name in reversed(rows) if counted_size(program, name) != rows[name]
    }
    grouped = [name for name, size in rows.items() if size in counters and not size.isdigit()]
    grouped += [
        name for name, size in rows.items() if size.isdigit() and size in counters and len(columns[name]) != int(size)
    ]
    for name in grouped:
        counter = counters[rows[name]]
        codes = checked(counter, columns[counter], CODES, {}) - 1
        factor = factor_counted_by(program, factors, counter)
        known = fitted.get(name) if factor or rows[name] in program.fitted else None
        count = len(factor.labels) if factor else max(codes.max(initial=-1) + 1, 0 if known is None else len(known))
        labels = factor.labels if factor else range(1, count + 1)
        is_earlier = known is not None and known.shape == (count, *columns[name].shape[1:]) and name in program.fitted
        supplied.values[name] = _per_group(name, columns[name], counter, codes, labels, known if is_earlier else None)
    return grouped


def _per_group(
    name: str, column: Array, counter: str, codes: Array, labels: Sequence[Any], known: Array | None
) -> Array:
    """A group that no row speaks of keeps its `known` value."""
    filled = ~np.isnan(column).reshape(len(column), -1).all(axis=1) if column.size else np.zeros(len(column), bool)
    column, codes = column[filled], codes[filled]
    present = set(codes.tolist())
    absent = next((code for code in range(len(labels)) if code not in present), None)
    if absent is not None and known is None:
        raise InputError(
            f"{name} has no value for the {counter} {labels[absent]!r}. Give it as a Series by label in `constants`."
        )
    if (beyond := codes[codes >= len(labels)]).size:
        raise InputError(f"{counter} is {beyond[0] + 1}, but there are only {len(labels)} labels.")
    values = np.empty((len(labels), *column.shape[1:])) if known is None else known.astype(float)
    values[codes] = column
    if (varies := np.argwhere((values[codes] != column) & ~np.isnan(column))).size:
        raise InputError(
            f"{name} is declared with one value for each {counter}, but varies within {labels[codes[varies[0, 0]]]!r}."
        )
    return values
