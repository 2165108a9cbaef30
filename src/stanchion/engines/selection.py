"""Choosing an engine, and opening it on a problem. No code outside this package tells the engines apart."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace

from stanchion.core.errors import unknown_name
from stanchion.core.monitor import Monitor
from stanchion.core.parallel import serial_algebra
from stanchion.data.problem import Problem
from stanchion.engines.embedded.density import EmbeddedDensity
from stanchion.engines.embedded.engine import EmbeddedEngine
from stanchion.engines.embedded.loading import check_syntax
from stanchion.engines.embedded.sizes import check_unevaluated_sizes
from stanchion.engines.protocol import Engine
from stanchion.language.program import Program
from stanchion.language.rewriting import density_only, without_model

ENGINES = ("auto", "cmdstan", "embedded")


def choose_engine(name: str) -> str:
    if name not in ENGINES:
        raise unknown_name("engine", name, ENGINES)
    if name != "auto":
        return name
    from stanchion.engines.cmdstan.toolchain import find_toolchain

    return "cmdstan" if find_toolchain() else "embedded"


def runnable(problem: Problem) -> Problem:
    """A fit made with CmdStan may be opened where there is only the embedded engine."""
    return replace(problem, engine=choose_engine("auto")) if problem.engine == "cmdstan" else problem


def without_build(problem: Problem) -> Problem:
    """The problem on the engine that needs no compiler, but may refuse it."""
    return replace(problem, engine="embedded")


def compile_program(engine: str, program: Program, monitor: Monitor) -> str | None:
    """Have Stan check and translate the program. Return the executable's path, if the engine makes one."""
    if engine == "embedded":
        check_syntax(program)
        return None
    from stanchion.engines.cmdstan.building import executable
    from stanchion.engines.cmdstan.toolchain import require_toolchain

    return str(executable(program.source, require_toolchain(), monitor))


@contextmanager
def open_engine(problem: Problem, monitor: Monitor) -> Iterator[Engine]:
    engine: Engine
    with serial_algebra:
        if problem.engine == "embedded":
            engine = EmbeddedEngine(problem, monitor)
        else:
            from stanchion.engines.cmdstan.engine import CmdStanEngine

            engine = CmdStanEngine(problem, monitor)
        with closing(engine):
            yield engine


def for_generating(problem: Problem) -> Problem:
    """stanli would unroll a model that is not needed, and hold new data against it. CmdStan's build is kept."""
    return problem.variant(without_model(problem.program)) if problem.engine == "embedded" else problem


def open_density(problem: Problem, monitor: Monitor | None = None) -> EmbeddedDensity:
    """The program's density in this process, computed term by term in the order that CmdStan uses."""
    check_unevaluated_sizes(problem.program, problem.data, problem.seed)
    return EmbeddedDensity(problem.variant(density_only(problem.program)), monitor or Monitor(), fast_math=False)
