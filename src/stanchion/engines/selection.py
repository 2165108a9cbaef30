"""Choosing an engine, and opening it on a problem. No code outside this package tells the engines apart."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace

from stanchion.core.density import Density
from stanchion.core.errors import ToolchainError, unknown_name
from stanchion.core.monitor import Monitor
from stanchion.core.parallel import serial_algebra
from stanchion.data.problem import Problem
from stanchion.engines.embedded.checked import CheckedDensity, StrictDensity
from stanchion.engines.embedded.density import EmbeddedDensity
from stanchion.engines.embedded.engine import EmbeddedEngine
from stanchion.engines.embedded.loading import check_syntax
from stanchion.engines.embedded.sizes import check_unevaluated_sizes
from stanchion.engines.protocol import BothDensities, Engine, StanDensity
from stanchion.language.external import external_functions, without_external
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
    """The problem on the engine that needs no compiler, but may refuse it. External C++ always needs one."""
    return problem if external_functions(problem.program) else replace(problem, engine="embedded")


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
    """For runs and generated quantities. Work that may use the engine's density goes through `on_engine`."""
    engine: Engine
    with serial_algebra:
        if problem.engine == "embedded":
            engine = EmbeddedEngine(problem, monitor)
        else:
            from stanchion.engines.cmdstan.engine import CmdStanEngine

            engine = CmdStanEngine(problem, monitor)
        with closing(engine):
            yield engine


def on_engine[Result](
    problem: Problem, monitor: Monitor, work: Callable[[Engine], Result]
) -> tuple[Result, tuple[str, ...]]:
    """Do `work`, and do it again if it rested on a wrong stand-in for CmdStan's density. That is among the repairs."""
    with open_engine(problem, monitor) as engine:
        if isinstance(engine, EmbeddedEngine):
            return work(engine), ()
        from stanchion.engines.cmdstan.engine import CmdStanEngine
        from stanchion.engines.cmdstan.retrying import checked

        assert isinstance(engine, CmdStanEngine)
        return checked(engine, lambda: work(engine))


def on_density[Result](
    problem: Problem, monitor: Monitor, work: Callable[[StanDensity], Result]
) -> tuple[Result, tuple[str, ...]]:
    """As `on_engine`, for work on the density alone. The result may keep the density."""
    if problem.engine == "embedded":
        return work(open_density(problem, monitor, strict=True)), ()
    from stanchion.engines.cmdstan.engine import CmdStanEngine
    from stanchion.engines.cmdstan.retrying import checked

    engine = CmdStanEngine(problem, monitor, for_nuts=False)
    return checked(engine, lambda: work(engine.density()))


def lasting_density(problem: Problem) -> Density:
    """The density, for work that is not ours."""
    if problem.engine == "embedded":
        return open_density(problem, strict=True)
    from stanchion.engines.cmdstan.engine import CmdStanEngine
    from stanchion.engines.cmdstan.retrying import LastingDensity

    return LastingDensity(CmdStanEngine(problem, Monitor(), for_nuts=False))


def for_generating(problem: Problem) -> Problem:
    """stanli would unroll a model that is not needed, and hold new data against it. CmdStan's build is kept."""
    return problem.variant(without_model(problem.program)) if problem.engine == "embedded" else problem


def open_density(
    problem: Problem, monitor: Monitor | None = None, fast_math: bool = False, strict: bool = False
) -> EmbeddedDensity:
    """stanli's density, whatever the problem's engine. Without `fast_math`, terms are summed in CmdStan's order.

    Unless it is `strict`, a point at which an index is out of range counts as rejected.
    """
    monitor = monitor or Monitor()
    check_unevaluated_sizes(problem, monitor)
    kind = StrictDensity if strict else CheckedDensity
    return kind(problem.variant(density_only(problem.program)), monitor, fast_math)


def jacobian_density(problem: Problem, monitor: Monitor) -> EmbeddedDensity:
    """The program with no model, whose log density is the log Jacobian alone."""
    return EmbeddedDensity(problem.variant(transforms_only(without_external(problem.program))), monitor)


def compile_density(problem: Problem, monitor: Monitor) -> None:
    """Wait for the build that `both_densities` needs."""
    compile_program("cmdstan", problem.program, monitor)


def is_compiled(problem: Problem) -> bool:
    """Whether the problem's draws are CmdStan's, which owe nothing to `open_density`."""
    return problem.engine == "cmdstan"


def both_densities(problem: Problem, monitor: Monitor) -> BothDensities:
    """stanli's density as `open_density` gives it, and CmdStan's own. This never waits for a build."""
    from stanchion.engines.cmdstan.building import is_built
    from stanchion.engines.cmdstan.density import CmdStanDensity
    from stanchion.engines.cmdstan.executable import Executable
    from stanchion.engines.cmdstan.stand_in import StandIn
    from stanchion.engines.cmdstan.toolchain import find_toolchain

    if not (toolchain := find_toolchain()):
        raise ToolchainError("CmdStan is not installed.")
    if not is_built(problem.program.source, toolchain):
        raise ToolchainError("CmdStan has not compiled this program. Pass compile=True to wait for it.")
    executable = Executable(problem, toolchain, monitor)
    compiled = CmdStanDensity(executable)
    return BothDensities(StandIn(executable, False), compiled, compiled.bounds_difference(compiled.transforms))
