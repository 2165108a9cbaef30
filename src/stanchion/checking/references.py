"""Gathering every independent answer that can be had for a fit.

The budget's seconds become counts of evaluations, by a guess at their cost. The clock only aborts.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from stanchion.checking.compilers import Compilers
from stanchion.checking.densities import ReferenceDensity, compare_densities
from stanchion.checking.marginals import Method, converged_marginals, exact_marginals, sampled_marginals
from stanchion.core.budget import Budget, OutOfTimeError
from stanchion.core.density import BudgetedDensity, Density
from stanchion.core.errors import InputError, StanchionError, UnsupportedError
from stanchion.core.monitor import Monitor
from stanchion.core.settings import KernelSettings
from stanchion.core.streams import method_seed
from stanchion.data.problem import Problem
from stanchion.diagnostics.diagnosis import Hints
from stanchion.engines.selection import open_density, without_build
from stanchion.language.builtins import builtin_name
from stanchion.language.external import external_functions
from stanchion.language.rewriting import density_only
from stanchion.nuts.pipeline import sample
from stanchion.nuts.posterior import Posterior
from stanchion.nuts.request import Request
from stanchion.samplers.gibbs import Gibbs
from stanchion.samplers.metropolis import MOST_DIMENSIONS, Metropolis
from stanchion.samplers.user_functions import Target
from stanchion.samplers.variables import UNNAMED, Variables

METROPOLIS, NUTS, QUADRATURE, EXACT = "Metropolis", "NUTS", "quadrature", "exact"
HANDWRITTEN, ENGINES = "your density", "both engines"
WRONG_DENSITY = "It would have run on the embedded engine's density."
NO_DRAWS = "Metropolis ran out of time before it had any draws to show."
# The effective sample size to aim at, and that for Metropolis with plenty of room in the budget.
LEAST_ESS, MOST_ESS = 6000, 10_000
METROPOLIS_CHAINS, DISCRETE_CHAINS = 12, 4
USUAL_EVALUATIONS, MOST_EXPLORATION = 20_000, 24_000
# The least with which Metropolis has been seen to converge, for each squared dimension.
EVALUATIONS_PER_SQUARE = 8
# The usual cost of quadrature in one and two dimensions.
QUADRATURE_EVALUATIONS = {1: 15_000, 2: 90_000}


@dataclass(eq=False)
class References:
    """What the fit `posterior` is set beside, with `seconds` of work planned for each method.

    Attributes:
        methods: The methods that gave a trustworthy answer, by name, without the fit itself.
        skipped: Why each other method could not run.
        conflicts: A sentence for each pair of log densities that differ, and `suspects` the elements at fault.
        notes: Further sentences, which do not bear on the verdict.
    """

    posterior: Posterior
    seed: int
    seconds: float
    methods: dict[str, Method] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)
    conflicts: list[str] = field(default_factory=list)
    suspects: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    compilers: Compilers = field(default_factory=Compilers)

    @contextmanager
    def attempt(self, *names: str, mistakes: bool = False) -> Iterator[None]:
        """Record why these methods failed. With `mistakes`, a fault in the user's own input is raised."""
        try:
            yield
        except StanchionError as error:
            if mistakes and isinstance(error, InputError):
                raise
            advice = " A larger timeout= may help." if isinstance(error, OutOfTimeError) else ""
            self.skipped |= dict.fromkeys(names, f"{error}{advice}")

    def gather(self, target: Target | None, own: Target | None, monitor: Monitor) -> None:
        """`target` is the Python density that was sampled, and `own` the one that the user gave to the check."""
        self._monitor, problem = monitor, self.posterior.problem
        by_metropolis = self.posterior.settings.sampler == "metropolis"
        name = f"fresh {METROPOLIS}" if by_metropolis else METROPOLIS

        fitted = None
        if problem:
            with self.attempt(NUTS if by_metropolis else name, QUADRATURE, ENGINES):
                fitted = self._program_density(problem)
        elif not (target and target.log_density):
            self.skipped[name] = "This fit has draws but no density. Pass one as log_density=."
            target = None
        discrete = [variable for variable, x in self.posterior.parameter_draws.items() if x.dtype.kind != "f"]
        if not problem and (discrete or not (target or own)):
            self.skipped[QUADRATURE] = "It needs a density of continuous variables."
            for method, given in (name, target), (HANDWRITTEN, own):
                if given:
                    with self.attempt(method, mistakes=given is own):
                        self._metropolis_by_blocks(method, given, discrete)
            return
        if target:
            with self.attempt(name):
                fitted = ReferenceDensity.of_function(target)
        handwritten = self._handwritten(own, fitted) if own else None
        if problem:
            self._builtin(problem)
        if (first := fitted or handwritten) and QUADRATURE not in self.skipped:
            with self.attempt(QUADRATURE):
                self._quadrature(first)
        if problem and fitted:
            self._on_program(problem, fitted, name, 0.5 if own else 0.9)
        elif fitted:
            with self.attempt(name):
                self._metropolis(name, fitted, 0.5 if own else 0.9)
        if handwritten:
            with self.attempt(HANDWRITTEN):
                self._metropolis(HANDWRITTEN, handwritten, 0.9)

    def _program_density(self, problem: Problem) -> ReferenceDensity:
        """The embedded engine's or, if that differs from it at the fit's draws, CmdStan's."""
        if external_functions(problem.program):
            raise UnsupportedError("Only CmdStan can run a program with external C++.")
        plain = ReferenceDensity.of_program(problem, open_density(problem, self._monitor))
        if ENGINES not in self.skipped:
            with self.attempt(ENGINES):
                self.compilers.compare_at_draws(self.posterior, plain, self._monitor)
        self.compilers.compare_with_record(problem, self.posterior, self._monitor)
        if not (sound := self.compilers.sound(plain)):
            raise UnsupportedError(WRONG_DENSITY)
        return sound

    def _on_program(self, problem: Problem, fitted: ReferenceDensity, name: str, share_of_time: float) -> None:
        """Only quadrature takes batches large enough for CmdStan's density, which needs a process for each."""
        by_metropolis = self.posterior.settings.sampler == "metropolis"
        if not self.compilers.differ:
            if by_metropolis:
                with self.attempt(NUTS):
                    self._nuts(problem)
            if NUTS not in self.methods:
                with self.attempt(name):
                    self._metropolis(name, self._fast_if_needed(fitted), share_of_time)
        with self.attempt(ENGINES):
            if self.compilers.compare_where_explored():
                self.methods = {method: found for method, found in self.methods.items() if EXACT in method}
                with self.attempt(QUADRATURE):
                    self._quadrature(self.compilers.sound(fitted) or fitted)
        if self.compilers.differ:
            self.skipped[NUTS if by_metropolis else name] = WRONG_DENSITY

    def _handwritten(self, own: Target, fitted: ReferenceDensity | None) -> ReferenceDensity | None:
        """The user's density, once it has been compared with the fit's."""
        with self.attempt(HANDWRITTEN, mistakes=True):
            if problem := self.posterior.problem:
                handwritten = ReferenceDensity.handwritten(problem, own, self._monitor)
                if fitted:
                    self._compare({"the program": fitted.density, "your function": handwritten.density}, handwritten)
            else:
                handwritten = ReferenceDensity.of_function(own)
                if fitted:
                    with self.attempt("both densities", mistakes=True):
                        self._compare({"the fit": fitted.density, "your function": handwritten.density}, fitted)
            return handwritten
        return None

    def _compare(self, pair: Mapping[str, Density], scale: ReferenceDensity) -> bool:
        """Whether two densities agree at draws of the fit, which `scale` unconstrains."""
        agree, sentence, suspects = compare_densities(pair, scale.spread_points(self.posterior), self.posterior.labels)
        (self.notes if agree else self.conflicts).append(sentence)
        self.suspects += suspects
        return agree

    def _builtin(self, problem: Problem) -> None:
        if name := builtin_name(problem.program.source):
            from stanchion.exact.builtin import posterior_of

            with self.attempt(method := f"built-in {EXACT}" if EXACT in self.methods else EXACT):
                self.methods[method] = exact_marginals(self.posterior, posterior_of(name, problem.data.values))

    def _affordable(self, cost: float, dim: int) -> int:
        """The evaluations that fit, at `cost` microseconds each and the sampler's own work on top."""
        return int(1e6 * self.seconds / (cost + 2 + 0.12 * dim))

    def _too_costly(self, need: str, affordable: int) -> UnsupportedError:
        return UnsupportedError(f"{need} evaluations, and a budget of {self.seconds:g} s allows about {affordable:,}.")

    def _quadrature(self, reference: ReferenceDensity) -> None:
        if (dim := reference.density.dim) not in QUADRATURE_EVALUATIONS:
            raise UnsupportedError(f"It needs one or two parameters, and there are {dim:,}.")
        if (affordable := self._affordable(reference.cost, 0)) < QUADRATURE_EVALUATIONS[dim] / 2:
            raise self._too_costly(f"It needs about {QUADRATURE_EVALUATIONS[dim]:,}", affordable)
        from stanchion.exact.quadrature import quadrature

        self._monitor.stage("Checking with quadrature")
        posterior, parameters = self.posterior, self.posterior.parameter_draws
        hints = np.vstack([reference.spread_points(posterior)[::6], reference.mode_points(posterior)])
        integral = quadrature(
            BudgetedDensity(reference.density, Budget()),  # For its fence alone.
            hints=np.clip(hints, -1e99, 1e99),
            magnitudes=reference.magnitudes,
            max_evaluations=3 * affordable,
            budget=self._monitor.budget.share(0.4),
        )
        marginals = {name: integral.marginals[name] for name, draws in parameters.items() if draws.size}
        constants = {
            name for name, x in sampled_marginals(posterior, parameters, posterior.labels).items() if x.constant
        }
        self.methods[QUADRATURE] = exact_marginals(posterior, marginals, constants)

    def _nuts(self, problem: Problem) -> None:
        """A second Metropolis run would share the faults of the first."""
        problem = without_build(problem.variant(density_only(problem.program)))
        posterior = sample(problem, Request(target_ess=LEAST_ESS), self._monitor)
        self.methods[NUTS] = converged_marginals(posterior, posterior.labels)

    def _fast_if_needed(self, reference: ReferenceDensity) -> ReferenceDensity:
        """A costly program is sampled with fast math, which may reduce the data, once that is seen to be right."""
        problem, dim = self.posterior.problem, reference.density.dim
        if not problem or dim > MOST_DIMENSIONS or self._affordable(reference.cost, dim) >= _least_evaluations(dim):
            return reference
        fast = ReferenceDensity.of_program(problem, open_density(problem, self._monitor, fast_math=True))
        agree = self._compare({"the program": reference.density, "its fast form": fast.density}, reference)
        return fast if agree else reference

    def _metropolis(self, name: str, reference: ReferenceDensity, share_of_time: float) -> None:
        dim = reference.density.dim
        affordable, least = self._affordable(reference.cost, dim), _least_evaluations(dim)
        if (needed := EVALUATIONS_PER_SQUARE * dim**2) > max(affordable, least):
            raise self._too_costly(f"{dim:,} parameters need at least {needed:,}", affordable)
        self._monitor.stage(f"Checking with {name}")
        # The tempered search gets some of what a usual run leaves over.
        exploration = min(max(0, affordable - USUAL_EVALUATIONS) // 4, MOST_EXPLORATION)
        self._sample(
            name,
            Metropolis(reference.density),
            starts=reference.mode_points(self.posterior),
            magnitudes=reference.magnitudes,
            exploration=exploration,
            budget=self._monitor.budget.share(share_of_time, max(affordable - exploration, least)),
            **reference_lengths(float(np.clip(affordable / 20, LEAST_ESS, MOST_ESS))),
        )

    def _metropolis_by_blocks(self, name: str, target: Target, discrete: list[str]) -> None:
        """Metropolis steps on the joint density, with none of the user's conditionals or proposals.

        There is no search among discrete values, so the chains start at the user's start and at draws of the fit.
        """
        variables, budget = Variables(target.init, target.bounds, discrete), self._monitor.budget.share(0.9)

        def log_density(values: dict[str, Any]) -> Any:
            if budget.out_of_time:
                raise OutOfTimeError(NO_DRAWS)
            assert target.log_density
            return target.log_density(values if variables.named else values[UNNAMED])

        draws = self.posterior.parameter_draws
        ends = [{key: x[chain % len(x), -1] for key, x in draws.items()} for chain in range(1, DISCRETE_CHAINS)]
        bounds: Any = target.bounds if variables.named or target.bounds is None else {UNNAMED: target.bounds}
        starts = [variables.unpack(variables.starts[0]), *ends] * (8 if target.vectorized else 1)
        self._sample(name, Gibbs({}, Target(log_density, starts, target.vectorized, bounds, discrete)), budget=budget)

    def _sample(self, name: str, sampler: Metropolis | Gibbs, **options: Any) -> None:
        try:
            run = sampler.sample(seed=method_seed(self.seed, name), **options)
        except OutOfTimeError:
            raise OutOfTimeError(NO_DRAWS) from None
        labels = self.posterior.labels
        self.methods[name] = converged_marginals(Posterior.of(run, hints=Hints(labels.element_names)), labels)
        if isinstance(run.settings, KernelSettings) and run.settings.stopped == "deadline":
            self.notes.append(f"The time limit cut the run of {name} short, so it may differ next time.")


def reference_lengths(ess: float = LEAST_ESS) -> dict[str, Any]:
    """The options with which Metropolis reaches this effective sample size in the fewest evaluations."""
    return {"chains": METROPOLIS_CHAINS, "ess": ess, "usual_draws": int(1.6 * ess / METROPOLIS_CHAINS)}


def _least_evaluations(dim: int) -> int:
    """With fewer, Metropolis seldom converges, however much each one costs."""
    return min(8000 + 800 * dim, USUAL_EVALUATIONS)
