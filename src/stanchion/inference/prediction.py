"""Generated quantities for new data, with the fit's parameters and labels."""

import copy
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from stanchion.core.arrays import Array
from stanchion.core.errors import InputError, UnsupportedError, listing, unknown_name
from stanchion.core.monitor import Monitor
from stanchion.core.run import Run
from stanchion.inference.job import Job
from stanchion.program.coding import Factor
from stanchion.program.data import Data, checked_values, complete, require_all
from stanchion.program.expressions import evaluate
from stanchion.program.labels import Labels, name_dimensions
from stanchion.program.layout import owner
from stanchion.program.program import (
    DATA,
    GENERATED,
    PARAMETERS,
    TRANSFORMED_DATA,
    TRANSFORMED_PARAMETERS,
    Program,
)
from stanchion.program.summaries import refuse_changed_summaries
from stanchion.program.supplied import gather
from stanchion.program.syntax import spelled


def predict(
    job: Job, run: Run, new_data: Any, constants: Any, seed: int, monitor: Monitor
) -> tuple[dict[str, Array], Labels]:
    """Each derived variable as (chain, draw, *shape), less those that need an outcome which was not given."""
    program = job.program
    if not program.names(GENERATED, TRANSFORMED_PARAMETERS) or not run.parameters:
        raise UnsupportedError(f"{program.source.name} needs parameters and generated quantities to predict with.")
    data, changed, stand_ins = rebind(program, job.data, new_data, constants)
    _refuse_resized_parameters(program, job.data, data)
    refuse_changed_summaries(program, job.data.values, data.values, changed)
    derived = program.names(TRANSFORMED_PARAMETERS, GENERATED)
    wanted = [name for name in derived if program.ancestors([name]).isdisjoint(stand_ins)]
    if not set(wanted) & set(program.names(GENERATED) or derived):
        raise InputError(f"The new data lack {listing(stand_ins)}, which every generated quantity needs.")
    if job.engine == "cmdstan" and any(
        t.endswith("_rng") for s in program.statements if s.block == TRANSFORMED_DATA for t in s.tokens
    ):
        seed = job.seed  # CmdStan has one seed for both, and transformed data must not be redrawn.
    parameters = {name: np.concatenate(run.draws[name]) for name in run.parameters}
    with replace(job, data=data, omitted=()).opened(monitor) as engine:
        generated = engine.generate(parameters, seed)
    draws = {n: x.reshape(run.chains, run.length, *x.shape[1:]) for n, x in generated.items() if owner(n) in wanted}
    return draws, data.labels


def rebind(program: Program, old: Data, new_data: Any, constants: Any) -> tuple[Data, set[str], list[str]]:
    """Lay new values over the fit's data. Return the data, the names that differ, and outcomes stood in for."""
    supplied = gather(program, new_data, constants)
    declared = program.names(DATA)
    if not supplied.columns and supplied.unused:
        raise unknown_name("data variable", supplied.unused[0], declared)
    if not supplied.values and new_data is not None:
        raise InputError("The new data set none of the program's data variables.")
    parameter_sizes = {spelled(s) for name in program.names(PARAMETERS) for s in program.variables[name].type.sizes}
    factors = {size: copy.deepcopy(f) for size, f in old.factors.items() if f.coded or size in parameter_sizes}
    given = set(supplied.values)
    # The first size of a replaced variable counts its rows, unless parameters have that size too.
    rows = {spelled(sizes[0]) for name in given if (sizes := program.variables[name].type.sizes)} - parameter_sizes
    rows -= {size for size, factor in factors.items() if factor.coded}
    counts = {token for name in given for size in program.variables[name].type.sizes for token in size}
    for name in declared:  # Group counts stay, although the new rows may not reach the last group.
        if name not in given and name not in counts and not program.variables[name].type.sizes:
            supplied.values[name] = old.values[name]
    complete(program, supplied, {}, factors)
    new_rows = bool(supplied.columns)
    stand_ins = []
    for name in (name for name in declared if name not in supplied.values):
        variable, value = program.variables[name].type, old.values[name]
        shape = program.shape(name, supplied.values)
        outdated = isinstance(value, np.ndarray) and None not in shape and shape != value.shape
        per_row = bool(variable.sizes) and spelled(variable.sizes[0]) in rows
        if name in program.observed and (outdated or (per_row and new_rows)):
            supplied.values[name] = _stand_in(
                value,
                shape,
                [evaluate(variable.bounds.get(side, ("()",)), supplied.values) for side in ("lower", "upper")],
            )
            stand_ins.append(name)
        elif not outdated and not (per_row and new_rows):
            supplied.values[name] = value
    require_all(program, supplied)
    values = checked_values(program, supplied, allow_nan=any(np.isnan(x).any() for x in old.arrays.values()))
    changed = {name for name in declared if name in stand_ins or not _same(values[name], old.values[name])}
    return Data(values, _labels(program, old, values, factors, rows), factors), changed, stand_ins


def _same(one: Any, other: Any) -> bool:
    if isinstance(one, np.ndarray):
        return np.array_equal(one, other, equal_nan=True)
    return Data({"": one}).json == Data({"": other}).json


def _stand_in(old: Array, shape: tuple[Any, ...], bounds: list[Any]) -> Array:
    """Values that Stan will accept for an unknown outcome. Nothing computed from them is returned."""
    values = np.resize(old, shape) if old.size else np.ones(shape, old.dtype)
    return np.clip(values, *bounds) if any(bound is not None for bound in bounds) else values


def _labels(
    program: Program, old: Data, values: Mapping[str, Any], factors: Mapping[str, Factor], rows: set[str]
) -> Labels:
    fresh = name_dimensions(program, program.constants(values), factors, {}, {})
    stale = {
        dim
        for name, dims in old.labels.dims.items()
        for dim, size in zip(dims, program.variables[name].type.sizes, strict=True)
        if spelled(size) in rows
    }
    return Labels(old.labels.dims, {d: x for d, x in old.labels.coords.items() if d not in stale} | dict(fresh.coords))


def _refuse_resized_parameters(program: Program, old: Data, new: Data) -> None:
    before, after = program.constants(old.values), program.constants(new.values)
    for name in program.names(PARAMETERS):
        was, now = program.shape(name, before), program.shape(name, after)
        if was != now:
            raise InputError(
                f"The new data would change the size of the parameter {name} from {was} to {now}, "
                "and the fit has no draws for that. Fit the model again."
            )
