"""Metropolis-Hastings kernels that advance many chains in lock step.

A move from x to y, proposed with density q(y | x), is accepted with probability
min(1, p(y) q(x | y) / (p(x) q(y | x))), which leaves p invariant.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np
from numpy.random import Generator

from stanchion.core.arrays import Array
from stanchion.samplers.mixture import StudentMixture

type LogDensity = Callable[[Array], Array]
# Maps points to proposed points and log q(x | y) - log q(y | x).
type Proposer = Callable[[Generator, Array], tuple[Array, Array | float]]

# What does not depend on the state is prepared for several steps at once, up to these sizes.
POINTS_AHEAD = 1024
STEPS_AHEAD = 16


class State(NamedTuple):
    """One point and its log density for each chain."""

    points: Array
    log_densities: Array

    def rows(self, rows: Array | slice) -> "State":
        return State(self.points[rows], self.log_densities[rows])


class Kernel(Protocol):
    def step(self, rng: Generator, state: State) -> tuple[State, Array]:
        """Return the next state, and which chains accepted their proposal."""


class Distribution(Protocol):
    def draw(self, rng: Generator, count: int) -> Array: ...

    def log_density(self, points: Array) -> Array: ...


def accepts(rng: Generator, log_ratio: Array) -> Array:
    return rng.standard_exponential(log_ratio.shape) + log_ratio > 0


def decide(rng: Generator, state: State, proposed: State, correction: Array | float) -> tuple[State, Array]:
    """Accept or reject each chain's proposal. `correction` is added to the log ratio of the densities."""
    accepted = accepts(rng, proposed.log_densities - state.log_densities + correction)
    points = np.where(accepted[:, None], proposed.points, state.points)
    return State(points, np.where(accepted, proposed.log_densities, state.log_densities)), accepted


def _steps_ahead(chains: int) -> int:
    return max(1, min(STEPS_AHEAD, POINTS_AHEAD // chains))


class Hastings:
    """Any proposal, given with its Hastings term."""

    def __init__(self, log_density: LogDensity, propose: Proposer) -> None:
        self.log_density, self.propose = log_density, propose

    def step(self, rng: Generator, state: State) -> tuple[State, Array]:
        points, correction = self.propose(rng, state.points)
        return decide(rng, state, State(points, self.log_density(points)), correction)


class RandomWalk:
    """Normal steps shaped like the components of a mixture, times `scale`."""

    def __init__(self, log_density: LogDensity, mixture: StudentMixture, scale: Array) -> None:
        self.log_density, self.mixture, self.scale = log_density, mixture, scale
        self._ready: list[Array] = []

    def step(self, rng: Generator, state: State) -> tuple[State, Array]:
        if not self._ready:
            chains, dim = state.points.shape
            self._ready = list(self.mixture.steps(rng, _steps_ahead(chains) * chains).reshape(-1, chains, dim))
        points = state.points + self.scale * self._ready.pop()
        return decide(rng, state, State(points, self.log_density(points)), 0.0)


class Independence:
    """Proposals from a fixed distribution, wherever the chain is."""

    def __init__(self, log_density: LogDensity, proposal: Distribution) -> None:
        self.log_density, self.proposal = log_density, proposal
        self._ready: list[tuple[Array, Array, Array]] = []
        self._latest: State | None = None
        self._log_q = np.empty(0)

    def step(self, rng: Generator, state: State) -> tuple[State, Array]:
        if not self._ready:
            chains = len(state.log_densities)
            points = self.proposal.draw(rng, _steps_ahead(chains) * chains)
            parts = points, self.log_density(points), self.proposal.log_density(points)
            self._ready = list(zip(*(part.reshape(-1, chains, *part.shape[1:]) for part in parts), strict=True))
        if state is not self._latest:
            self._log_q = self.proposal.log_density(state.points)
        points, log_densities, log_q = self._ready.pop()
        self._latest, accepted = decide(rng, state, State(points, log_densities), self._log_q - log_q)
        self._log_q = np.where(accepted, log_q, self._log_q)
        return self._latest, accepted


class Cycle:
    """Several kernels in a fixed rotation, one for each step."""

    def __init__(self, kernels: Sequence[Kernel]) -> None:
        self._rotation: Iterator[Kernel] = itertools.cycle(kernels)

    def step(self, rng: Generator, state: State) -> tuple[State, Array]:
        return next(self._rotation).step(rng, state)


class InTurn:
    """Several kernels, one after another within each step. Their acceptance is averaged."""

    def __init__(self, kernels: Sequence[Kernel]) -> None:
        self.kernels = kernels

    def step(self, rng: Generator, state: State) -> tuple[State, Array]:
        total = np.zeros(len(state.points))
        for kernel in self.kernels:
            state, accepted = kernel.step(rng, state)
            total += accepted
        return state, total / len(self.kernels)


class Adapting:
    """A kernel in warm-up. Its acceptance is counted, and `scale`, if given, is tuned in place.

    The rows of the state form as many equal groups as there are scales.
    """

    def __init__(self, kernel: Kernel, scale: Array | None = None, dim: int = 1) -> None:
        self.kernel, self.scale = kernel, scale
        # The best rate for a normal target falls from 0.44 in one dimension to 0.23 in many.
        self._wanted = 0.23 + 0.21 / dim
        self._steps, self._total = 0, 0.0

    @property
    def acceptance(self) -> float:
        return self._total / max(1, self._steps)

    def step(self, rng: Generator, state: State) -> tuple[State, Array]:
        state, accepted = self.kernel.step(rng, state)
        self._steps += 1
        self._total += np.count_nonzero(accepted) / accepted.size
        if self.scale is not None:
            groups = accepted.reshape(self.scale.size, -1)
            gain = min(1.5, math.sqrt(groups.shape[1]) / 2) / math.sqrt(self._steps)
            self.scale *= np.exp(gain * (groups.mean(axis=1) - self._wanted))
            np.minimum(self.scale, 1e12, out=self.scale)  # A flat density accepts every step.
        return state, accepted


def walk_scale(dim: int) -> Array:
    """The best scale for a normal target whose covariance is known."""
    return np.array([2.38 / math.sqrt(dim)])
