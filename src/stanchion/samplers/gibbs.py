"""Gibbs sampling from the user's full conditionals, with Metropolis steps for variables that have none.

One step is a sweep: each conditional in the order given, then the continuous variables that are left as one
block, then each element of the discrete ones. Every part leaves the joint density invariant.
"""

from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from stanchion.core.arrays import Array
from stanchion.core.errors import InputError, listing, require_known
from stanchion.core.run import Run
from stanchion.core.streams import settled_seed, stream
from stanchion.samplers.driver import Driver, Schedule
from stanchion.samplers.kernels import Adapting, Hastings, InTurn, Kernel, LogDensity, State, walk_scale
from stanchion.samplers.user_functions import CheckedFunction, Target
from stanchion.samplers.variables import BoundsTransform, Values, Variables

# Called as conditional(rng, values). Under a tuple of names it returns a tuple of values.
type Conditional = Callable[[Generator, Values], Any]
type Conditionals = Mapping[str | tuple[str, ...], Conditional]

CHAINS = 4
VECTORIZED_CHAINS = 32
MOST_SWEEPS = 30_000
# Up to this many values, a discrete variable may jump to any of them.
FEW_VALUES = 1000


class GibbsTuning(NamedTuple):
    """The blocks' steps, and a 1 for each variable whose conditional has ever returned a float."""

    fractional: Array
    continuous_scales: Array = np.empty((0, 1))
    axes: Array = np.empty((0, 0))
    discrete_scales: Array = np.empty((0, 1))


class Gibbs:
    """A set of conditionals, ready to sample and to continue."""

    def __init__(self, conditionals: Conditionals, target: Target) -> None:
        if not isinstance(conditionals, Mapping) or not all(map(callable, conditionals.values())):
            raise InputError("conditionals must be a dict of names and functions (rng, values) -> new value.")
        self.conditionals, self.target = dict(conditionals), target
        self.variables = variables = Variables(target.init, target.bounds, target.discrete)
        if not variables.named:
            raise InputError("init must be a dict with a starting value for each variable.")
        drawn = [name for key in conditionals for name in _names(key)]
        require_known("variable", drawn, variables.shapes)
        left = [name for name in variables.shapes if name not in drawn]
        if left and target.log_density is None:
            raise InputError(f"There is no conditional for {listing(left)}. Give one, or give log_density.")
        self.continuous = variables.columns_of(name for name in left if name not in variables.discrete)
        self.discrete = variables.columns_of(name for name in left if name in variables.discrete)
        variables.whole |= variables.integer_init.intersection(drawn)
        self.log_density = None if target.log_density is None else CheckedFunction(target, variables)

    def sample(self, *, seed: int | None, chains: int | None = None, **lengths: Any) -> Run:
        """`lengths` are those of a `Schedule`."""
        variables, seed = self.variables, settled_seed(seed)
        chains = variables.chains(chains, VECTORIZED_CHAINS if self.target.vectorized else CHAINS)
        schedule = Schedule(chains, most_steps=MOST_SWEEPS, **lengths)
        schedule.require_room(variables.dim)
        state = State(np.resize(variables.starts, (schedule.chains, variables.dim)), np.full(schedule.chains, np.nan))
        tuning = GibbsTuning(
            fractional=np.zeros(len(variables.shapes), dtype=int),
            continuous_scales=np.full((len(self.continuous), 1), walk_scale(1)),
            axes=np.eye(len(self.continuous)),
            discrete_scales=np.full((len(self.discrete), 1), walk_scale(1)),
        )
        run = Driver(Sweep(self, tuning), schedule, stream(seed), state).run("gibbs", seed)
        return replace(run, unconstrained=None)

    def extend(self, run: Run, draws: int) -> Run:
        return Driver.resume(Sweep(self, deepcopy(run.adaptation.tuning)), run, draws)


def _names(key: str | tuple[str, ...]) -> tuple[str, ...]:
    return key if isinstance(key, tuple) else (key,)


