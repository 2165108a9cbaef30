"""New data laid over a fit's data, for prediction."""

import copy
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from stanchion.core.errors import InputError, suggestion, unknown_name
from stanchion.data.binding import Data, checked_values, convert, require_all
from stanchion.data.factors import Factor, factor_along, factor_counted_by
from stanchion.data.labels import Labels, name_dimensions
from stanchion.data.sizes import count_groups, fill_empty, solve_sizes
from stanchion.data.supplied import SuppliedData, gather, is_pandas
from stanchion.data.values import stan_json
from stanchion.language.evaluation import evaluate_bound
from stanchion.language.indexing import counted_size, related_to_codes, size_variables
from stanchion.language.program import DATA, PARAMETERS, Program
from stanchion.language.queries import identifiers
from stanchion.language.tree import SQUARE_KINDS, Type


class NewData(NamedTuple):
    """`changed` names the data that differ from the fit's. Those in `unknown` only hold stand-ins.

    `replaced` are the sizes whose rows are all new, as opposed to the fit's rows with other values.
    """

    data: Data
    changed: set[str]
    unknown: list[str]
    replaced: set[str]


def rebind(program: Program, old: Data, new_data: Any, constants: Any) -> NewData:
    supplied = gather(program, new_data, constants)
    _refuse_unknown_names(program, supplied, new_data is not None)
    for name in supplied.columns.intersection(program.observed):
        if is_pandas(column := supplied.values[name], "Series") and len(column) and column.isna().all():
            del supplied.values[name]  # An outcome that is yet to be seen.
            supplied.columns.remove(name)
    given, rows = set(supplied.values), row_sizes(program, supplied.values)
    new_rows = {size for size in rows if size in given or _having(program, size) & supplied.columns}
    factors = _lasting_factors(program, old, given, new_rows, rows)
    convert(program, supplied, factors, old.values)
    _settle_sizes(program, old, supplied, factors)
    unknown = _carry_over(program, old, supplied, rows, new_rows)
    require_all(program, supplied)
    values = checked_values(program, supplied, allow_nan=any(np.isnan(x).any() for x in old.arrays.values()))
    changed = {name for name in values if name in unknown or not _same(values[name], old.values[name])}
    labels = _labels(program, old, values, factors, rows, changed)
    return NewData(Data(values, labels, factors), changed, unknown, new_rows)


def _having(program: Program, size: str) -> set[str]:
    """The data that are declared with this size."""
    return {name for name in program.names(DATA) if size in program.sizes[name]}


def row_sizes(program: Program, names: Iterable[str]) -> set[str]:
    """The sizes that count the rows of these variables: those that neither parameters nor groups have too."""
    counted = {name: counted_size(program, name) for name in program.names(DATA) if name in program.fitted}
    groups = {size for name, size in counted.items() if size not in program.sizes[name]}
    others = groups.union(*(program.sizes[name] for name in program.names(PARAMETERS)))
    return {size for name in names for size in [s for s in program.sizes[name] if s not in others][:1]}


def _refuse_unknown_names(program: Program, supplied: SuppliedData, expects_values: bool) -> None:
    """A misspelt name would leave the fit's own values in place. A fit's whole data may come back, extras and all."""
    declared = program.names(DATA)
    left = [name for name in declared if name not in supplied.values]
    for key in supplied.spare_keys:
        if suggestion(key, left) or any(program.sizes[name] and name not in program.observed for name in left):
            raise unknown_name("data variable", key, declared)
    if expects_values and not supplied.values and (supplied.spare_keys or supplied.spare_headers):
        raise unknown_name("data variable", (supplied.spare_keys + supplied.spare_headers)[0], declared)


def _lasting_factors(
    program: Program, old: Data, given: set[str], new_rows: set[str], rows: set[str]
) -> dict[str, Factor]:
    """The fit's labels, less those of rows that are replaced and of groups that only prediction knows."""
    ended: list[Factor | None] = []
    for name in given:
        for axis, size in enumerate(program.sizes[name]):
            if size in new_rows or (size in rows and _having(program, size) - given <= set(program.observed)):
                factor = factor_along(program, old.factors, name, axis)
                ended.append(factor if factor and not factor.coded else None)
        if (factor := factor_counted_by(program, old.factors, name)) and given.issuperset(factor.coded):
            size = counted_size(program, name) or ""
            related = related_to_codes(program, name).union(factor.coded)
            if program.fitted.isdisjoint(related) and size.isidentifier() and _having(program, size) <= given:
                ended.append(factor)
    return {key: copy.deepcopy(f) for key, f in old.factors.items() if not any(f is other for other in ended)}


