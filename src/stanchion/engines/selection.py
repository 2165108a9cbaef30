"""Choosing an engine, and opening it on a problem. No code outside this package tells the engines apart."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace

from stanchion.core.density import Density
from stanchion.core.errors import ToolchainError, unknown_name
from stanchion.core.monitor import Monitor
from stanchion.core.parallel import serial_algebra
from stanchion.data.problem import Problem
from stanchion.engines.embedded.density import EmbeddedDensity
from stanchion.engines.embedded.engine import EmbeddedEngine
from stanchion.engines.embedded.loading import check_syntax
from stanchion.engines.embedded.sizes import check_unevaluated_sizes
from stanchion.engines.protocol import Engine
from stanchion.language.program import Program
from stanchion.language.rewriting import density_only, transforms_only, without_model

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


def open_density(problem: Problem, monitor: Monitor | None = None, fast_math: bool = False) -> EmbeddedDensity:
    """The program's density in this process. Without `fast_math`, terms are computed in the order that CmdStan uses."""
    monitor = monitor or Monitor()
    check_unevaluated_sizes(problem, monitor)
    return EmbeddedDensity(problem.variant(density_only(problem.program)), monitor, fast_math)


def jacobian_density(problem: Problem, monitor: Monitor) -> EmbeddedDensity:
    """The program with no model, whose log density is the log Jacobian alone."""
    return EmbeddedDensity(problem.variant(transforms_only(problem.program)), monitor)


def compile_density(problem: Problem, monitor: Monitor) -> None:
    """Wait for the build that `compiled_density` needs."""
    compile_program("cmdstan", problem.program, monitor)


@contextmanager
def compiled_density(problem: Problem, monitor: Monitor) -> Iterator[Density]:
    """CmdStan's own density, which shares no code with `open_density`. This never waits for a build."""
    from stanchion.engines.cmdstan.building import is_built
    from stanchion.engines.cmdstan.toolchain import find_toolchain

    if not (toolchain := find_toolchain()):
        raise ToolchainError("CmdStan is not installed.")
    if not is_built(problem.program.source, toolchain):
        raise ToolchainError("CmdStan has not compiled this program. Pass compile=True to wait for it.")
    from stanchion.engines.cmdstan.engine import CmdStanEngine

    with closing(CmdStanEngine(problem, monitor)) as engine:
        yield engine.own_density()
