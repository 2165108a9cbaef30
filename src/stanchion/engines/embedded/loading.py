"""Loading a program into stanli, with a guard for each way in which it fails silently or slowly."""

import json
import re
import threading
import time
import weakref
from collections.abc import Iterator, Mapping
from functools import partial
from itertools import islice, product
from typing import Any

from stanchion.core.monitor import Monitor
from stanchion.data.binding import Data
from stanchion.data.problem import Problem
from stanchion.engines.embedded.complaints import Cause, in_warning, read
from stanchion.engines.embedded.fusion import rightly_fused
from stanchion.engines.embedded.lowering import lowered
from stanchion.engines.embedded.lowering.empty_groups import with_empty_groups_in_regions
from stanchion.engines.embedded.lowering.unrolling import with_generating_loops_whole
from stanchion.engines.embedded.native import Handle, NativeError, translate
from stanchion.engines.embedded.passes import Passes
from stanchion.engines.embedded.placement import placed, try_a_gradient
from stanchion.engines.embedded.refusals import explained, refusal
from stanchion.engines.embedded.tape import with_tape
from stanchion.language.loops import Repetition, longest_loop
from stanchion.language.messages import compile_error
from stanchion.language.program import Program
from stanchion.language.rewriting import density_only

# stanli unrolls loops as it loads, at up to 20 µs and 3 kB an iteration.
LONGEST_LOOP = 500_000
# A loop that branches on a parameter can make the gradient quadratic in the loop's length.
LONGEST_UNTIMED_BRANCHING_LOOP = 500
SLOWEST_ITERATION_SECONDS = 10e-6
ALWAYS_ALLOWED_SECONDS = 0.02

# A fit loads several variants of its program. Each loop is timed once, so that a clock cannot tell them apart.
# They share a monitor, though a recentred one has data of its own. Later calls on the fit share its data.
_timed_loops: weakref.WeakKeyDictionary[Data | Monitor, set[Repetition]] = weakref.WeakKeyDictionary()


def check_syntax(program: Program, fast_math: bool = True) -> None:
    try:
        translate(program.source.text, fast_math)
    except NativeError as error:
        if re.match(r"\s*(Syntax|Semantic) error", str(error)):
            raise compile_error(program.source, str(error)) from None
        raise explained(program, error) from None


def open_handle(
    program: Program,
    data: bytes,
    seed: int,
    fast_math: bool,
    monitor: Monitor,
    constants: Mapping[str, Any] | None = None,
) -> Handle:
    """Every program reaches stanli through here. Passing the `constants` saves reading them from the `data`."""
    monitor.tick()
    constants = json.loads(data) if constants is None else constants

    has_long_loop = longest_loop(program, constants).iterations > LONGEST_UNTIMED_BRANCHING_LOOP

    def loaded(with_flags: bool, form: Program, skipped: Passes) -> Handle:
        text = lowered(with_generating_loops_whole(form) if has_long_loop else form, with_flags).source.text
        return placed(program, constants, monitor, text, data, seed, fast_math, skipped)

    # stanli's messages do not say which other form it would take, so each is tried.
    failure: NativeError | Handle | None = None
    for form, with_flags in _forms(program):
        try:
            handle = rightly_fused(form, partial(loaded, with_flags), fast_math and has_long_loop)
        except NativeError as error:
            if read(str(error)).cause not in (Cause.GAP, Cause.SIZE):
                raise
            failure = error
        else:
            if not in_warning(handle.warning):
                return handle
            failure = handle
    if isinstance(failure, NativeError):
        raise failure
    assert failure is not None
    return failure


def _forms(program: Program) -> Iterator[tuple[Program, bool]]:
    """From the quickest to run to the likeliest to load."""
    yield program, False
    flags = [False] if lowered(program, True).source == lowered(program, False).source else [False, True]
    forms = product(dict.fromkeys([program, with_empty_groups_in_regions(program)]), flags)
    yield from islice(forms, 1, None)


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
    _refuse_quadratic_gradient(density_only(program), problem, monitor)
    try:
        return open_handle(program, data.json, problem.seed, fast_math, monitor, problem.constants)
    except NativeError as error:
        raise explained(program, error) from None


def _refuse_quadratic_gradient(program: Program, problem: Problem, monitor: Monitor) -> None:
    loop = longest_loop(program, problem.constants, branching=True)
    if loop.iterations <= LONGEST_UNTIMED_BRANCHING_LOOP:
        return
    keys: list[Data | Monitor] = [problem.data, monitor]
    records = [_timed_loops.setdefault(key, set()) for key in keys]
    if not any(loop in record for record in records):
        _time_gradient(program, loop, problem, monitor)
    for record in records:
        record.add(loop)


def _time_gradient(program: Program, loop: Repetition, problem: Problem, monitor: Monitor) -> None:
    """In the worker, and by processor time, which other work on the machine does not add to."""
    from stanchion.engines.embedded.remote import RemoteHandle
    from stanchion.engines.embedded.workers import own_worker

    try:
        probe = RemoteHandle(monitor, lowered(program, False).source.text, problem.data.json, problem.seed, True)
    except NativeError:  # Loading reports its own failure.
        return
    allowed = max(ALWAYS_ALLOWED_SECONDS, SLOWEST_ITERATION_SECONDS * loop.iterations)
    if probe.apply(_gradient_outlasts, allowed):
        own_worker().stop()
        raise refusal(
            program,
            f"the loop at {program.source.place(loop.line)} branches on a parameter, which makes its time grow "
            f"with the square of the {loop.iterations:,} iterations",
        )


def _gradient_outlasts(handle: Handle, seconds: float) -> bool:
    """If so, it is still being computed."""
    started: list[float] = []

    def compute() -> None:
        started.append(time.process_time())  # Once the tape has been borrowed, which takes longer the first time.
        try_a_gradient(handle)

    thread = threading.Thread(target=with_tape, args=(compute,), daemon=True)
    thread.start()
    while thread.is_alive() and not (started and time.process_time() - started[0] > seconds):
        thread.join(seconds / 10)
    return thread.is_alive()