def _settle_sizes(program: Program, old: Data, supplied: SuppliedData, factors: Mapping[str, Factor]) -> None:
    """Numbers that the new values do not imply are the fit's. So are its group counts, which new rows may not reach."""
    scalars = [name for name in program.names(DATA) if not program.sizes[name]]
    solve_sizes(program, supplied, factors)
    of_parameters = program.ancestors(program.names(PARAMETERS))
    supplied.values = {name: old.values[name] for name in scalars if name in of_parameters} | supplied.values
    solve_sizes(program, supplied, factors)
    count_groups(program, supplied, [c for c in supplied.columns if counted_size(program, c) not in program.fitted])
    sizes = size_variables(program)
    settled = [name for name in scalars if name in sizes or name not in program.observed]
    supplied.values = {name: old.values[name] for name in settled} | supplied.values


def _carry_over(program: Program, old: Data, supplied: SuppliedData, rows: set[str], new_rows: set[str]) -> list[str]:
    """Keep the fit's values where they still apply. Return the names of the rest, which get stand-ins."""
    edited = [name for name, value in supplied.values.items() if not _same(value, old.values[name])]
    edited_rows = {size for name in edited for size in program.sizes[name] if size in rows}
    fill_empty(program, supplied)
    unknown = []
    for name in (name for name in program.names(DATA) if name not in supplied.values):
        value = old.values[name]
        before = value.shape if isinstance(value, np.ndarray) else (len(value),)
        lengths = list(zip(before, program.shape(name, supplied.values), strict=False))
        resized = any(now not in (None, was) for was, now in lengths)
        # The fit's outcomes belong to the fit's predictors, even if the rows are the same.
        stale = not (new_rows | edited_rows if name in program.observed else new_rows).isdisjoint(program.sizes[name])
        bounds = identifiers(*program.types[name].constraints)
        if resized or stale or (name in program.observed and not bounds.isdisjoint(edited)):
            shape = tuple(was if now is None else now for was, now in lengths)
            value = _stand_in(program.types[name], shape, value, supplied.values)
            unknown.append(name)
        supplied.values[name] = value
    return unknown


def _same(one: Any, other: Any) -> bool:
    if isinstance(one, np.ndarray) and isinstance(other, np.ndarray):
        return np.array_equal(one, other, equal_nan=True)
    return isinstance(one, dict | list) and stan_json({"": one}) == stan_json({"": other})


def _stand_in(declared: Type, shape: tuple[int, ...], old: Any, known: Mapping[str, Any]) -> Any:
    """Values that Stan will accept for data that were not given. Nothing computed from them is returned."""
    if isinstance(old, list):
        return [old[row % len(old)] for row in range(shape[0] if old else 0)]
    if declared.kind in SQUARE_KINDS:
        return np.broadcast_to(np.eye(shape[-2], shape[-1]), shape)
    if declared.kind.endswith("ordered") and shape[-1] != old.shape[-1]:
        return np.broadcast_to(np.arange(1.0, shape[-1] + 1), shape)
    values = np.resize(old, shape) if old.size else np.ones(shape, old.dtype)
    lower, upper = (evaluate_bound(declared, side, known) for side in ("lower", "upper"))
    return values if lower is None and upper is None else np.clip(values, lower, upper)


def _labels(
    program: Program,
    old: Data,
    values: Mapping[str, Any],
    factors: Mapping[str, Factor],
    rows: set[str],
    changed: set[str],
) -> Labels:
    """The fit's own names and labels, except along sizes whose labels or lengths are new."""
    before, after = program.constants(old.values), program.constants(values)
    # A number of groups such as max(group) stays the fit's, though new rows may not reach it.
    after |= {name: before[name] for name in program.ancestors(program.names(PARAMETERS)) & before.keys() - {*values}}
    fresh = name_dimensions(program, after, factors, {}, {})
    dims, coords = {}, dict(fresh.coords)
    for name, names in old.labels.dims.items():
        dims[name] = list(fresh.dims[name])
        lengths = zip(program.shape(name, before), program.shape(name, after), strict=True)
        for axis, (dim, size, (was, now)) in enumerate(zip(names, program.sizes[name], lengths, strict=True)):
            earlier, later = (factor_along(program, f, name, axis) for f in (old.factors, factors))
            other_rows = size in rows and not later and _having(program, size) & changed
            if was == now and (earlier and earlier.labels) == (later and later.labels) and not other_rows:
                dims[name][axis] = dim
                coords |= {dim: old.labels.coords[dim]} if dim and dim in old.labels.coords else {}
    return Labels(dims, coords)


def refuse_resized_parameters(program: Program, old: Mapping[str, Any], new: Mapping[str, Any]) -> None:
    before, after = program.constants(old), program.constants(new)
    for name in program.names(PARAMETERS):
        if (was := program.shape(name, before)) != (now := program.shape(name, after)):
            raise InputError(
                f"The new data would change the size of the parameter {name} from {was} to {now}, "
                "and the fit has no draws for that. Fit the model again."
            )
