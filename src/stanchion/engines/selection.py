"""Choosing an engine, and opening it on a program and its data."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from stanchion.core.errors import unknown_name
from stanchion.core.monitor import Monitor
from stanchion.data.binding import Data
from stanchion.engines.embedded.density import EmbeddedDensity
from stanchion.engines.embedded.engine import EmbeddedEngine
from stanchion.engines.embedded.loading import check_syntax
from stanchion.engines.embedded.sizes import check_unevaluated_sizes
from stanchion.engines.protocol import Engine
from stanchion.language.program import Program
from stanchion.language.rewriting import density_only

ENGINES = ("auto", "cmdstan", "embedded")


def choose_engine(name: str) -> str:
    if name not in ENGINES:
        raise unknown_name("engine", name, ENGINES)
    if name != "auto":
        return name
    from stanchion.engines.cmdstan.toolchain import find_toolchain

    return "cmdstan" if find_toolchain() else "embedded"


def compile_program(engine: str, program: Program, monitor: Monitor) -> str | None:
    """Have Stan check and translate the program. Return the executable's path, if the engine makes one."""
    if engine == "embedded":
        check_syntax(program)
        return None
    from stanchion.engines.cmdstan.building import executable
    from stanchion.engines.cmdstan.toolchain import require_toolchain

    return str(executable(program.source, require_toolchain(), monitor))


@contextmanager
def open_engine(engine: str, program: Program, data: Data, seed: int, monitor: Monitor) -> Iterator[Engine]:
    opened: Engine
    if engine == "embedded":
        opened = EmbeddedEngine(program, data, seed, monitor)
    else:
        from stanchion.engines.cmdstan.engine import CmdStanEngine

        opened = CmdStanEngine(program, data, seed, monitor)
    with closing(opened):
        yield opened


def open_density(program: Program, data: Data, seed: int, monitor: Monitor | None = None) -> EmbeddedDensity:
    """The program's density in this process, computed term by term in the order that CmdStan uses."""
    check_unevaluated_sizes(program, data, seed)
    return EmbeddedDensity(density_only(program), data, seed, monitor or Monitor(), fast_math=False)