class Sweep:
    """The Gibbs kernel, and its own tuner."""

    least_warmup = 500

    def __init__(self, gibbs: Gibbs, tuning: GibbsTuning) -> None:
        self.gibbs, self.tuning, self.variables = gibbs, tuning, gibbs.variables
        self.constrain = self.variables.unpack
        self._positions = {name: position for position, name in enumerate(self.variables.shapes)}
        self._continuous = ContinuousBlock(self.variables, gibbs.continuous, tuning.continuous_scales, tuning.axes)
        self._discrete = DiscreteBlock(self.variables, gibbs.discrete, tuning.discrete_scales)

    def kernel(self, warming: bool) -> Kernel:
        if density := self.gibbs.log_density:
            blocks = self._continuous, self._discrete
            self._blocks = [block_kernel(block, density, warming) for block in blocks if block.columns.size]
        return self

    def step(self, rng: Generator, state: State) -> tuple[State, Array]:
        points = state.points.copy()
        for rows in [points] if self.gibbs.target.vectorized else points:
            self._draw_conditionals(rng, rows)
        density = self.gibbs.log_density
        if density is None:
            return State(points, state.log_densities), np.ones(len(points))
        state = State(points, density(points))
        if np.isinf(state.log_densities).any():
            where = self.variables.describe(points[state.log_densities.argmin()])
            raise InputError(f"The conditionals drew {where}, where log_density is -inf. They must describe one model.")
        return InTurn(self._blocks).step(rng, state) if self._blocks else (state, np.ones(len(points)))

    def _draw_conditionals(self, rng: Generator, rows: Array) -> None:
        """Update one chain's point, or all of them if the conditionals are vectorised, in place."""
        variables, count = self.variables, len(rows) if rows.ndim == 2 else None
        for key, conditional in self.gibbs.conditionals.items():
            names, source = _names(key), f"The conditional for {key}"
            drawn = conditional(rng, variables.unpack(rows))
            values = drawn if isinstance(key, tuple) else [drawn]
            if not isinstance(values, tuple | list | np.ndarray) or len(values) != len(names):
                raise InputError(f"{source} must return a tuple of {len(names)} values.")
            for name, value in zip(names, values, strict=True):
                flat, columns = variables.flat(name, value, count, source), variables.columns[name]
                valid = np.isfinite(flat) & (flat >= variables.lower[columns]) & (flat <= variables.upper[columns])
                if name in variables.discrete:
                    valid &= flat % 1 == 0
                elif self.tuning.fractional[self._positions[name]] or np.asarray(value).dtype.kind == "f":
                    self.tuning.fractional[self._positions[name]] = 1
                    variables.whole.discard(name)
                else:  # It is stored as integers for as long as its conditional returns nothing else.
                    variables.whole.add(name)
                if not valid.all():
                    given = rows if count is None else rows[valid.all(axis=1).argmin()]
                    raise InputError(
                        f"{source} returned {flat[~valid][0]:g}, which is not a possible value of {name}, "
                        f"given {variables.describe(given)}."
                    )
                rows[..., columns] = flat

    def adapt(self, state: State, window: Array, time: float) -> State:
        if len(self.gibbs.continuous) > 1:
            self._continuous.adapt(window)
        return state

    def outward(self, points: Array) -> Array:
        return points


class ContinuousBlock:
    """Normal steps along each axis of the learnt covariance, on the scale where the bounds are removed."""

    def __init__(self, variables: Variables, columns: Array, scales: Array, axes: Array) -> None:
        self.columns, self.scales, self.axes = columns, scales, axes
        self.transform = BoundsTransform(variables.lower[columns], variables.upper[columns])

    def propose(self, move: int, rng: Generator, points: Array) -> tuple[Array, Array]:
        offsets = self.scales[move] * rng.standard_normal((len(points), 1)) * self.axes[:, move]
        free = self.transform.unconstrain(points[:, self.columns])
        proposed = points.copy()
        proposed[:, self.columns], log_jacobian = self.transform.constrain(free + offsets)
        return proposed, log_jacobian - self.transform.constrain(free)[1]

    def adapt(self, window: Array) -> None:
        """Turn and stretch the axes, in place."""
        size = len(self.columns)
        free = self.transform.unconstrain(window[:, window.shape[1] // 3 :, self.columns].reshape(-1, size))
        if len(free) < 10 * size:
            return
        # In units of the present steps, where a little of the identity keeps the estimate well conditioned.
        steps = self.axes * self.scales.T / walk_scale(1)
        standard = np.linalg.solve(steps, (free - free.mean(axis=0)).T)
        values, vectors = np.linalg.eigh((standard @ standard.T + size * np.eye(size)) / (len(free) + size))
        self.axes[:] = steps @ (vectors * np.sqrt(np.maximum(values, 1e-12 * values[-1])))
        self.scales[:] = walk_scale(1)


class DiscreteBlock:
    """A symmetric jump for each element: a step of tuned size or, in a short range, to any value."""

    def __init__(self, variables: Variables, columns: Array, scales: Array) -> None:
        self.variables, self.columns, self.scales = variables, columns, scales

    def propose(self, move: int, rng: Generator, points: Array) -> tuple[Array, float]:
        column, count = self.columns[move], len(points)
        lowest, highest = np.ceil(self.variables.lower[column]), np.floor(self.variables.upper[column])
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


def block_kernel(block: ContinuousBlock | DiscreteBlock, log_density: LogDensity, warming: bool) -> Kernel:
    """One tuned Metropolis move for each column of the block."""
    moves = [Hastings(log_density, partial(block.propose, move)) for move in range(len(block.columns))]
    return InTurn(list(map(Adapting, moves, block.scales)) if warming else moves)
