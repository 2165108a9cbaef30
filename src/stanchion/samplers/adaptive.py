"""Metropolis that learns its proposals in warm-up: a random walk, an independence proposal, a ladder."""

from collections.abc import Mapping

import numpy as np

from stanchion.core.arrays import Array
from stanchion.core.density import Density
from stanchion.samplers.bends import Bends, Straightened
from stanchion.samplers.driver import GOOD_TIME, Trace
from stanchion.samplers.kernels import (
    Cycle,
    Hastings,
    Independence,
    Kernel,
    Proposer,
    RandomWalk,
    State,
    Watched,
    walk_scale,
)
from stanchion.samplers.learning import Shape, learn
from stanchion.samplers.margins import Margins
from stanchion.samplers.mixture import Mixture
from stanchion.samplers.tempering import Ladder, Tempered, first_rungs

# The independence and random-walk steps in a cycle, for each least acceptance rate of the former.
MIXES = ((0.75, (7, 1)), (0.15, (3, 1)), (0.02, (1, 1)), (0.0, (1, 4)))
FIXED_MIXES = {"random_walk": (0, 1), "independence": (1, 0)}
# After gaining this much log likelihood per draw, warm-up goes on, up to this many steps.
LARGE_GAIN = 0.1
LONGEST_CHASE = 2000
PROPOSALS = ("auto", *FIXED_MIXES)


class Adaptive:
    """The default sampler. `proposal` is one of PROPOSALS, or the user's own."""

    def __init__(
        self, density: Density, mixture: Mixture, chains: int, proposal: str | Proposer, tempering: bool
    ) -> None:
        self.density, self.chains, self.proposal = density, chains, proposal
        self.constrain = density.constrain
        self.shape = Shape(Bends(), mixture)
        self._peaks = mixture.means
        self.scale = walk_scale(density.dim)
        self.mix = FIXED_MIXES.get(proposal, MIXES[1][1]) if isinstance(proposal, str) else (0, 0)
        self.rungs = first_rungs(density.dim) if tempering else None
        self.least_warmup = 500 if tempering or callable(proposal) else 100
        self._steps = 0
        self._recent: list[tuple[Array, float]] = []
        self._jumps: Watched | None = None
        self._ladder: Ladder | None = None

    def kernel(self, warming: bool) -> Kernel:
        target, mixture = Straightened(self.density, self.shape.bends), self.shape.mixture
        jump: Kernel = Independence(target, self.shape)
        walk: Kernel = RandomWalk(target, mixture, self.scale)
        if warming:
            jump = self._jumps = Watched(jump)
            walk = Watched(walk, self.scale, mixture.dim)
        kernel: Kernel = (
            Hastings(target, self.proposal)
            if callable(self.proposal)
            else Cycle([jump] * self.mix[0] + [walk] * self.mix[1])
        )
        if self.rungs is None:
            return kernel
        self._ladder = ladder = Ladder(target, mixture, *self.rungs)
        return Tempered(Watched(ladder, ladder.scales, mixture.dim) if warming else ladder, kernel, self.chains)

    def adapt(self, state: State, window: Trace, time: float) -> State:
        self._steps += window.lp.shape[1]
        if self._ladder is not None:
            powers, scales, state = self._ladder.respaced(state)
            self.rungs = powers, scales
        if callable(self.proposal) or self._jumps is None:
            return state
        acceptance = self._jumps.acceptance
        if self.proposal == "auto":
            self.mix = next(mix for least, mix in MIXES if acceptance >= least)
        points, effective = self._pooled(window.points, time)
        if len(points) < 16:
            return state
        outward = self.outward(state.points)
        struggling = self.proposal != "random_walk" and time > GOOD_TIME
        peaks = State(self._peaks, self.density.log_density(self._peaks))
        self.shape, gain = learn(self.shape, points, effective, peaks, struggling)
        if gain > LARGE_GAIN:
            self.least_warmup = max(self.least_warmup, min(self._steps + 1, LONGEST_CHASE))
        return State(self.shape.bends.straighten(outward), state.lp)

    def _pooled(self, points: Array, time: float) -> tuple[Array, float]:
        """Well-spaced draws from the latest windows, in chain order, and the independent draws they equal."""
        chains, length, dim = points.shape
        if not self._recent:
            points = points[:, length // 3 :]
        size = points.shape[0] * points.shape[1]
        most = (1000 + 100 * dim) * min(4, self.shape.mixture.size)
        spaced = points[:, :: max(1, size // most)]
        # The gauge reports the worst coordinate, and a typical one mixes about twice as fast.
        effective = min(size / max(1, time / 2) + chains, spaced.size / dim)
        self._recent = [*self._recent[-1:], (spaced, effective)]
        pooled = np.concatenate([part for part, _ in self._recent], axis=1)
        return pooled.reshape(-1, dim), sum(worth for _, worth in self._recent)

    def outward(self, points: Array) -> Array:
        return self.shape.bends.restore(points)

    def saved(self) -> dict[str, Array]:
        bends, mixture, margins = self.shape
        saved = {"weights": mixture.weights, "means": mixture.means, "factors": mixture.factors}
        saved |= {"dofs": mixture.dofs, "scale": self.scale, "mix": np.array(self.mix)}
        if bends.rows:
            saved["bends"] = np.array(bends.rows)
        if bends.axes is not None:
            saved["axes"] = bends.axes
        if margins is not None:
            saved["margins"] = margins.table
        if self.rungs is not None:
            saved["powers"], saved["rung_scales"] = self.rungs
        return saved

    @classmethod
    def restored(
        cls, density: Density, saved: Mapping[str, Array], chains: int, proposal: str | Proposer
    ) -> "Adaptive":
        mixture = Mixture(saved["weights"], saved["means"], saved["factors"], saved["dofs"])
        sampler = cls(density, mixture, chains, proposal, tempering=False)
        rows = tuple(map(tuple, saved["bends"].tolist())) if "bends" in saved else ()
        margins = Margins(saved["margins"]) if "margins" in saved else None
        sampler.shape = Shape(Bends(rows, saved.get("axes")), mixture, margins)
        if "powers" in saved:
            sampler.rungs = saved["powers"], saved["rung_scales"]
        sampler.scale, sampler.mix = saved["scale"], tuple(saved["mix"].tolist())
        return sampler
