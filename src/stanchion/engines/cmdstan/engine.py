"""NUTS and generated quantities on CmdStan."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from stanchion.core.arrays import Array
from stanchion.core.errors import InputError, LimitError, ProgramError, UnsupportedError
from stanchion.core.limits import require_room_for_draws
from stanchion.core.monitor import Monitor
from stanchion.core.run import Run
from stanchion.data.layout import Layout
from stanchion.data.problem import Problem
from stanchion.engines.bfgs import Known, ascend
from stanchion.engines.cmdstan.density import CmdStanDensity, initial_values
from stanchion.engines.cmdstan.executable import Executable
from stanchion.engines.cmdstan.generation import generate
from stanchion.engines.cmdstan.sampling import Inits, sample
from stanchion.engines.cmdstan.stand_in import StandIn, StrictStandIn
from stanchion.engines.cmdstan.toolchain import require_toolchain
from stanchion.engines.embedded.loading import check_syntax
from stanchion.engines.embedded.sampling import pilot
from stanchion.engines.protocol import ChainError, Plan, Trace, as_run
from stanchion.language.external import external_functions, without_external
from stanchion.language.loops import longest_loop
from stanchion.language.program import PARAMETERS
from stanchion.language.rewriting import density_only, without_empty_draws

# Past these, stanli may load or differentiate far more slowly than CmdStan would.
LONGEST_EMBEDDED_LOOP = 100_000
LONGEST_EMBEDDED_BRANCHING_LOOP = 200


class CmdStanEngine:
    """stanli stands in for the density where it can. Whoever uses that must call `dismiss_wrong_stand_in` afterwards.

    Without `for_nuts`, the density is the whole work: it takes no fast math, and is not there to save time alone.
    """

    build_seconds = 10.0

    def __init__(self, problem: Problem, monitor: Monitor, for_nuts: bool = True) -> None:
        self.problem, self.monitor, self._for_nuts = problem, monitor, for_nuts
        # Only a run draws anything, and the program as written has been built already.
        safe = problem.variant(without_empty_draws(problem.program, problem.constants)) if for_nuts else problem
        self._executable = Executable(safe, require_toolchain(), monitor)
        self._variants: list[CmdStanEngine] = []
        self._density: StandIn | CmdStanDensity | None = None
        self._allows_stand_in, self._has_sampled = True, False

    def density(self) -> StandIn | CmdStanDensity:
        self._density = self._density or self._stand_in() or self.own_density()
        return self._density

    def own_density(self) -> CmdStanDensity:
        """The density as the compiled program computes it."""
        try:
            # The survey goes where no chain would, so a fault that it alone meets does not stop a fit.
            density = CmdStanDensity(self._executable, strict=not self._for_nuts, for_starts=self._for_nuts)
        except (InputError, ProgramError) as error:
            raise UnsupportedError(str(error), str(error)) from None
        if difference := density.bounds_difference(density.transforms):
            reason = f"the embedded engine is needed to constrain a point for CmdStan, and {difference}"
            raise UnsupportedError(
                f"The density of {self.problem.program.source.name} is not to be had: {reason}.", reason
            )
        return density

    def _stand_in(self) -> StandIn | None:
        """stanli's density, where it is sure to be quick."""
        program, constants = density_only(self.problem.program), self.problem.constants
        if not self._allows_stand_in or external_functions(program):
            return None
        if self._for_nuts and (
            longest_loop(program, constants).iterations > LONGEST_EMBEDDED_LOOP
            or longest_loop(program, constants, branching=True).iterations > LONGEST_EMBEDDED_BRANCHING_LOOP
        ):
            return None
        try:
            density = (StandIn if self._for_nuts else StrictStandIn)(self._executable, fast_math=self._for_nuts)
        except (UnsupportedError, InputError, ProgramError, LimitError):  # If the data are at fault, CmdStan says so.
            self.monitor.tick()
            return None
        return None if self._for_nuts and density.handle.is_interpreted else density

    def dismiss_wrong_stand_in(self) -> str | None:
        """If stanli's answers so far differ from CmdStan's, say how, and do without it from now on."""
        if difference := self._stand_in_difference():
            self._allows_stand_in, self._density = False, None
            self._close_variants()
        return difference

    def _stand_in_difference(self) -> str | None:
        for engine in self._family():
            if not isinstance(density := engine._density, StandIn):
                continue
            # A variant that led to no draws has not been built, and has decided nothing but the tuning.
            mattered = engine is self or any(member._has_sampled for member in engine._family())
            if difference := density.failure or (mattered and density.difference()):
                return difference
        return None

    def _family(self) -> Iterator["CmdStanEngine"]:
        """This engine, its variants, and theirs."""
        yield self
        for variant in self._variants:
            yield from variant._family()

    def maximise(self, starts: Array, iterations: int, known: Known | None = None) -> Array:
        ends = ascend((density := self.density()).gradient, starts, iterations, known)
        if isinstance(density, StandIn):
            density.keep_decisive(ends)
        return ends

    def pilot(self, plan: Plan) -> Trace:
        if isinstance(density := self.density(), StandIn):
            with density.watched():
                trace = pilot(density, plan)
            density.keep_decisive(trace.points[:, -1])
            return trace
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
        self._has_sampled = True
        sampled = sample(self._executable, plan, self._inits(plan), simulate=simulate)
        variables = Layout(program, constants, program.outputs, sampled.columns).unpack(sampled.table)
        version = f"CmdStan {self._executable.toolchain.version}"
        run = as_run(self.problem, plan, sampled.trace, variables, version, sampled.rejections)
        run = replace(run, generation_failure=sampled.generation_failure)
        if sampled.failures:
            chain, outcome = sampled.failures[0]
            reason = self._executable.failure(outcome, f"Chain {chain}", always_named=True)
            error = ChainError(
                f"{reason} The {run.chains} of {plan.chains} chains that finished are in this error's `fit`."
            )
            error.run = run
            raise error
        if isinstance(self._density, StandIn) and not simulate:
            self._density.keep_draws(run)
        return run

    def _inits(self, plan: Plan) -> Inits:
        return plan.inits if plan.starts is None else initial_values(self.density(), plan.starts)

    def _require_room(self, chains: int, draws: int) -> None:
        require_room_for_draws(chains, draws, self.problem.program.width(self.problem.outputs, self.problem.constants))

    def generate(self, parameters: Mapping[str, Array], seed: int) -> dict[str, Array]:
        self._require_room(1, len(next(iter(parameters.values()))))
        return generate(self._executable, parameters, seed)

    def variant(self, problem: Problem) -> "CmdStanEngine":
        # A rewriting that Stan refuses should not cost a build to find out.
        check_syntax(without_external(problem.program))
        self._variants.append(variant := CmdStanEngine(problem, self.monitor))
        variant._allows_stand_in = self._allows_stand_in
        return variant

    def _close_variants(self) -> None:
        while self._variants:
            self._variants.pop().close()

    def close(self) -> None:
        self._close_variants()
        self._executable.scratch.cleanup()
