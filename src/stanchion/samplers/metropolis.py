"""Metropolis on a `Density`: search for the modes, start chains around them, and hand over to the driver."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.random import Generator

from stanchion.core.arguments import whole_number
from stanchion.core.arrays import Array
from stanchion.core.density import Density
from stanchion.core.errors import ComputationError, InputError, LimitError
from stanchion.core.run import Run
from stanchion.core.settings import MetropolisSettings
from stanchion.core.streams import settled_seed, stream
from stanchion.samplers.adaptive import FIXED_MIXES, Adaptive
from stanchion.samplers.climbing import Peak, measure
from stanchion.samplers.driver import Plan, drive, resume
from stanchion.samplers.kernels import Proposer, State
from stanchion.samplers.layout import Layout
from stanchion.samplers.meter import Meter
from stanchion.samplers.mixture import Mixture
from stanchion.samplers.own_proposal import ProposalDensity, ProposalFunction, chosen_proposal
from stanchion.samplers.search import Search, as_mixture
from stanchion.samplers.tempering import FIRST_RUNGS

MOST_DIMENSIONS = 1000
CHAINS = 8
REFERENCE_CHAINS = 12
LEAST_REACH = 1e3
EVALUATIONS_PER_CHAIN = 60_000
SEARCH_SHARE = 0.3
START_WIDTH = 1.5
RUNAWAY = 1e80
# Beyond this, a parameter whose draws differ only in their last digits has met the grain of floating point.
GRAINY, GRAIN = 1e15, 1e-13


def sample_density(
    density: Density,
    *,
    seed: int | None = None,
    chains: int = CHAINS,
    warmup: int | None = None,
    draws: int | None = None,
    thin: int = 1,
    steps: int | None = None,
    save_warmup: bool = False,
    proposal: str | ProposalFunction = "auto",
    proposal_density: ProposalDensity | None = None,
    tempering: bool = False,
    search: bool = True,
    starts: Array | None = None,
    magnitudes: Iterable[float] = (),
) -> Run:
    """Sample any density. docs/samplers.md describes the options.

    `starts` is (n, dim) on the density's own scale. The search climbs from these points as well as its own;
    without a search, the chains take them in turn. It reaches a few times the largest of `magnitudes`.
    """
    _require_size(density)
    plan = Plan(chains, warmup, draws, thin, steps, save_warmup)
    budget = EVALUATIONS_PER_CHAIN * max(CHAINS, plan.chains)
    kind = chosen_proposal(proposal, proposal_density, Layout(np.zeros(density.dim)))
    return _run(Meter(density), plan, seed, budget, magnitudes, kind, tempering, search, starts)


def sample_reference(
    density: Density,
    *,
    seed: int | None = None,
    magnitudes: Iterable[float] = (),
    ess: float = 6000,
    evaluations: int = 200_000,
    exploration: int = 0,
    starts: Array | None = None,
    deadline: float | None = None,
) -> Run:
    """Reach an effective sample size of `ess` with as few evaluations as possible.

    The search spends `exploration` more evaluations on its tempered run, and climbs from `starts` as well as
    from its own points.

    `settings["stopped"]` is "finished", "budget" (about `evaluations` were used) or "deadline". The deadline
    is a reading of `time.monotonic()`; if it passes before the first draw, a LimitError is raised.
    """
    _require_size(density)
    evaluations = whole_number("evaluations", evaluations, 1000)
    plan = Plan(REFERENCE_CHAINS, ess=ess, usual_draws=max(500, int(1.6 * ess / REFERENCE_CHAINS)))
    meter = Meter(density, deadline)
    return _run(meter, plan, seed, evaluations, magnitudes, starts=starts, exploration=exploration, capped=True)


def extend_density(
    run: Run,
    density: Density,
    draws: int,
    *,
    proposal: str | ProposalFunction = "auto",
    proposal_density: ProposalDensity | None = None,
) -> Run:
    """The next `draws` draws of each chain, with no new warm-up. `run.followed_by` joins the two.

    Built-in proposals are restored from the run. One of the user's own must be given again.
    """
    assert isinstance(run.settings, MetropolisSettings)
    kind: str | Proposer = run.settings.proposal
    if kind == "own":
        if not callable(proposal):
            raise InputError("These chains used a proposal of your own, which is needed to continue them.")
        kind = chosen_proposal(proposal, proposal_density, Layout(np.zeros(density.dim)))
    return resume(Adaptive.restored(Meter(density), run.adaptation, run.chains, kind), run, draws)


def _require_size(density: Density) -> None:
    if not density.dim:
        raise InputError("There are no parameters for Metropolis to sample.")
    if density.dim > MOST_DIMENSIONS:
        raise LimitError(f"Metropolis takes at most {MOST_DIMENSIONS:,} parameters, not {density.dim:,}.")


def _run(
    meter: Meter,
    plan: Plan,
    seed: int | None,
    budget: int,
    magnitudes: Iterable[float],
    proposal: str | Proposer = "auto",
    tempering: bool = False,
    search: bool = True,
    starts: Array | None = None,
    exploration: int = 0,
    capped: bool = False,
) -> Run:
    plan.require_room(meter.dim)
    seed = settled_seed(seed)
    rng = stream(seed)
    given = np.empty((0, meter.dim)) if starts is None else starts
    with np.errstate(all="ignore"), _shape_must_exist():
        if search:
            reach = max([LEAST_REACH, *(3 * abs(size) for size in magnitudes if np.isfinite(size))])
            mixture = as_mixture(Search(meter, rng, reach, SEARCH_SHARE * budget, exploration).run(given))
            state = _dispersed(meter, rng, mixture, plan.chains)
        else:
            state = _as_given(meter, rng, given, plan.chains)
            peak = Peak(state.points[0], state.lp[0], np.eye(meter.dim))
            mixture = as_mixture([peak if callable(proposal) else measure(meter.log_density, peak, False)])
    if capped:
        shortest = max(20, (budget + exploration - meter.evaluations) // plan.chains)
        plan = replace(plan, most_steps=shortest, usual_draws=min(plan.usual_draws, shortest // 2))
    if tempering:
        state = State(np.tile(state.points, (FIRST_RUNGS, 1)), np.tile(state.lp, FIRST_RUNGS))

    def settings(**lengths: Any) -> MetropolisSettings:
        kind = "own" if callable(proposal) else proposal
        return MetropolisSettings(
            sampler="metropolis",
            seed=seed,
            proposal=kind,
            tempering=bool(tempering),
            peaks=mixture.size,
            evaluations=meter.evaluations,
            **lengths,
        )

    sampler = Adaptive(meter, mixture, plan.chains, proposal, tempering)
    if proposal == "auto" and not search:
        sampler.mix = FIXED_MIXES["random_walk"]  # Nothing is known yet to base a jump on.
    with _shape_must_exist():
        run = drive(sampler, rng, state, plan, settings)
    _require_no_runaway(run)
    return run


@contextmanager
def _shape_must_exist() -> Iterator[None]:
    try:
        yield
    except np.linalg.LinAlgError as error:
        raise ComputationError(
            "The density has no finite width in some direction, so it may be improper. "
            "Give every parameter a proper prior."
        ) from error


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


def _dispersed(meter: Meter, rng: Generator, mixture: Mixture, chains: int) -> State:
    """Starts at every peak in turn, more spread out than the target, so that R-hat is a real test."""
    homes = np.arange(chains) % mixture.size
    noise = rng.standard_normal((chains, mixture.dim, 1))
    offsets = START_WIDTH * (mixture.factors[homes] @ noise)[:, :, 0]
    points = mixture.means[homes]
    lp = meter.log_density(points)
    # A start far below its peak is off a cliff that the frame knows nothing of, so it is pulled in.
    floor = lp - START_WIDTH**2 * (2 * mixture.dim + 10)
    pending = np.arange(chains)
    for shrink in 0.5 ** np.arange(20):
        trials = points[pending] + shrink * offsets[pending]
        heights = meter.log_density(trials)
        fine = heights > floor[pending]
        points[pending[fine]], lp[pending[fine]] = trials[fine], heights[fine]
        if not (pending := pending[~fine]).size:
            break
    return State(points, lp)


def _as_given(meter: Meter, rng: Generator, given: Array, chains: int) -> State:
    """The given starts in turn or, failing those, Stan's: uniform on (-2, 2)."""
    points = given if len(given) else rng.uniform(-2, 2, (chains + 100, meter.dim))
    lp = meter.log_density(points)
    inside = np.flatnonzero(np.isfinite(lp))
    if not inside.size or inside.size < len(given):
        raise InputError("The density is zero where the chains start. Give initial values inside its support.")
    rows = np.resize(inside, chains)
    return State(points[rows], lp[rows])
