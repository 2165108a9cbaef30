"""Parallel tempering on a ladder that tunes itself.

The rung at b in [0, 1] has density p(x)^b r(x)^(1 - b), where p is the target and r is a wide, proper
reference. Every rung is therefore proper even when p has flat priors. Even and odd pairs of neighbours swap
in turn, and the rungs are respaced until all swaps are rejected equally often (Syed and others, 2022).
"""

import math

import numpy as np
from numpy.random import Generator

from stanchion.core.arrays import Array
from stanchion.samplers.kernels import Kernel, LogDensity, State, accepts, decide, walk_scale
from stanchion.samplers.mixture import StudentMixture

# The reference is this many times as wide as all that is known of the target.
REFERENCE_WIDTH = 10.0
FIRST_RUNGS = 8
MOST_RUNGS = 32


def first_rungs(dim: int) -> tuple[Array, Array]:
    """The powers and step scales that would suit a normal target."""
    widths = np.geomspace(1, REFERENCE_WIDTH, FIRST_RUNGS)
    precisions = widths**-2
    return (precisions - precisions[-1]) / (1 - precisions[-1]), widths * walk_scale(dim)


class Ladder:
    """A random-walk step on every rung, then swaps. The state holds rung after rung, the target's first."""

    def __init__(self, log_density: LogDensity, mixture: StudentMixture, powers: Array, scales: Array) -> None:
        self.log_density, self.mixture, self.powers, self.scales = log_density, mixture, powers, scales
        self.reference = mixture.envelope(REFERENCE_WIDTH)
        self._parity = 0
        self._offered = np.zeros(len(powers) - 1)
        self._swapped = np.zeros(len(powers) - 1)

    @property
    def swap_rates(self) -> Array:
        return (self._swapped + 0.25) / (self._offered + 0.5)

    def step(self, rng: Generator, state: State) -> tuple[State, Array]:
        rows = len(state.log_densities)
        chains = rows // len(self.powers)
        points = state.points + self.scales.repeat(chains)[:, None] * self.mixture.steps(rng, rows)
        points[-chains:] = self.reference.draw(rng, chains)
        proposed = State(points, self.log_density(points))
        before = state.log_densities - self.reference.log_density(state.points)
        after = proposed.log_densities - self.reference.log_density(points)
        correction = (1 - self.powers.repeat(chains)) * (before - after)
        # The last rung is the reference cut to the target's support, so it takes any draw inside that.
        correction[-chains:] = state.log_densities[-chains:] - proposed.log_densities[-chains:]
        correction[np.isinf(proposed.log_densities)] = 0
        state, accepted = decide(rng, state, proposed, correction)
        return self._swap(rng, state, np.where(accepted, after, before).reshape(-1, chains)), accepted

    def _swap(self, rng: Generator, state: State, log_ratios: Array) -> State:
        cold, hot = slice(self._parity, -1, 2), slice(self._parity + 1, None, 2)
        gaps = (self.powers[cold] - self.powers[hot])[:, None]
        swapped = accepts(rng, gaps * (log_ratios[hot] - log_ratios[cold]))
        self._offered[self._parity :: 2] += 1
        self._swapped[self._parity :: 2] += swapped.mean(axis=1)
        self._parity = 1 - self._parity
        chains = log_ratios.shape[1]
        order = np.arange(log_ratios.size).reshape(-1, chains)
        order[cold] += swapped * chains
        order[hot] -= swapped * chains
        return state.rows(order.ravel())

    def respaced(self, state: State) -> tuple[Array, Array, State]:
        """Powers, scales and a state for a ladder on which every swap succeeds about half the time."""
        barrier = np.concatenate([[0], np.cumsum(1 - self.swap_rates)])
        rungs = min(MOST_RUNGS, max(4, math.ceil(2 * barrier[-1]) + 1))
        old = np.arange(len(barrier))
        places = np.interp(np.linspace(0, barrier[-1], rungs), barrier, old)
        floor = self.powers[-2] / 10
        powers = np.exp(np.interp(places, old, np.log(self.powers + floor))) - floor
        powers[[0, -1]] = 1, 0
        scales = np.exp(np.interp(places, old[:-1], np.log(self.scales[:-1])))
        rows = np.arange(len(state.log_densities)).reshape(len(old), -1)[np.rint(places).astype(int)].ravel()
        return powers, scales, state.rows(rows)


class Tempered:
    """A step of the ladder, then a step of `kernel` on the target's own rung."""

    def __init__(self, ladder: Kernel, kernel: Kernel, chains: int) -> None:
        self.ladder, self.kernel, self.chains = ladder, kernel, chains

    def step(self, rng: Generator, state: State) -> tuple[State, Array]:
        state, _ = self.ladder.step(rng, state)
        cold = state.rows(slice(self.chains))
        (cold.points[:], cold.log_densities[:]), accepted = self.kernel.step(rng, cold)
        return state, accepted
