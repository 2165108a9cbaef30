"""Running plans on one problem's engine, each on random streams that no other has had."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from stanchion.core.budget import Budget
from stanchion.core.errors import ComputationError, UnsupportedError
from stanchion.core.monitor import Monitor
from stanchion.core.run import Run
from stanchion.core.streams import ChainNumbers, stream
from stanchion.data.problem import Problem
from stanchion.engines.protocol import ChainError, Engine, KilledError, Plan, StanDensity, Trace
from stanchion.language.program import PARAMETERS
from stanchion.nuts.history import History
from stanchion.nuts.modes.laplace import Peak
from stanchion.nuts.reparameterise.warp import Warp
from stanchion.nuts.reparameterise.warping import Warping


@dataclass(frozen=True, eq=False)
class ModePlan:
    """How one mode is to be sampled.

    Attributes:
        peak: The mode's Gaussian, if one is known.
        warp: The coordinates that the plan's metric and step size are in, if not the program's own.
        fallback: What to run in the place of all plans, should the density defeat this one.
    """

    plan: Plan
    peak: Peak | None = None
    warp: Warp | None = None
    reason: str = ""
    fallback: "ModePlan | None" = None


class Runner:
    """`engine` is open on `problem.as_sampled()`. `budget` counts the gradients of all runs but the pilots."""

    def __init__(self, problem: Problem, engine: Engine, monitor: Monitor, history: History) -> None:
        self.problem, self.engine, self.monitor, self.history = problem, engine, monitor, history
        self.warping = Warping(engine)
        self.chain_numbers = ChainNumbers(history.unused_chain)
        self.rng = stream(problem.seed, history.unused_chain)
        self.budget = Budget()
        self.why_no_density = ""

    @cached_property
    def density(self) -> StanDensity | None:
        """None if there are no parameters, or the density cannot be evaluated point by point."""
        if not self.problem.program.names(PARAMETERS):
            return None
        try:
            density = self.engine.density()
        except UnsupportedError as error:
            self.why_no_density = error.reason
            return None
        return density if density.dim else None

    def pilot(self, plan: Plan, warp: Warp | None) -> Trace:
        return self.warping.pilot(replace(plan, first_chain=self.chain_numbers.take(plan.chains)), warp)

    def run(self, plans: Sequence[ModePlan]) -> list[tuple[Run, Peak | None]]:
        """Each mode's run, with its Gaussian."""
        try:
            # Modes are weighed on the unconstrained scale.
            runs = [(self._run(replace(p.plan, keep_unconstrained=len(plans) > 1), p.warp), p.peak) for p in plans]
        except ComputationError as error:
            if not (plans[0].fallback and defeated_by_density(error)):
                raise
            return self.run([plans[0].fallback])
        self.history.plans = self.history.plans or tuple(plan.reason for plan in plans if plan.reason)
        return runs

    def _run(self, plan: Plan, warp: Warp | None) -> Run:
        self.monitor.stage("Sampling", plan.chains * plan.iterations)
        run = self.warping.sample(replace(plan, first_chain=self.chain_numbers.take(plan.chains)), warp)
        if "n_steps" in run.stats:
            self.budget.spent += int(run.stats["n_steps"].mean() * plan.chains * plan.iterations)
        return run


def defeated_by_density(error: ComputationError) -> bool:
    """Whether a failure says something of the posterior, as the loss of a process does not."""
    return not isinstance(error, ChainError | KilledError)
