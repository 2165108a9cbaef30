"""The one driver: warm-up in growing windows, then sampling with the kernel frozen.

Lengths that the caller leaves open follow from the measured autocorrelation and from counts of evaluations.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from numpy.random import Generator

from stanchion.core.arguments import whole_number
from stanchion.core.arrays import Array
from stanchion.core.limits import require_room_for_draws
from stanchion.core.run import Run
from stanchion.core.settings import KernelSettings, Stopped
from stanchion.core.streams import stream
from stanchion.samplers.kernels import Kernel, State
from stanchion.samplers.meter import DeadlineError
from stanchion.samplers.mixing import autocorrelation_times, longest_stay

MOST_CHAINS = 10_000
MOST_STEPS = 1_000_000_000
# R-hat is about 1 + tau / length, so chains this many autocorrelation times long keep it under 1.01.
TIMES_PER_CHAIN = 250
# A longer warm-up cannot improve much on this autocorrelation time.
GOOD_TIME = 3.0
LONGEST_WINDOW = 2000
# A chain may stay at one point for this many draws, or for this share of its length.
STAY_DRAWS, STAY_SHARE = 45, 0.045


@dataclass(frozen=True)
class Plan:
    """The lengths of a run. None leaves one to the driver.

    Attributes:
        warmup: Kernel steps before the first draw.
        draws: Stored draws in each chain.
        thin: Iterations for each stored draw.
        steps: Kernel steps in each iteration.
        ess: The effective sample size at which a run of open length may stop.
        usual_draws: A run of open length stores from this many draws to twice as many.
        most_steps: The steps of each chain, warm-up included, at which open lengths stop growing.
    """

    chains: int
    warmup: int | None = None
    draws: int | None = None
    thin: int = 1
    steps: int | None = None
    save_warmup: bool = False
    ess: float = 1000
    usual_draws: int = 1000
    most_steps: int = 60_000

    def __post_init__(self) -> None:
        object.__setattr__(self, "chains", whole_number("chains", self.chains, 1, MOST_CHAINS))
        for name, least in (("warmup", 0), ("draws", 1), ("thin", 1), ("steps", 1)):
            if name == "thin" or getattr(self, name) is not None:
                object.__setattr__(self, name, whole_number(name, getattr(self, name), least, MOST_STEPS))

    @property
    def times_per_chain(self) -> float:
        return max(TIMES_PER_CHAIN, self.ess / self.chains)

    def require_room(self, dim: int) -> None:
        warm = (self.warmup or 0) if self.save_warmup else 0
        require_room_for_draws(self.chains, (self.draws or self.usual_draws) + warm, 2 * dim + 2)


class Trace(NamedTuple):
    """Stored draws, each field as (chain, draw, ...)."""

    points: Array
    lp: Array
    acceptance: Array

    def every(self, stride: int) -> "Trace":
        """Keep one draw in `stride`, ending with the last."""
        return Trace(*(part[:, (part.shape[1] - 1) % stride :: stride] for part in self))


class Sampler(Protocol):
    """A kernel, together with how it learns in warm-up and how it is stored."""

    least_warmup: int

    def kernel(self, warming: bool) -> Kernel: ...

    def adapt(self, state: State, window: Trace, time: float) -> State:
        """Learn from a window of warm-up, whose autocorrelation time was `time`."""

    def outward(self, points: Array) -> Array:
        """Map the kernel's coordinates to the target's."""

    def constrain(self, points: Array) -> dict[str, Array]: ...

    def saved(self) -> dict[str, Array]: ...


def advance(kernel: Kernel, rng: Generator, state: State, chains: int, draws: int, stride: int) -> tuple[State, Trace]:
    """Store `draws` draws, `stride` steps apart. A deadline cuts the trace short."""
    points, lp = np.empty((chains, draws, state.points.shape[1])), np.empty((chains, draws))
    accepted: list[Array] = []
    rates = np.empty((chains, draws))
    for draw in range(draws):
        accepted.clear()
        latest = state
        try:
            for _ in range(stride):
                latest, moved = kernel.step(rng, latest)
                accepted.append(moved)
        except DeadlineError:
            return state, Trace(points[:, :draw], lp[:, :draw], rates[:, :draw])
        state = latest
        points[:, draw], lp[:, draw] = state.points[:chains], state.lp[:chains]
        rates[:, draw] = moved if stride == 1 else np.add.reduce(accepted, dtype=float) / stride
    return state, Trace(points, lp, rates)


def drive(sampler: Sampler, rng: Generator, state: State, plan: Plan, settings: Callable[..., KernelSettings]) -> Run:
    """Warm up and sample."""
    with np.errstate(all="ignore"):
        state, warm, warmup, time = _warm_up(sampler, rng, state, plan)
        state, trace, steps, stopped = _sample(sampler, rng, state, plan, time, plan.most_steps - warmup)
    made = settings(chains=plan.chains, warmup=warmup, thin=plan.thin, steps=steps, stopped=stopped)
    return _record(sampler, state, trace, made, 0, warm)


def resume(sampler: Sampler, run: Run, draws: int) -> Run:
    """The next `draws` draws of the chains in `run`, from a sampler restored from its adaptation."""
    draws = whole_number("draws", draws, 1, MOST_STEPS)
    state = State(np.array(run.adaptation["points"]), np.array(run.adaptation["lp"]))
    require_room_for_draws(run.chains, draws, 2 * state.points.shape[1] + 2)
    segment = int(run.adaptation["segment"][0]) + 1
    rng = stream(run.settings.seed, segment)
    assert isinstance(run.settings, KernelSettings)
    stride = run.settings.thin * run.settings.steps
    with np.errstate(all="ignore"):
        state, trace = advance(sampler.kernel(warming=False), rng, state, run.chains, draws, stride)
    return _record(sampler, state, trace, run.settings, segment, None)


def _windows(plan: Plan) -> Iterator[int]:
    """Window lengths that grow by half, and add up to the whole warm-up."""
    left = plan.most_steps // 3 if plan.warmup is None else plan.warmup
    length = 64
    while left:
        taken = left if left < 2 * length else length
        yield taken
        left -= taken
        length = min(LONGEST_WINDOW, length * 3 // 2)


def _warm_up(sampler: Sampler, rng: Generator, state: State, plan: Plan) -> tuple[State, Trace | None, int, float]:
    kept, done, time = [], 0, 1.0
    for length in _windows(plan):
        state, window = advance(sampler.kernel(warming=True), rng, state, plan.chains, length, 1)
        if window.lp.shape[1] < length:
            raise DeadlineError
        window = window._replace(points=sampler.outward(window.points))
        (time,) = autocorrelation_times(window.points[:, length // 4 :], (max(2, 64 // max(8, plan.chains)),))
        state = sampler.adapt(state, window, time)
        done += length
        if plan.save_warmup:
            kept.append(window)
        # Learning stops once it has cost a fair share of what it could still save.
        worthwhile = 0.5 * (time - GOOD_TIME) * plan.times_per_chain
        if plan.warmup is None and done >= max(sampler.least_warmup, worthwhile):
            break
    return state, _joined(kept).every(plan.thin) if kept else None, done, time


def _sample(
    sampler: Sampler, rng: Generator, state: State, plan: Plan, time: float, allowed: int
) -> tuple[State, Trace, int, Stopped]:
    """Return the last state, the draws, the steps in an iteration, and what ended the run."""
    kernel = sampler.kernel(warming=False)
    # A run of open length starts modestly, since it can grow.
    wanted = min((1.2 if plan.draws else 0.6) * time * plan.times_per_chain, allowed)
    steps = plan.steps or max(1, int(wanted / (plan.usual_draws * plan.thin) + 0.3))
    more = plan.draws or plan.usual_draws
    parts: list[Trace] = []
    while True:
        state, part = advance(kernel, rng, state, plan.chains, more, steps * plan.thin)
        trace = _joined([*parts, part])
        length = trace.lp.shape[1]
        if not length:
            raise DeadlineError
        if part.lp.shape[1] < more:
            return state, trace, steps, "deadline"
        if plan.draws or (shortfall := _shortfall(trace.points, plan)) <= 1:
            return state, trace, steps, "finished"
        allowed -= more * steps * plan.thin
        if allowed < length * steps * plan.thin / 10:
            return state, trace, steps, "budget"
        growth = min(1.0, 1.1 * shortfall - 1)
        if plan.steps is None and length * (1 + growth) > 2 * plan.usual_draws:
            trace, steps = trace.every(2), 2 * steps
        parts = [trace]
        more = max(1, min(math.ceil(growth * trace.lp.shape[1]), allowed // (steps * plan.thin)))


def _shortfall(points: Array, plan: Plan) -> float:
    """How many times longer the chains should be, for R-hat, for the ESS, and for none to look stuck."""
    by_halves, by_batches = autocorrelation_times(points, (2, 20))
    # Each time is the worst of many noisy ones, so it overstates the truth, and fewer batches do so more.
    needed = max(0.7 * TIMES_PER_CHAIN * by_halves, 0.8 * by_batches * plan.ess / plan.chains)
    if (stay := longest_stay(points)) > STAY_DRAWS:
        needed = max(needed, stay / STAY_SHARE)
    return needed / points.shape[1]


def _joined(traces: list[Trace]) -> Trace:
    if len(traces) == 1:
        return traces[0]
    return Trace(*(np.concatenate(parts, axis=1) for parts in zip(*traces, strict=True)))


def _record(
    sampler: Sampler,
    state: State,
    trace: Trace,
    settings: KernelSettings,
    segment: int,
    warm: Trace | None,
) -> Run:
    def named(part: Trace) -> tuple[dict[str, Array], dict[str, Array]]:
        flat = sampler.constrain(part.points.reshape(part.lp.size, -1))
        draws = {name: values.reshape(part.lp.shape + values.shape[1:]) for name, values in flat.items()}
        # Gibbs sampling may have no density to report.
        lp = {} if np.isnan(part.lp).all() else {"lp": part.lp}
        return draws, lp | {"acceptance_rate": part.acceptance}

    trace = trace._replace(points=sampler.outward(trace.points))
    draws, stats = named(trace)
    warmup_draws, warmup_stats = ({}, {}) if warm is None else named(warm)
    adaptation = sampler.saved() | {"points": state.points, "lp": state.lp, "segment": np.array([segment])}
    return Run(draws, stats, tuple(draws), settings, adaptation, warmup_draws, warmup_stats, trace.points)
