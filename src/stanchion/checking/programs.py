"""The independent answers for a fit of a Stan program."""

from contextlib import closing

from stanchion.checking.budget import PYTHON_COST, VECTORIZED_COST, least_evaluations
from stanchion.checking.densities import Handwritten, compare_densities
from stanchion.checking.methods import Evidence, UnavailableError, laws, sound
from stanchion.checking.references import EXACT, HANDWRITTEN, METROPOLIS, QUADRATURE, References, Subject
from stanchion.core.budget import Budget
from stanchion.core.density import Density
from stanchion.core.monitor import Monitor
from stanchion.core.settings import StanSettings
from stanchion.data.problem import Problem
from stanchion.engines.cost import gradient_cost
from stanchion.engines.embedded.density import EmbeddedDensity
from stanchion.engines.selection import compile_program, open_density, without_build
from stanchion.language.builtins import builtin_name
from stanchion.language.rewriting import density_only, transforms_only
from stanchion.nuts.modes.starts import reach_of
from stanchion.nuts.pipeline import sample
from stanchion.nuts.request import Request
from stanchion.samplers.metropolis import MOST_DIMENSIONS
from stanchion.samplers.python_density import Target

ENGINES = "both engines"
NUTS_ESS = 6000


def build(problem: Problem, evidence: Evidence, progress: bool | None) -> None:
    """Compile before the clock starts."""
    with evidence.attempt(ENGINES), Monitor(progress) as monitor:
        compile_program("cmdstan", problem.program, monitor)


class ProgramReferences:
    def __init__(self, references: References, problem: Problem) -> None:
        self.references, self.problem = references, problem
        self.evidence, self.labels = references.evidence, problem.data.labels
        self.magnitudes = reach_of(problem).magnitudes

    def gather(self, own: Target | None) -> None:
        """`own` is the user's hand-written density."""
        references, evidence, problem = self.references, self.evidence, self.problem
        by_nuts = isinstance(references.posterior.settings, StanSettings)
        subject = None
        with evidence.attempt(METROPOLIS if by_nuts else "NUTS", QUADRATURE, ENGINES):
            subject = self._subject(open_density(problem, references.monitor))
        handwritten = None
        if own:
            with evidence.attempt(HANDWRITTEN, mistakes=True):
                handwritten = self._handwritten(own, subject)
        self._built_in()
        if subject:
            if ENGINES not in evidence.skipped:
                with evidence.attempt(ENGINES):
                    self._compare_engines(subject)
            with evidence.attempt(QUADRATURE):
                references.quadrature(subject)
            if not by_nuts:
                with evidence.attempt("NUTS"):
                    self._nuts()
            if "NUTS" not in evidence.methods:
                with evidence.attempt(name := METROPOLIS if by_nuts else f"fresh {METROPOLIS}"):
                    references.metropolis(name, self._affordable(subject), 0.5 if own else 0.9)
        if handwritten:
            with evidence.attempt(HANDWRITTEN):
                references.metropolis(HANDWRITTEN, handwritten)

    def _subject(self, density: EmbeddedDensity) -> Subject:
        density.budget = Budget(deadline=self.references.budget.deadline() + 0.1)  # Just after the monitor gives up.
        return Subject(
            density, gradient_cost(self.problem.program, self.problem.data), self.magnitudes, density.unconstrain
        )

    def _compare(self, pair: dict[str, Density], subject: Subject) -> None:
        compare_densities(self.evidence, pair, self.references.points(subject), self.labels)

    def _built_in(self) -> None:
        if name := builtin_name(self.problem.program.source):
            from stanchion.exact.builtin import posterior_of

            with self.evidence.attempt(method := f"built-in {EXACT}" if EXACT in self.evidence.methods else EXACT):
                self.evidence.methods[method] = laws(
                    self.references.posterior, posterior_of(name, self.problem.data.values)
                )

    def _compare_engines(self, subject: Subject) -> None:
        from stanchion.engines.cmdstan.building import is_built
        from stanchion.engines.cmdstan.toolchain import find_toolchain

        problem = self.problem
        if not (toolchain := find_toolchain()):
            raise UnavailableError("CmdStan is not installed.")
        if not is_built(problem.program.source, toolchain):
            raise UnavailableError("CmdStan has not compiled this program. Pass compile=True to wait for it.")
        from stanchion.engines.cmdstan.engine import CmdStanEngine

        with closing(CmdStanEngine(problem, self.references.monitor)) as engine:
            self._compare({"the embedded engine": subject.density, "CmdStan": engine.own_density()}, subject)

    def _affordable(self, subject: Subject) -> Subject:
        """A costly density is sampled with fast math, which may reduce the data, once that is seen to be right."""
        problem, references, dim = self.problem, self.references, subject.density.dim
        if dim > MOST_DIMENSIONS or references.budget.evaluations(subject.cost, dim) >= least_evaluations(dim):
            return subject
        fast = EmbeddedDensity(problem.variant(density_only(problem.program)), references.monitor)
        before = len(self.evidence.conflicts)
        self._compare({"the program": subject.density, "its fast form": fast}, subject)
        return self._subject(fast) if len(self.evidence.conflicts) == before else subject

    def _nuts(self) -> None:
        """A second Metropolis run would share the faults of the first."""
        problem = without_build(self.problem.variant(density_only(self.problem.program)))
        posterior = sample(problem, Request(target_ess=NUTS_ESS), self.references.monitor)
        self.evidence.methods["NUTS"] = sound(posterior, self.labels)

    def _handwritten(self, own: Target, subject: Subject | None) -> Subject:
        problem = self.problem
        transforms = EmbeddedDensity(problem.variant(transforms_only(problem.program)), self.references.monitor)
        assert own.log_density
        density = Handwritten(own.log_density, own.init, own.vectorized, transforms)
        cost = 3 + (VECTORIZED_COST if own.vectorized else PYTHON_COST)
        handwritten = Subject(density, cost, self.magnitudes, transforms.unconstrain)
        if subject:
            self._compare({"the program": subject.density, "your function": density}, handwritten)
        return handwritten
