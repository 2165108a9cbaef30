"""Loading a program into stanli, with a guard for each way in which it fails silently or slowly."""

import re
import subprocess
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from stanchion.core.errors import InputError
from stanchion.core.monitor import Monitor
from stanchion.engines.embedded.native import Handle, NativeError, translate
from stanchion.engines.embedded.refusals import explained, refusal
from stanchion.program.data import Data
from stanchion.program.loops import longest_loop
from stanchion.program.messages import compile_error
from stanchion.program.program import DATA, Program
from stanchion.program.rewriting import density_only, silenced
from stanchion.program.syntax import Expression, Type, spelled
from stanchion.program.values import stan_json

# stanli unrolls loops as it loads, at up to 20 µs and 3 kB an iteration.
LONGEST_LOOP = 500_000
QUICK_LOAD = 20_000
# A loop that branches on a parameter can make the gradient quadratic in the loop's length.
LONGEST_UNTIMED_BRANCHING_LOOP = 500
SLOWEST_ITERATION_SECONDS = 10e-6
LOADING_SECONDS_PER_ITERATION = 20e-6
LONGEST_PROBE_SECONDS = 3.0
PROBE = """
import sys, time, numpy, stanli
text, data = sys.stdin.buffer.read().decode().split("\\0")
model = stanli.Model(stan_code=text, data=data, fast_math=True)
started = time.process_time()
try:
    model.log_prob_grad(numpy.full(model.n_unconstrained, 0.1))
finally:
    print(time.process_time() - started)
"""


def check_syntax(program: Program, fast_math: bool = True) -> None:
    try:
        translate(program.source.text, fast_math)
    except NativeError as error:
        if re.match(r"\s*(Syntax|Semantic) error", str(error)):
            raise compile_error(program.source, str(error)) from None
        raise explained(program, error) from None


def load(program: Program, data: Data, seed: int, monitor: Monitor, fast_math: bool = True) -> Handle:
    """Load a program, or say why stanli cannot run it rightly and in reasonable time."""
    check_syntax(program, fast_math)
    constants = program.constants(data.values)
    loop = longest_loop(program, constants)
    if loop.iterations > LONGEST_LOOP:
        raise refusal(
            program,
            f"the loop at {program.source.place(loop.line)} runs {loop.iterations:,} times, past the limit of "
            f"{LONGEST_LOOP:,} for unrolling (a vectorised statement has no such limit)",
        )
    _refuse_quadratic_gradient(density_only(program), data, constants, monitor)
    loaded: list[Handle] = []
    try:
        if loop.iterations + data.size / 10 < QUICK_LOAD:
            return Handle(program.source.text, data.json, seed, fast_math)
        monitor.wait_for([lambda: loaded.append(Handle(program.source.text, data.json, seed, fast_math))])
    except NativeError as error:
        raise explained(program, error) from None
    return loaded[0]


def _refuse_quadratic_gradient(program: Program, data: Data, constants: Mapping[str, Any], monitor: Monitor) -> None:
    """Time one gradient in a process of its own, since a native call cannot be stopped."""
    loop = longest_loop(program, constants, branching=True)
    if loop.iterations <= LONGEST_UNTIMED_BRANCHING_LOOP:
        return
    allowed = max(0.02, SLOWEST_ITERATION_SECONDS * loop.iterations)
    patience = LONGEST_PROBE_SECONDS + LOADING_SECONDS_PER_ITERATION * loop.iterations
    seconds = [np.inf]
    with subprocess.Popen(
        [sys.executable, "-P", "-c", PROBE],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
    ) as probe:

        def measure() -> None:
            try:
                output = probe.communicate(program.source.text.encode() + b"\0" + data.json, patience)[0]
                seconds[0] = float(output.split()[-1]) if output else 0.0  # Loading reports its own failure.
            except subprocess.TimeoutExpired:
                probe.kill()

        monitor.wait_for([measure], probe.kill)
    if seconds[0] > allowed:
        raise refusal(
            program,
            f"the loop at {program.source.place(loop.line)} branches on a parameter, which makes its time grow "
            f"with the square of the {loop.iterations:,} iterations",
        )


def check_unevaluated_sizes(program: Program, data: Data, seed: int) -> None:
    """Ask Stan for each size that binding could not work out: stanli itself only counts elements."""
    earlier: dict[str, Any] = {}
    for name in program.names(DATA):
        variable = program.variables[name]
        if variable.type.kind == "tuple" or variable.type.is_complex:
            raise refusal(program, f"it lacks {'complex numbers' if variable.type.is_complex else 'tuples'}")
        if None in program.shape(name, earlier):
            declarations = " ".join(_loose_declaration(n, program.variables[n].type, v) for n, v in earlier.items())
            wanted = _sizes_from_stan(program, declarations, earlier, variable.type.sizes, seed)
            given = data.values[name].shape
            if given != wanted and (0 not in given or 0 not in wanted):
                sizes = ", ".join(map(spelled, variable.type.sizes))
                raise InputError(f"{name} has shape {given}, but is declared as [{sizes}], which is {wanted}.")
        earlier[name] = data.values[name]


def _loose_declaration(name: str, declared: Type, value: Any) -> str:
    """The same variable without constraints, at the shape it is known to have."""
    outer, inner = value.shape[: declared.array_rank], value.shape[declared.array_rank :]
    kind = declared.kind if not inner or declared.kind == "row_vector" else ("vector", "matrix")[len(inner) - 1]
    return f"{f'array{list(outer)} ' if outer else ''}{kind}{list(inner) or ''} {name};"


def _sizes_from_stan(
    program: Program, declarations: str, values: Mapping[str, Any], sizes: tuple[Expression, ...], seed: int
) -> tuple[int, ...]:
    outputs = " ".join(f"int stanchion_size_{axis} = {' '.join(size)};" for axis, size in enumerate(sizes))
    text = (
        f"{silenced(program).block_text('functions')}\ndata {{ {declarations} }} generated quantities {{ {outputs} }}"
    )
    try:
        handle = Handle(text, stan_json(values), seed, fast_math=False)
    except NativeError as error:
        raise explained(program, error) from None
    if len(handle.columns()) != len(sizes) or np.isnan(row := handle.rows(np.empty((1, 0)), len(sizes))[0]).any():
        raise refusal(program, f"it cannot work out the size [{', '.join(map(spelled, sizes))}]")
    return tuple(map(int, row))
