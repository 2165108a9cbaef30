"""Metropolis on a `Density`: search for the modes, start chains around them, and hand over to the driver."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator

from stanchion.core.arrays import Array
from stanchion.core.budget import Budget
from stanchion.core.density import BudgetedDensity, Density
from stanchion.core.errors import ComputationError, InputError, LimitError, require_known
from stanchion.core.run import Run
from stanchion.core.settings import MetropolisSettings
from stanchion.core.streams import settled_seed, stream
from stanchion.samplers.adaptation import FIRST_MIXES, MetropolisTuner, MetropolisTuning
from stanchion.samplers.driver import Driver, Schedule
from stanchion.samplers.kernels import Proposer, State, walk_scale
from stanchion.samplers.laplace import LaplacePeak, measure
from stanchion.samplers.mixture import StudentMixture
from stanchion.samplers.mode_search import ModeSearch, as_mixture
from stanchion.samplers.proposal import FittedProposal
from stanchion.samplers.tempering import FIRST_RUNGS, first_rungs
from stanchion.samplers.transforms import Shears
from stanchion.samplers.user_functions import OwnProposal, ProposalDensity, ProposalFunction, PythonDensity, Target
from stanchion.samplers.variables import Variables

# What users may set. docs/samplers.md describes each.
OPTIONS = (
    "chains", "draws", "proposal", "proposal_density", "save_warmup", "search", "seed", "steps", "tempering",
    "thin", "warmup",
)  # fmt: skip
MOST_DIMENSIONS = 1000
CHAINS = 8
# One call of a vectorised density costs about the same for this many points as for one.
VECTORIZED_CHAINS = 64
LEAST_REACH = 1e3
EVALUATIONS_PER_CHAIN = 60_000
SEARCH_SHARE = 0.3
START_WIDTH = 1.5
RUNAWAY = 1e80
# Beyond this, a parameter whose draws differ only in their last digits has met the grain of floating point.
GRAINY, GRAIN = 1e15, 1e-13


@dataclass(frozen=True)
class Metropolis:
    """A density and a proposal, ready to sample and to continue.

    A fit of a Stan program holds one with no `density`, and opens that afresh for each continuation.
    """

    density: Density | None = None
    proposal: str | ProposalFunction = "auto"
    proposal_density: ProposalDensity | None = None

    @property
    def target(self) -> Target | None:
        return self.density.target if isinstance(self.density, PythonDensity) else None

    @np.errstate(all="ignore")
    def sample(
        self,
        *,
        seed: int | None = None,
        tempering: bool = False,
        search: bool = True,
        starts: Array | None = None,
        magnitudes: Iterable[float] = (),
        exploration: int = 0,
        chains: int = CHAINS,
        **lengths: Any,
    ) -> Run:
        """`lengths` are those of a `Schedule`. If its budget counts evaluations, the run takes about so many.

        `starts` is (n, dim) on the density's own scale. The search climbs from these points as well as its own;
        without a search, the chains take them in turn. It reaches a few times the largest of `magnitudes`, and
        spends `exploration` more evaluations on its tempered run.
        """
        schedule, seed = Schedule(chains, **lengths), settled_seed(seed)
        chains, budget, rng = schedule.chains, schedule.budget, stream(seed)
        density, proposal = self._prepared(budget)
        schedule.require_room(density.dim)
        capped = budget.evaluations < math.inf
        given = np.empty((0, density.dim)) if starts is None else starts
        try:
            if search:
                reach = max([LEAST_REACH, *(3 * abs(size) for size in magnitudes if np.isfinite(size))])
                planned = budget.evaluations if capped else EVALUATIONS_PER_CHAIN * max(CHAINS, chains)
                mixture = as_mixture(ModeSearch(density, rng, reach, SEARCH_SHARE * planned, exploration).run(given))
                state = _dispersed(density, rng, mixture, chains)
            else:
                state = _as_given(density, rng, given, chains)
                peak = LaplacePeak(state.points[0], state.log_densities[0], np.eye(density.dim))
                mixture = as_mixture([peak if callable(proposal) else measure(density.log_density, peak, False)])
            if capped:
                schedule.most_steps = max(20, int(budget.left + exploration) // chains)
                schedule.usual_draws = min(schedule.usual_draws, schedule.most_steps // 2)
            tuning = _first_tuning(mixture, proposal, search)
            if tempering:
                tuning.rungs, state = first_rungs(density.dim), state.rows(np.tile(np.arange(chains), FIRST_RUNGS))
            tuner = MetropolisTuner(density, tuning, chains, proposal)
            run = Driver(tuner, schedule, rng, state).run("metropolis", seed)
        except np.linalg.LinAlgError as error:
            raise ComputationError(
                "The density has no finite width in some direction, so it may be improper. "
                "Give every parameter a proper prior."
            ) from error
        _require_no_runaway(run)
        kind = "own" if callable(proposal) else proposal
        run.settings = MetropolisSettings(
            **vars(run.settings), proposal=kind, tempering=bool(tempering), peaks=mixture.size, evaluations=budget.spent
        )
        return run

    def extend(self, run: Run, draws: int) -> Run:
        """The built-in proposals are restored from the run, but the user's own cannot be."""
        assert isinstance(run.settings, MetropolisSettings)
        if run.settings.proposal == "own" and not callable(self.proposal):
            raise InputError("These chains used a proposal of your own, which is needed to continue them.")
        density, proposal = self._prepared(Budget())
        return Driver.resume(MetropolisTuner(density, run.adaptation.tuning, run.chains, proposal), run, draws)

    def _prepared(self, budget: Budget) -> tuple[BudgetedDensity, str | Proposer]:
        """The density charged to `budget`, and the name of a built-in proposal or the user's own for a kernel."""
        density, proposal = self.density, self.proposal
        if not density or not density.dim:
            raise InputError("There are no parameters for Metropolis to sample.")
        if density.dim > MOST_DIMENSIONS:
            raise LimitError(f"Metropolis takes at most {MOST_DIMENSIONS:,} parameters, not {density.dim:,}.")
        charged = BudgetedDensity(density, budget)
        if not callable(proposal):
            require_known("proposal", [proposal], list(FIRST_MIXES))
            if self.proposal_density is not None:
                raise InputError("proposal_density needs a function for proposal.")
            return charged, proposal
        if isinstance(density, PythonDensity):
            return charged, OwnProposal(proposal, self.proposal_density, density.variables, density.target.vectorized)
        return charged, OwnProposal(proposal, self.proposal_density, Variables(np.zeros(density.dim)), False)


