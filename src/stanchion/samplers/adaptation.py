"""Metropolis that learns its proposals in warm-up: a random walk, an independence proposal, a ladder."""

from dataclasses import dataclass

import numpy as np

from stanchion.core.arrays import Array
from stanchion.core.density import Density
from stanchion.samplers.driver import GOOD_TIME
from stanchion.samplers.kernels import Adapting, Cycle, Hastings, Independence, Kernel, Proposer, RandomWalk, State
from stanchion.samplers.proposal import FittedProposal, improved
from stanchion.samplers.tempering import Ladder, Tempered

# The independence and random-walk steps in a cycle, for each least acceptance rate of the former.
MIXES = ((0.75, (7, 1)), (0.15, (3, 1)), (0.02, (1, 1)), (0.0, (1, 4)))
FIRST_MIXES = {"auto": (3, 1), "random_walk": (0, 1), "independence": (1, 0)}
# After gaining this much log likelihood per draw, warm-up goes on, up to this many steps.
LARGE_GAIN = 0.1
LONGEST_CHASE = 2000


@dataclass(eq=False)
class MetropolisTuning:
    """The independence proposal, the random walk's scale, the mix of the two, and a ladder's powers and scales."""

    fitted: FittedProposal
    scale: Array
    mix: tuple[int, int]
    rungs: tuple[Array, Array] | None


class MetropolisTuner:
    """`proposal` is a name in FIRST_MIXES, or the user's own."""

    def __init__(self, density: Density, tuning: MetropolisTuning, chains: int, proposal: str | Proposer) -> None:
        self.density, self.tuning, self.chains, self.proposal = density, tuning, chains, proposal
        self.constrain = density.constrain
        self.least_warmup = 500 if tuning.rungs or callable(proposal) else 100
        self._peaks = tuning.fitted.mixture.means
        self._steps = 0
        self._recent: list[tuple[Array, float]] = []

    def outward(self, points: Array) -> Array:
        return self.tuning.fitted.shears.restore(points)

    def _log_density(self, points: Array) -> Array:
        return self.density.log_density(self.outward(points))

    def kernel(self, warming: bool) -> Kernel:
        tuning, mixture = self.tuning, self.tuning.fitted.mixture
        jump: Kernel = Independence(self._log_density, tuning.fitted)
        walk: Kernel = RandomWalk(self._log_density, mixture, tuning.scale)
        if warming:
            jump = self._jumps = Adapting(jump)
            walk = Adapting(walk, tuning.scale, mixture.dim)
        kernel: Kernel = (
            Hastings(self._log_density, self.proposal)
            if callable(self.proposal)
            else Cycle([jump] * tuning.mix[0] + [walk] * tuning.mix[1])
        )
        if tuning.rungs is None:
            return kernel
        self._ladder = ladder = Ladder(self._log_density, mixture, *tuning.rungs)
        return Tempered(Adapting(ladder, ladder.scales, mixture.dim) if warming else ladder, kernel, self.chains)

    def adapt(self, state: State, window: Array, time: float) -> State:
        tuning = self.tuning
        self._steps += window.shape[1]
        if tuning.rungs:
            powers, scales, state = self._ladder.respaced(state)
            tuning.rungs = powers, scales
        if callable(self.proposal):
            return state
        if self.proposal == "auto":
            tuning.mix = next(mix for least, mix in MIXES if self._jumps.acceptance >= least)
        points, effective = self._pooled(window, time)
        if len(points) < 16:
            return state
        outward = self.outward(state.points)
        struggling = self.proposal != "random_walk" and time > GOOD_TIME
        peaks = State(self._peaks, self.density.log_density(self._peaks))
        tuning.fitted, gain = improved(tuning.fitted, points, effective, peaks, struggling)
        if gain > LARGE_GAIN:
            self.least_warmup = max(self.least_warmup, min(self._steps + 1, LONGEST_CHASE))
        return State(tuning.fitted.shears.straighten(outward), state.log_densities)

    def _pooled(self, points: Array, time: float) -> tuple[Array, float]:
        """Well-spaced draws from the latest windows, in chain order, and the independent draws they equal."""
        chains, length, dim = points.shape
        if not self._recent:
            points = points[:, length // 3 :]
        size = points.shape[0] * points.shape[1]
        most = (1000 + 100 * dim) * min(4, self.tuning.fitted.mixture.size)
        spaced = points[:, :: max(1, size // most)]
        # The gauge reports the worst coordinate, and a typical one mixes about twice as fast.
        effective = min(size / max(1, time / 2) + chains, spaced.size / dim)
        self._recent = [*self._recent[-1:], (spaced, effective)]
        pooled = np.concatenate([part for part, _ in self._recent], axis=1)
        return pooled.reshape(-1, dim), sum(worth for _, worth in self._recent)
