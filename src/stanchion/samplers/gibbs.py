"""Gibbs sampling from the user's full conditionals, with Metropolis steps for variables that have none.

One step is a sweep: each conditional in the order given, then the continuous variables that are left as one
block, then each element of the discrete ones. Every part leaves the joint density invariant.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator

from stanchion.core.arrays import Array
from stanchion.core.errors import InputError, listing
from stanchion.core.run import Run
from stanchion.core.settings import KernelSettings
from stanchion.core.streams import settled_seed, stream
from stanchion.samplers.blocks import Block, ContinuousBlock, DiscreteBlock
from stanchion.samplers.driver import Plan, Trace, drive, resume
from stanchion.samplers.kernels import Kernel, State
from stanchion.samplers.layout import Bounds, Init, Layout, Values
from stanchion.samplers.python_density import CheckedFunction, LogDensityFunction, Target

# Called as conditional(rng, values). Under a tuple of names it returns a tuple of values.
type Conditional = Callable[[Generator, Values], Any]
type Conditionals = Mapping[str | tuple[str, ...], Conditional]

CHAINS = 4
VECTORIZED_CHAINS = 32
MOST_SWEEPS = 30_000


class Gibbs:
    """A set of conditionals, ready to sample and to continue. docs/samplers.md describes the arguments."""

    def __init__(
        self,
        conditionals: Conditionals,
        init: Init,
        *,
        log_density: LogDensityFunction | None = None,
        vectorized: bool = False,
        bounds: Bounds = None,
        discrete: Collection[str] = (),
    ) -> None:
        if not isinstance(conditionals, Mapping) or not all(map(callable, conditionals.values())):
            raise InputError("conditionals must be a dict of names and functions (rng, values) -> new value.")
        self.layout = layout = Layout(init, bounds, discrete)
        if not layout.named:
            raise InputError("init must be a dict with a starting value for each variable.")
        self.conditionals, self.vectorized = dict(conditionals), vectorized
        self.target = Target(log_density, init, vectorized, bounds)
        self.drawn = {name for key in conditionals for name in layout.known(_names(key))}
        self.left = [name for name in layout.shapes if name not in self.drawn]
        if self.left and log_density is None:
            raise InputError(f"There is no conditional for {listing(self.left)}. Give one, or give log_density.")
        layout.whole |= layout.integer_init & self.drawn
        self.log_density = None if log_density is None else CheckedFunction(log_density, layout, vectorized)

    def sample(
        self,
        *,
        seed: int | None = None,
        chains: int | None = None,
        warmup: int | None = None,
        draws: int | None = None,
        thin: int = 1,
        steps: int | None = None,
        save_warmup: bool = False,
    ) -> Run:
        chains = self.layout.chains(chains, VECTORIZED_CHAINS if self.vectorized else CHAINS)
        plan = Plan(chains, warmup, draws, thin, steps, save_warmup, most_steps=MOST_SWEEPS)
        plan.require_room(self.layout.dim)
        seed = settled_seed(seed)
        points = np.resize(self.layout.starts, (plan.chains, self.layout.dim))
        state = State(points, np.full(plan.chains, np.nan))
        run = drive(Sweep(self, {}), stream(seed), state, plan, partial(KernelSettings, sampler="gibbs", seed=seed))
        return replace(run, unconstrained=None)

    def extend(self, run: Run, draws: int) -> Run:
        """The next `draws` draws of each chain of `run`."""
        return replace(resume(Sweep(self, run.adaptation), run, draws), unconstrained=None)


def _names(key: str | tuple[str, ...]) -> tuple[str, ...]:
    return key if isinstance(key, tuple) else (key,)


class Sweep:
    """The Gibbs kernel, as the driver's `Sampler`."""

    least_warmup = 500

    def __init__(self, gibbs: Gibbs, saved: Mapping[str, Array]) -> None:
        self.gibbs, self.layout = gibbs, gibbs.layout
        self.constrain = self.layout.unpack
        # A variable is stored as integers for as long as its conditional has returned nothing else.
        seen = saved.get("fractional", np.zeros(len(self.layout.shapes)))
        self._fractional = {name for name, flag in zip(self.layout.shapes, seen, strict=True) if flag}
        self.blocks: list[Block] = []
        if gibbs.log_density is not None:
            for kind, discrete in ((ContinuousBlock, False), (DiscreteBlock, True)):
                spans = [self.layout.columns[n] for n in gibbs.left if (n in self.layout.discrete) == discrete]
                if spans:
                    self.blocks.append(kind(gibbs.log_density, np.r_[*spans], saved))

    def kernel(self, warming: bool) -> Kernel:
        for block in self.blocks:
            block.prepare(warming)
        return self

    def step(self, rng: Generator, state: State) -> tuple[State, Array]:
        points = state.points.copy()
        for rows in [points] if self.gibbs.vectorized else points:
            self._draw_conditionals(rng, rows)
        density = self.gibbs.log_density
        if density is None:
            return State(points, state.lp), np.ones(len(points))
        state = State(points, density(points))
        if np.isinf(state.lp).any():
            where = self.layout.describe(points[state.lp.argmin()])
            raise InputError(f"The conditionals drew {where}, where log_density is -inf. They must describe one model.")
        rates = []
        for block in self.blocks:
            state, rate = block.step(rng, state)
            rates.append(rate)
        return state, np.mean(rates, axis=0) if rates else np.ones(len(points))

    def _draw_conditionals(self, rng: Generator, rows: Array) -> None:
        """Update one chain's point, or all of them if the conditionals are vectorised, in place."""
        layout, count = self.layout, len(rows) if rows.ndim == 2 else None
        for key, conditional in self.gibbs.conditionals.items():
            names, source = _names(key), f"The conditional for {key}"
            drawn = conditional(rng, layout.unpack(rows))
            values = drawn if isinstance(key, tuple) else [drawn]
            if not isinstance(values, tuple | list | np.ndarray) or len(values) != len(names):
                raise InputError(f"{source} must return a tuple of {len(names)} values.")
            for name, value in zip(names, values, strict=True):
                flat, columns = layout.flat(name, value, count, source), layout.columns[name]
                valid = np.isfinite(flat) & (flat >= layout.lower[columns]) & (flat <= layout.upper[columns])
                if name in layout.discrete:
                    valid &= flat % 1 == 0
                elif name in self._fractional or np.asarray(value).dtype.kind == "f":
                    self._fractional.add(name)
                    layout.whole.discard(name)
                else:
                    layout.whole.add(name)
                if not valid.all():
                    given = rows if count is None else rows[valid.all(axis=1).argmin()]
                    raise InputError(
                        f"{source} returned {flat[~valid][0]:g}, which is not a possible value of {name}, "
                        f"given {layout.describe(given)}."
                    )
                rows[..., columns] = flat

    def adapt(self, state: State, window: Trace, time: float) -> State:
        for block in self.blocks:
            if isinstance(block, ContinuousBlock):
                block.learn(window.points)
        return state

    def outward(self, points: Array) -> Array:
        return points

    def saved(self) -> dict[str, Array]:
        saved = {"fractional": np.array([int(name in self._fractional) for name in self.layout.shapes])}
        for block in self.blocks:
            saved |= block.saved()
        return saved
