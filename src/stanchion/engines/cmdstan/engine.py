"""NUTS and generated quantities on CmdStan."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

from stanchion.core.arrays import Array
from stanchion.core.errors import InputError, UnsupportedError
from stanchion.core.limits import require_room_for_draws
from stanchion.core.monitor import Monitor
from stanchion.core.run import Run
from stanchion.data.layout import Layout
from stanchion.data.problem import Problem
from stanchion.engines.bfgs import Known, ascend
from stanchion.engines.cmdstan.density import CmdStanDensity, initial_values
from stanchion.engines.cmdstan.executable import Executable
from stanchion.engines.cmdstan.generation import generate
from stanchion.engines.cmdstan.optimisation import maximise
from stanchion.engines.cmdstan.sampling import Inits, sample
from stanchion.engines.cmdstan.toolchain import require_toolchain
from stanchion.engines.embedded.density import EmbeddedDensity
from stanchion.engines.embedded.loading import check_syntax
from stanchion.engines.embedded.sampling import pilot
from stanchion.engines.protocol import ChainError, Plan, Trace, as_run
from stanchion.language.loops import longest_loop
from stanchion.language.program import PARAMETERS
from stanchion.language.rewriting import COPY_PREFIX, copying_transformed, density_only, without_empty_draws

# Past these, stanli may load or differentiate far more slowly than CmdStan would.
LONGEST_EMBEDDED_LOOP = 100_000
LONGEST_EMBEDDED_BRANCHING_LOOP = 200


class CmdStanEngine:
    build_seconds = 10.0

    def __init__(self, problem: Problem, monitor: Monitor) -> None:
        self.problem, self.monitor = problem, monitor
        safe = problem.variant(without_empty_draws(problem.program, problem.constants))
        self._executable = Executable(safe, require_toolchain(), monitor)
        self._variants: list[CmdStanEngine] = []

    def density(self) -> EmbeddedDensity | CmdStanDensity:
        return self._density

    def own_density(self) -> CmdStanDensity:
        """The density as the compiled program computes it."""
        return CmdStanDensity(self._executable)

    @cached_property
    def _density(self) -> EmbeddedDensity | CmdStanDensity:
        """stanli's where it is sure to be quick, since that needs no process for each batch."""
        program, constants = density_only(self.problem.program), self.problem.constants
        # If the data are at fault, CmdStan says so with the line.
        with suppress(UnsupportedError, InputError):
            if (
                longest_loop(program, constants).iterations <= LONGEST_EMBEDDED_LOOP
                and longest_loop(program, constants, branching=True).iterations <= LONGEST_EMBEDDED_BRANCHING_LOOP
            ):
                density = EmbeddedDensity(self.problem.variant(program), self.monitor)
                if not density.handle.is_interpreted:
                    return density
        try:
            return self.own_density()
        except InputError as error:
            raise UnsupportedError(str(error), str(error)) from None

    def maximise(self, starts: Array, iterations: int, known: Known | None = None) -> Array:
        if isinstance(self._density, EmbeddedDensity):
            return ascend(self._density.gradient, starts, iterations, known)
        return maximise(self._density, starts, iterations, known)

    def pilot(self, plan: Plan) -> Trace:
        if isinstance(self._density, EmbeddedDensity):
            return pilot(self._density, plan)
        sampled = sample(self._executable, replace(plan, keep_unconstrained=True), self._inits(plan), with_values=False)
        if sampled.failures:
            chain, outcome = sampled.failures[0]
            raise self._executable.failure(outcome, f"Warm-up chain {chain}")
        return sampled.trace

    def sample(self, plan: Plan) -> Run:
        program, constants = self.problem.program, self.problem.constants
        self._require_room(plan.chains, plan.saved_warmup + plan.draws)
        if simulate := all(0 in program.shape(name, constants) for name in program.names(PARAMETERS)):
            plan = replace(plan, save_warmup=False, inits=None)
        sampled = sample(self._executable, plan, self._inits(plan), simulate=simulate)
        variables = Layout(program, constants, program.outputs, sampled.columns).unpack(sampled.table)
        version = f"CmdStan {self._executable.toolchain.version}"
        run = as_run(self.problem, plan, sampled.trace, variables, version, sampled.rejections)
        if sampled.failures:
            chain, outcome = sampled.failures[0]
            reason = self._executable.failure(outcome, f"Chain {chain}", always_named=True)
            error = ChainError(
                f"{reason} The {run.chains} of {plan.chains} chains that finished are in this error's `fit`."
            )
            error.run = run
            raise error
        return run

    def _inits(self, plan: Plan) -> Inits:
        return plan.inits if plan.starts is None else initial_values(self._density, plan.starts)

    def _require_room(self, chains: int, draws: int) -> None:
        require_room_for_draws(chains, draws, self.problem.program.width(self.problem.outputs, self.problem.constants))

    def generate(self, parameters: Mapping[str, Array], seed: int) -> dict[str, Array]:
        self._require_room(1, len(next(iter(parameters.values()))))
        copying = self.problem.variant(copying_transformed(self._executable.program))
        executable = Executable(copying, self._executable.toolchain, self.monitor)
        with executable.scratch:
            return {name.removeprefix(COPY_PREFIX): x for name, x in generate(executable, parameters, seed).items()}

    def variant(self, problem: Problem) -> "CmdStanEngine":
        check_syntax(problem.program)  # A rewriting that Stan refuses should not cost a build to find out.
        self._variants.append(CmdStanEngine(problem, self.monitor))
        return self._variants[-1]

    def close(self) -> None:
        for variant in self._variants:
            variant.close()
        self._executable.scratch.cleanup()
