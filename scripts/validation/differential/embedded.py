"""The embedded engine's evaluation of one case at a time, in a process that may crash or be stopped."""

import ctypes
import multiprocessing
import signal
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import NamedTuple, Self

import numpy as np

from differential.case import SEED, Case, Evaluation, stopped
from stanchion.core.arrays import Array
from stanchion.core.errors import ProgramError, ShapeError, StanchionError, UnsupportedError
from stanchion.core.monitor import Monitor
from stanchion.data.binding import bind
from stanchion.data.problem import Problem
from stanchion.engines.embedded.compiler import unoptimised
from stanchion.engines.embedded.complaints import read
from stanchion.engines.embedded.density import EmbeddedDensity
from stanchion.engines.embedded.engine import EmbeddedEngine
from stanchion.engines.embedded.failures import Failures
from stanchion.engines.embedded.fusion import rightly_fused
from stanchion.engines.embedded.loading import check_syntax
from stanchion.engines.embedded.lowering import lowered
from stanchion.engines.embedded.lowering.functions import refuse_unshown
from stanchion.engines.embedded.native import Handle, translate
from stanchion.engines.embedded.placement import placed
from stanchion.engines.embedded.tape import LIBRARY, stanli
from stanchion.language.program import Program

CPU_SECONDS = 20


class Refusal(NamedTuple):
    reason: str


class Failure(NamedTuple):
    """A crash, an endless loop or an error that no user should see."""

    reason: str


# An evaluation with `fast_math` and one without.
type Result = list[Evaluation] | Refusal | Failure


class Worker:
    """With `lowering=False`, stanli gets each program as it was written, and optimises it in its own way."""

    def __init__(self, lowering: bool, cpu_seconds: float = CPU_SECONDS) -> None:
        self.lowering, self.cpu_seconds = lowering, cpu_seconds
        self._pool = self._new_pool()

    def _new_pool(self) -> ProcessPoolExecutor:
        return ProcessPoolExecutor(1, multiprocessing.get_context("fork"), _prepare, (self.lowering,))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.shutdown()

    def evaluate(self, case: Case, points: Array | None) -> Result:
        """With no points, this only finds out whether the case is refused."""
        try:
            return self._pool.submit(_evaluate, case, points, self.cpu_seconds).result()
        except BrokenProcessPool:
            self._pool = self._new_pool()
            return Failure("it crashes or does not finish")


def _prepare(lowering: bool) -> None:
    # This process can be stopped, so no program needs to go to yet another.
    _replace(placed, lambda program, constants, monitor, *arguments: Handle(*arguments))
    # The search for a line takes longer than all the rest. It matters only in that it may turn a fault into a refusal.
    search = Failures.in_loading
    Failures.in_loading = lambda *given: search(*given) if _is_speculative_fault(sys.exception()) else None
    _replace(refuse_unshown, lambda _: None)  # The study is what decides that list.
    if not lowering:
        _replace(rightly_fused, lambda program, load, _: load(program, ()))
        _replace(lowered, lambda program, *_: program)
        _replace(unoptimised, lambda text, fast_math: stanli.stan_to_mir(text, fast_math=fast_math))
        translate.cache_clear()


def _is_speculative_fault(error: BaseException | None) -> bool:
    return isinstance(error, ShapeError) and read(str(error.__context__)).is_speculative


def _replace(function: Callable[..., object], substitute: Callable[..., object]) -> None:
    for name, module in list(sys.modules.items()):
        if name.startswith("stanchion.") and vars(module).get(function.__name__) is function:
            setattr(module, function.__name__, substitute)


def _evaluate(case: Case, points: Array | None, cpu_seconds: float) -> Result:
    signal.setitimer(signal.ITIMER_VIRTUAL, cpu_seconds)  # Unhandled, its signal ends even a native loop.
    try:
        program = case.program()
        _require_valid_lowering(program)
        problem = Problem(program, bind(program, case.values(), allow_nan=True), SEED, "embedded")
        fast = EmbeddedEngine(problem, Monitor()).density()
        if points is None:
            return []
        return [_evaluation(density, points) for density in (fast, EmbeddedDensity(problem, Monitor(), False))]
    except UnsupportedError as error:
        return Refusal(error.reason or str(error))
    except ShapeError as error:
        return [stopped(str(error))]
    except ProgramError as error:
        return Failure(f"it is not valid Stan: {error}")
    except StanchionError as error:
        return [stopped(str(error))]
    except Exception as error:
        return Failure(repr(error))
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)


def _require_valid_lowering(program: Program) -> None:
    """A rewrite that is not Stan would otherwise pass for a refusal or a rejection."""
    check_syntax(program)
    translate(lowered(program).source.text, True)


def _evaluation(density: EmbeddedDensity, points: Array) -> Evaluation:
    handle, columns = density.handle, density.handle.columns()
    table = np.column_stack(density.gradient(points))
    LIBRARY.stanli_wa_seed_chain(ctypes.c_void_p(handle.address), SEED, 1)  # As CmdStan seeds them.
    rows = handle.rows(points, len(columns))
    outputs = [None if np.isnan(row[0]) else dict(zip(columns, row.tolist(), strict=True)) for row in rows]
    return Evaluation(points, table, outputs)
