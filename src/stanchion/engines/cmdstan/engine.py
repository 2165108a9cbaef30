"""NUTS and generated quantities on CmdStan."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property

from stanchion.core.arrays import Array
from stanchion.core.errors import InputError, UnsupportedError
from stanchion.core.limits import require_room_for_draws
from stanchion.core.monitor import Monitor
from stanchion.core.run import Run
from stanchion.data.binding import Data
from stanchion.data.layout import Layout
from stanchion.engines.cmdstan.density import CmdStanDensity, initial_values
from stanchion.engines.cmdstan.executable import Executable
from stanchion.engines.cmdstan.generation import generate
from stanchion.engines.cmdstan.sampling import sample
from stanchion.engines.cmdstan.toolchain import require_toolchain
from stanchion.engines.embedded.density import EmbeddedDensity
from stanchion.engines.protocol import ChainError, Plan, as_run
from stanchion.language.loops import longest_loop
from stanchion.language.program import PARAMETERS, Program
from stanchion.language.rewriting import COPY_PREFIX, copying_transformed, density_only, without_empty_draws

# Past these, stanli may load or differentiate far more slowly than CmdStan would.
LONGEST_EMBEDDED_LOOP = 100_000
LONGEST_EMBEDDED_BRANCHING_LOOP = 200


class CmdStanEngine:
    name = "cmdstan"
    build_seconds = 10.0

    def __init__(self, program: Program, data: Data, seed: int, monitor: Monitor) -> None:
        self.program, self.data, self.seed, self.monitor = program, data, seed, monitor
        self._constants, self._parameters = program.constants(data.values), program.names(PARAMETERS)
        self._executable = Executable(
            without_empty_draws(program, self._constants), data, seed, require_toolchain(), monitor
        )
        self._variants: list[CmdStanEngine] = []

    def density(self) -> EmbeddedDensity | CmdStanDensity:
        return self._density

    def own_density(self) -> CmdStanDensity:
        """The density as the compiled program computes it."""
        return CmdStanDensity(self._executable)

    @cached_property
    def _density(self) -> EmbeddedDensity | CmdStanDensity:
        """stanli's where it is sure to be quick, since that needs no process for each batch."""
        program = density_only(self.program)
        try:
            if (
                longest_loop(program, self._constants).iterations <= LONGEST_EMBEDDED_LOOP
                and longest_loop(program, self._constants, branching=True).iterations <= LONGEST_EMBEDDED_BRANCHING_LOOP
            ):
                density = EmbeddedDensity(program, self.data, self.seed, self.monitor)
                if "interpreter" not in density.handle.warning:
                    return density
        except (UnsupportedError, InputError):
            pass  # If the data are at fault, CmdStan says so with the line.
        try:
            return self.own_density()
        except InputError as error:
            raise UnsupportedError(str(error)) from None

    def sample(self, plan: Plan) -> Run:
        self._require_room(plan.chains, plan.saved_warmup + plan.draws)
        if simulate := all(0 in self.program.shape(name, self._constants) for name in self._parameters):
            plan = replace(plan, save_warmup=False, inits=None)
        inits = plan.inits if plan.starts is None else initial_values(self._density, plan.starts)
        trace, columns, table, rejections, failures = sample(self._executable, plan, inits, simulate=simulate)
        layout = Layout(self.program, self._constants, self.program.outputs, columns)
        version = f"CmdStan {self._executable.toolchain.version}"
        run = as_run(self, plan, trace, layout, table, engine_version=version, rejections=rejections)
        for chain, outcome in failures.items():
            reason = self._executable.failure(outcome, f"Chain {chain + 1}")
            named = "" if str(reason).startswith("Chain") else f"Chain {chain + 1} failed. "
            error = ChainError(
                f"{named}{reason} The {run.chains} of {plan.chains} chains that finished are in this error's `fit`."
            )
            error.run = run
            raise error
        return run

    def _require_room(self, chains: int, draws: int) -> None:
        require_room_for_draws(chains, draws, self.program.width(self.program.outputs, self._constants))

    def generate(self, parameters: Mapping[str, Array], seed: int) -> dict[str, Array]:
        self._require_room(1, len(next(iter(parameters.values()))))
        program = copying_transformed(self._executable.program)
        run = Executable(program, self.data, self.seed, self._executable.toolchain, self.monitor)
        with run.scratch:
            return {name.removeprefix(COPY_PREFIX): x for name, x in generate(run, parameters, seed).items()}

    def variant(self, program: Program, data: Data) -> "CmdStanEngine":
        self._variants.append(CmdStanEngine(program, data, self.seed, self.monitor))
        return self._variants[-1]

    def close(self) -> None:
        for variant in self._variants:
            variant.close()
        self._executable.scratch.cleanup()
