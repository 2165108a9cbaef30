"""Metropolis steps for the variables of a Gibbs sweep that have no conditional."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import partial

import numpy as np
from numpy.random import Generator

from stanchion.core.arrays import Array
from stanchion.samplers.kernels import Hastings, Kernel, State, Watched, walk_scale
from stanchion.samplers.layout import Transform
from stanchion.samplers.python_density import CheckedFunction

# Up to this many values, a discrete variable may jump to any of them.
FEW_VALUES = 1000


class Block(ABC):
    """A sweep over some columns, with one tuned move for each."""

    name: str

    def __init__(self, log_density: CheckedFunction, columns: Array, saved: Mapping[str, Array]) -> None:
        self.log_density, self.columns = log_density, columns
        self.lower, self.upper = log_density.layout.lower[columns], log_density.layout.upper[columns]
        self.scales = np.array(saved.get(self.name, np.full((len(columns), 1), walk_scale(1))))
        self._kernels: list[Kernel] = []

    @abstractmethod
    def propose(self, move: int, rng: Generator, points: Array) -> tuple[Array, Array | float]:
        """The proposed points and their Hastings term."""

    def prepare(self, warming: bool) -> None:
        moves = [Hastings(self.log_density, partial(self.propose, move)) for move in range(len(self.columns))]
        self._kernels = [Watched(m, s) if warming else m for m, s in zip(moves, self.scales, strict=True)]

    def step(self, rng: Generator, state: State) -> tuple[State, Array]:
        total = np.zeros(len(state.lp))
        for kernel in self._kernels:
            state, accepted = kernel.step(rng, state)
            total += accepted
        return state, total / len(self._kernels)

    def saved(self) -> dict[str, Array]:
        return {self.name: self.scales}


class ContinuousBlock(Block):
    """Normal steps along each axis of the learnt covariance, on the scale where the bounds are removed."""

    name = "continuous_scales"

    def __init__(self, log_density: CheckedFunction, columns: Array, saved: Mapping[str, Array]) -> None:
        super().__init__(log_density, columns, saved)
        self.transform = Transform(self.lower, self.upper)
        self.axes = np.array(saved.get("axes", np.eye(len(columns))))

    def propose(self, move: int, rng: Generator, points: Array) -> tuple[Array, Array | float]:
        offsets = self.scales[move] * rng.standard_normal((len(points), 1)) * self.axes[:, move]
        free = self.transform.unconstrain(points[:, self.columns])
        proposed = points.copy()
        proposed[:, self.columns], log_jacobian = self.transform.constrain(free + offsets)
        return proposed, log_jacobian - self.transform.constrain(free)[1]

    def learn(self, window: Array) -> None:
        size = len(self.columns)
        free = self.transform.unconstrain(window[:, window.shape[1] // 3 :, self.columns].reshape(-1, size))
        if size == 1 or len(free) < 10 * size:
            return
        # In units of the present steps, where a little of the identity keeps the estimate well conditioned.
        steps = self.axes * self.scales.T / walk_scale(1)
        standard = np.linalg.solve(steps, (free - free.mean(axis=0)).T)
        values, vectors = np.linalg.eigh((standard @ standard.T + size * np.eye(size)) / (len(free) + size))
        self.axes = steps @ (vectors * np.sqrt(np.maximum(values, 1e-12 * values[-1])))
        self.scales[:] = walk_scale(1)

    def saved(self) -> dict[str, Array]:
        return super().saved() | {"axes": self.axes}


class DiscreteBlock(Block):
    """A symmetric jump for each element: a step of tuned size or, in a short range, to any value."""

    name = "discrete_scales"

    def propose(self, move: int, rng: Generator, points: Array) -> tuple[Array, Array | float]:
        column, count = self.columns[move], len(points)
        lowest, highest = np.ceil(self.lower[move]), np.floor(self.upper[move])
        # Some steps are always of size one, so that the chain cannot be caught on a lattice.
        noise = np.where(rng.random(count) < 0.2, 1e-9, self.scales[move]) * rng.standard_normal(count)
        values = points[:, column] + np.sign(noise) * (1 + np.floor(np.abs(noise)))
        if highest - lowest < FEW_VALUES:
            # Wrapping round keeps the step symmetric, and wastes no proposal beyond a bound.
            wrapped = lowest + (values - lowest) % (highest - lowest + 1)
            values = np.where(rng.random(count) < 0.3, rng.integers(int(lowest), int(highest) + 1, count), wrapped)
        proposed = points.copy()
        proposed[:, column] = values
        return proposed, 0.0
