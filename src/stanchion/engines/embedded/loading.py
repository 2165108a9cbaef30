"""Loading a program into stanli, with a guard for each way in which it fails silently or slowly."""

import re
import subprocess
import sys
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from stanchion.core.monitor import Monitor
from stanchion.data.binding import Data
from stanchion.data.problem import Problem
from stanchion.engines.embedded.lowering import lowered
from stanchion.engines.embedded.native import Handle, NativeError, translate
from stanchion.engines.embedded.refusals import explained, refusal
from stanchion.language.loops import longest_loop
from stanchion.language.messages import compile_error
from stanchion.language.program import Program
from stanchion.language.rewriting import density_only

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


def open_handle(program: Program, data: bytes, seed: int, fast_math: bool, monitor: Monitor) -> Handle:
    """Every program reaches stanli through here."""
    return Handle(lowered(program).source.text, data, seed, fast_math)


def load(problem: Problem, monitor: Monitor, fast_math: bool = True) -> Handle:
    """Load a program, or say why stanli cannot run it rightly and in reasonable time."""
    program, data = problem.program, problem.data
    check_syntax(program, fast_math)
    loop = longest_loop(program, problem.constants)
    if loop.iterations > LONGEST_LOOP:
        raise refusal(
            program,
            f"the loop at {program.source.place(loop.line)} runs {loop.iterations:,} times, past the limit of "
            f"{LONGEST_LOOP:,} for unrolling (a vectorised statement has no such limit)",
        )
    _refuse_quadratic_gradient(density_only(program), data, problem.constants, monitor)
    new_handle = partial(open_handle, program, data.json, problem.seed, fast_math, monitor)
    loaded: list[Handle] = []
    try:
        if loop.iterations + data.size / 10 < QUICK_LOAD:
            return new_handle()
        monitor.wait_for([lambda: loaded.append(new_handle())])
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
                output = probe.communicate(lowered(program).source.text.encode() + b"\0" + data.json, patience)[0]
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
