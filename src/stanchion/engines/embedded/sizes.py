"""Checking the shapes of data whose declared sizes only Stan can work out."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from stanchion.core.errors import InputError
from stanchion.core.monitor import Monitor
from stanchion.data.problem import Problem
from stanchion.data.values import stan_json
from stanchion.engines.embedded.loading import open_handle
from stanchion.engines.embedded.native import NativeError
from stanchion.engines.embedded.refusals import explained, refusal
from stanchion.language.printer import printed
from stanchion.language.program import DATA, FUNCTIONS, read_program
from stanchion.language.rewriting import silenced
from stanchion.language.source import Source
from stanchion.language.tree import Expression, Type


def check_unevaluated_sizes(problem: Problem, monitor: Monitor) -> None:
    """Ask Stan for each size that binding could not work out: stanli itself only counts elements."""
    program, data = problem.program, problem.data
    earlier: dict[str, Any] = {}
    for name in program.names(DATA):
        declared = program.types[name]
        if declared.kind == "tuple" or declared.is_complex:
            raise refusal(program, f"it lacks {'complex numbers' if declared.is_complex else 'tuples'}")
        if None in program.shape(name, earlier):
            declarations = " ".join(_loose_declaration(n, program.types[n], v) for n, v in earlier.items())
            wanted = _sizes_from_stan(problem, declarations, earlier, declared.sizes, monitor)
            given = data.values[name].shape
            if given != wanted and (0 not in given or 0 not in wanted):
                sizes = printed(*declared.sizes)
                raise InputError(f"{name} has shape {given}, but is declared as [{sizes}], which is {wanted}.")
        earlier[name] = data.values[name]


def _loose_declaration(name: str, declared: Type, value: Any) -> str:
    """The same variable without constraints, at the shape it is known to have."""
    outer, inner = value.shape[: declared.array_rank], value.shape[declared.array_rank :]
    kind = declared.kind if not inner or declared.kind == "row_vector" else ("vector", "matrix")[len(inner) - 1]
    return f"{f'array{list(outer)} ' if outer else ''}{kind}{list(inner) or ''} {name};"


def _sizes_from_stan(
    problem: Problem, declarations: str, values: Mapping[str, Any], sizes: tuple[Expression, ...], monitor: Monitor
) -> tuple[int, ...]:
    program = problem.program
    outputs = " ".join(f"int stanchion_size_{axis} = {printed(size)};" for axis, size in enumerate(sizes))
    functions = printed(silenced(program).blocks[FUNCTIONS]) if FUNCTIONS in program.blocks else ""
    text = f"{functions}\ndata {{ {declarations} }} generated quantities {{ {outputs} }}"
    try:
        asking = read_program(Source.from_text(text, program.source.name, ()))
        handle = open_handle(asking, stan_json(values), problem.seed, False, monitor, values)
    except NativeError as error:
        raise explained(program, error) from None
    if len(handle.columns()) != len(sizes) or np.isnan(row := handle.rows(np.empty((1, 0)), len(sizes))[0]).any():
        raise refusal(program, f"it cannot work out the size [{printed(*sizes)}]")
    return tuple(map(int, row))
