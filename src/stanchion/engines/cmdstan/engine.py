"""NUTS and generated quantities on CmdStan."""

import math
from collections.abc import Mapping
from functools import cached_property

import numpy as np

from stanchion.core.arrays import Array
from stanchion.core.errors import InputError, UnsupportedError
from stanchion.core.limits import require_room_for_draws
from stanchion.core.monitor import Monitor
from stanchion.core.run import Run
from stanchion.engines.cmdstan import output
from stanchion.engines.cmdstan.density import CmdStanDensity, initial_values
from stanchion.engines.cmdstan.executable import Executable
from stanchion.engines.cmdstan.toolchain import require_toolchain
from stanchion.engines.embedded.density import EmbeddedDensity
from stanchion.engines.protocol import ChainError, Plan, as_run
from stanchion.program.data import Data
from stanchion.program.layout import Layout, column_names
from stanchion.program.loops import longest_loop
from stanchion.program.program import GENERATED, PARAMETERS, Program
from stanchion.program.rewriting import density_only, recomputing_transformed

# Past these, stanli may load or differentiate far more slowly than CmdStan would.
LONGEST_EMBEDDED_LOOP = 100_000
LONGEST_EMBEDDED_BRANCHING_LOOP = 200


class CmdStanEngine:
    name = "cmdstan"

    def __init__(self, program: Program, data: Data, seed: int, monitor: Monitor) -> None:
        self.program, self.data, self.seed, self.monitor = program, data, seed, monitor
        self._constants = program.constants(data.values)
        self._executable = Executable(program, data, seed, require_toolchain(), monitor)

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
        inits = plan.inits if plan.starts is None else initial_values(self._density, plan.starts)
        sampled = self._executable.sample(plan, inits)
        layout = Layout(self.program, self._constants, self.program.outputs, sampled.columns)
        version = f"CmdStan {self._executable.toolchain.version}"
        run = as_run(
            self,
            plan,
            sampled.trace,
            layout,
            sampled.table,
            engine_version=version,
            rejections=sampled.rejections,
        )
        for chain, outcome in sampled.failures.items():
            reason = self._executable.failure(outcome, f"Chain {chain + 1}")
            error = ChainError(
                f"{reason} The {run.chains} of {plan.chains} chains that finished are in this error's `fit`."
            )
            error.run = run
            raise error
        return run

    def _require_room(self, chains: int, draws: int) -> None:
        shapes = (self.program.shape(name, self._constants) for name in self.program.outputs)
        require_room_for_draws(chains, draws, sum(math.prod(size or 0 for size in shape) for shape in shapes))

    def generate(self, parameters: Mapping[str, Array], seed: int) -> dict[str, Array]:
        """One process takes all chains end to end: separate ones would each repeat the same random numbers."""
        count = len(next(iter(parameters.values())))
        self._require_room(1, count)
        columns = column_names(self.program, parameters)
        table = Layout(self.program, self._constants, self.program.names(PARAMETERS), columns).pack(parameters, count)
        program = recomputing_transformed(self.program)
        run = Executable(program, self.data, self.seed, self._executable.toolchain, self.monitor)
        with run.scratch:
            fitted, result = run.file(".csv"), run.file(".csv")
            np.savetxt(fitted, table, "%.17g", ",", header=",".join(columns), comments="# fitted parameters\n")
            (outcome,) = run.run(
                [run.command(run.path(), ["generate_quantities", f"fitted_params={fitted}"], result, seed)]
            )
            if outcome.status:
                raise run.failure(outcome, "CmdStan")
            columns = output.read_header(result)
            table = np.empty((count, len(columns)))
            output.read_into(result, (table, 0))
        return Layout(program, self._constants, program.names(GENERATED), columns).unpack(table)

    def close(self) -> None:
        self._executable.scratch.cleanup()
