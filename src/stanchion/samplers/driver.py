"""The one driver: warm-up in growing windows, then sampling with the kernel frozen.

Lengths that the caller leaves open follow from the measured autocorrelation and from counts of evaluations.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.random import Generator

from stanchion.core.arguments import whole_number
from stanchion.core.arrays import Array
from stanchion.core.budget import Budget, OutOfTimeError
from stanchion.core.limits import require_room_for_draws
from stanchion.core.run import Run
from stanchion.core.settings import KernelSettings, Settings, Stopped
from stanchion.core.streams import stream
from stanchion.samplers.autocorrelation import autocorrelation_times, longest_stay
from stanchion.samplers.kernels import Kernel, State

MOST_CHAINS = 10_000
MOST_STEPS = 1_000_000_000
# R-hat is about 1 + tau / length, so chains this many autocorrelation times long keep it under 1.01.
TIMES_PER_CHAIN = 250
# A longer warm-up cannot improve much on this autocorrelation time.
GOOD_TIME = 3.0
LONGEST_WINDOW = 2000
# A chain may stay at one point for this many draws, or for this share of its length.
STAY_DRAWS, STAY_SHARE = 45, 0.045


@dataclass
class Schedule:
    """The lengths of a run. None leaves one to the driver.

    Attributes:
        warmup: Kernel steps before the first draw.
        draws: Stored draws in each chain.
        thin: Iterations for each stored draw.
        steps: Kernel steps in each iteration.
        ess: The effective sample size at which a run of open length may stop.
        usual_draws: A run of open length stores from this many draws to twice as many.
        most_steps: The steps of each chain, warm-up included, at which open lengths stop growing.
        budget: Its deadline ends the run with the draws so far or, if there are none, with OutOfTimeError.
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
    budget: Budget = field(default_factory=Budget)

    def __post_init__(self) -> None:
        self.chains = whole_number("chains", self.chains, 1, MOST_CHAINS)
        for name, least in (("warmup", 0), ("draws", 1), ("thin", 1), ("steps", 1)):
            if name == "thin" or getattr(self, name) is not None:
                setattr(self, name, whole_number(name, getattr(self, name), least, MOST_STEPS))

    @property
    def times_per_chain(self) -> float:
        return max(TIMES_PER_CHAIN, self.ess / self.chains)

    def require_room(self, dim: int) -> None:
        warm = (self.warmup or 0) if self.save_warmup else 0
        require_room_for_draws(self.chains, (self.draws or self.usual_draws) + warm, 2 * dim + 2)

    def windows(self) -> Iterator[int]:
        """Window lengths that grow by half, and add up to the whole warm-up."""
        left = self.most_steps // 3 if self.warmup is None else self.warmup
        length = 64
        while left:
            taken = left if left < 2 * length else length
            yield taken
            left -= taken
            length = min(LONGEST_WINDOW, length * 3 // 2)


class StoredDraws(NamedTuple):
    """Each field is (chain, draw, ...)."""

    points: Array
    log_densities: Array
    acceptance: Array

    @property
    def length(self) -> int:
        return self.points.shape[1]

    def every(self, stride: int) -> "StoredDraws":
        """Keep one draw in `stride`, ending with the last."""
        return StoredDraws(*(part[:, (self.length - 1) % stride :: stride] for part in self))


class KernelAdaptation(NamedTuple):
    """What continues a run: its tuner's `tuning`, the chains' last state, and the number of their last stream."""

    tuning: Any
    state: State
    segment: int


class Tuner(Protocol):
    """Makes a kernel from its `tuning`, which it improves in warm-up."""

    least_warmup: int
    tuning: Any

    def kernel(self, warming: bool) -> Kernel: ...

    def adapt(self, state: State, window: Array, time: float) -> State:
        """Learn from the (chain, draw, dim) points of a window of warm-up, whose autocorrelation time was `time`."""

    def outward(self, points: Array) -> Array:
        """Map the kernel's coordinates to the target's."""

    def constrain(self, points: Array) -> dict[str, Array]: ...


@dataclass
class Driver:
    """Chains on their way through a schedule. The rows of `state` past the chains' own are rungs of a ladder."""

    tuner: Tuner
    schedule: Schedule
    rng: Generator
    state: State

    @np.errstate(all="ignore")
    def run(self, sampler: str, seed: int) -> Run:
        """Warm up and sample."""
        chains, thin = self.schedule.chains, self.schedule.thin
        warm, warmup, time = self._warm_up()
        stored, steps, stopped = self._sample(time, self.schedule.most_steps - warmup)
        settings = KernelSettings(
            sampler=sampler, seed=seed, chains=chains, warmup=warmup, thin=thin, steps=steps, stopped=stopped
        )
        return self._as_run(stored, settings, 0, warm)

    @classmethod
    @np.errstate(all="ignore")
    def resume(cls, tuner: Tuner, run: Run, draws: int) -> Run:
        """The next `draws` draws of the chains in `run`, with no new warm-up. `run.followed_by` joins the two."""
        settings, state, segment = run.settings, run.adaptation.state, run.adaptation.segment + 1
        assert isinstance(settings, KernelSettings)
        schedule = Schedule(run.chains, draws=draws)
        schedule.require_room(state.points.shape[1])
        driver = cls(tuner, schedule, stream(settings.seed, segment), state)
        stored = driver._advance(tuner.kernel(warming=False), draws, settings.thin * settings.steps)
        return driver._as_run(stored, settings, segment, None)

    def _advance(self, kernel: Kernel, draws: int, stride: int, least: int | None = None) -> StoredDraws:
        """Store `draws` draws, `stride` steps apart. Once there are `least`, the deadline only cuts them short."""
        chains, rng = self.schedule.chains, self.rng
        points = np.empty((chains, draws, self.state.points.shape[1]))
        log_densities, rates = np.empty((chains, draws)), np.empty((chains, draws))
        for draw in range(draws):
            state, accepted = self.state, []
            try:
                for _ in range(stride):
                    state, moved = kernel.step(rng, state)
                    accepted.append(moved)
            except OutOfTimeError:
                if least is None or draw < least or not self.schedule.budget.out_of_time:
                    raise
                return StoredDraws(points[:, :draw], log_densities[:, :draw], rates[:, :draw])
            self.state = state
            points[:, draw], log_densities[:, draw] = state.points[:chains], state.log_densities[:chains]
            rates[:, draw] = moved if stride == 1 else np.add.reduce(accepted, dtype=float) / stride
        return StoredDraws(points, log_densities, rates)

    def _warm_up(self) -> tuple[StoredDraws | None, int, float]:
        """Return the draws if they are to be saved, the steps taken, and the last autocorrelation time."""
        tuner, schedule = self.tuner, self.schedule
        kept, done, time = [], 0, 1.0
        for length in schedule.windows():
            window = self._advance(tuner.kernel(warming=True), length, 1)
            points = tuner.outward(window.points)
            (time,) = autocorrelation_times(points[:, length // 4 :], (max(2, 64 // max(8, schedule.chains)),))
            self.state = tuner.adapt(self.state, points, time)
            done += length
            if schedule.save_warmup:
                kept.append(window._replace(points=points))
            # Learning stops once it has cost a fair share of what it could still save.
            worthwhile = 0.5 * (time - GOOD_TIME) * schedule.times_per_chain
            if schedule.warmup is None and done >= max(tuner.least_warmup, worthwhile):
                break
        return _joined(kept).every(schedule.thin) if kept else None, done, time

    def _sample(self, time: float, allowed: int) -> tuple[StoredDraws, int, Stopped]:
        """Return the draws, the steps in an iteration, and what ended the run."""
        kernel, schedule, thin = self.tuner.kernel(warming=False), self.schedule, self.schedule.thin
        # A run of open length starts modestly, since it can grow.
        wanted = min((1.2 if schedule.draws else 0.6) * time * schedule.times_per_chain, allowed)
        steps = schedule.steps or max(1, int(wanted / (schedule.usual_draws * thin) + 0.3))
        more = schedule.draws or schedule.usual_draws
        stored = latest = self._advance(kernel, more, steps * thin, least=1)
        while latest.length == more:
            if schedule.draws or (shortfall := _shortfall(stored.points, schedule)) <= 1:
                return stored, steps, "finished"
            allowed -= more * steps * thin
            if allowed < stored.length * steps * thin / 10:
                return stored, steps, "budget"
            growth = min(1.0, 1.1 * shortfall - 1)
            if schedule.steps is None and stored.length * (1 + growth) > 2 * schedule.usual_draws:
                stored, steps = stored.every(2), 2 * steps
            more = max(1, min(math.ceil(growth * stored.length), allowed // (steps * thin)))
            latest = self._advance(kernel, more, steps * thin, least=0)
            stored = _joined([stored, latest])
        return stored, steps, "deadline"

    def _as_run(self, stored: StoredDraws, settings: Settings, segment: int, warm: StoredDraws | None) -> Run:
        stored = stored._replace(points=self.tuner.outward(stored.points))
        draws, stats = self._named(stored)
        warmup_draws, warmup_stats = ({}, {}) if warm is None else self._named(warm)
        adaptation = KernelAdaptation(self.tuner.tuning, self.state, segment)
        return Run(draws, stats, tuple(draws), settings, adaptation, warmup_draws, warmup_stats, stored.points)

    def _named(self, stored: StoredDraws) -> tuple[dict[str, Array], dict[str, Array]]:
        points, log_densities, acceptance = stored
        flat = self.tuner.constrain(points.reshape(acceptance.size, -1))
        draws = {name: values.reshape(acceptance.shape + values.shape[1:]) for name, values in flat.items()}
        # Gibbs sampling may have no density to report.
        stats = {} if np.isnan(log_densities).all() else {"lp": log_densities}
        return draws, stats | {"acceptance_rate": acceptance}


def _shortfall(points: Array, schedule: Schedule) -> float:
    """How many times longer the chains should be, for R-hat, for the ESS, and for none to look stuck."""
    by_halves, by_batches = autocorrelation_times(points, (2, 20))
    # Each time is the worst of many noisy ones, so it overstates the truth, and fewer batches do so more.
    needed = max(0.7 * TIMES_PER_CHAIN * by_halves, 0.8 * by_batches * schedule.ess / schedule.chains)
    if (stay := longest_stay(points)) > STAY_DRAWS:
        needed = max(needed, stay / STAY_SHARE)
    return needed / points.shape[1]


def _joined(parts: list[StoredDraws]) -> StoredDraws:
    return StoredDraws(*(np.concatenate(arrays, axis=1) for arrays in zip(*parts, strict=True)))