def _first_tuning(mixture: StudentMixture, proposal: str | Proposer, searched: bool) -> MetropolisTuning:
    if proposal == "auto" and not searched:
        proposal = "random_walk"  # Nothing is known yet to base a jump on.
    mix = (0, 0) if callable(proposal) else FIRST_MIXES[proposal]
    return MetropolisTuning(FittedProposal(Shears(), mixture), walk_scale(mixture.dim), mix, None)


def _require_no_runaway(run: Run) -> None:
    """Floating point makes every density proper, so chains could settle at its edge and seem to converge."""
    for name, values in run.draws.items():
        sizes = np.abs(values[:, -100:])
        least = sizes.min(axis=(0, 1))
        grainy = (least > GRAINY) & (sizes.max(axis=(0, 1)) <= least * (1 + GRAIN)) & (run.length > 10)
        if np.any(grainy | (np.mean(sizes > RUNAWAY, axis=(0, 1)) > 0.1)):
            raise ComputationError(
                f"{name} ran off to {sizes.max():.0e}, so the density may be improper. Give it a proper prior."
            )


def _dispersed(density: Density, rng: Generator, mixture: StudentMixture, chains: int) -> State:
    """Starts at every peak in turn, more spread out than the target, so that R-hat is a real test."""
    homes = np.arange(chains) % mixture.size
    noise = rng.standard_normal((chains, mixture.dim, 1))
    offsets = START_WIDTH * (mixture.factors[homes] @ noise)[:, :, 0]
    points = mixture.means[homes]
    log_densities = density.log_density(points)
    # A start far below its peak is off a cliff that the frame knows nothing of, so it is pulled in.
    floor = log_densities - START_WIDTH**2 * (2 * mixture.dim + 10)
    pending = np.arange(chains)
    for shrink in 0.5 ** np.arange(20):
        trials = points[pending] + shrink * offsets[pending]
        trial_log_densities = density.log_density(trials)
        fine = trial_log_densities > floor[pending]
        points[pending[fine]], log_densities[pending[fine]] = trials[fine], trial_log_densities[fine]
        if not (pending := pending[~fine]).size:
            break
    return State(points, log_densities)


def _as_given(density: Density, rng: Generator, given: Array, chains: int) -> State:
    """The given starts in turn or, failing those, Stan's: uniform on (-2, 2)."""
    points = given if len(given) else rng.uniform(-2, 2, (chains + 100, density.dim))
    log_densities = density.log_density(points)
    inside = np.flatnonzero(np.isfinite(log_densities))
    if not inside.size or inside.size < len(given):
        raise InputError("The density is zero where the chains start. Give initial values inside its support.")
    return State(points, log_densities).rows(np.resize(inside, chains))
