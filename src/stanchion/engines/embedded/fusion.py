"""A check on stanli's optimiser, at every load of a program that repeats itself.

It fuses the like operations of a loop into long ones, which can be many times faster. It then errs on some values
that the iterations share, as in `for (t in 2:T) x[t] = exp(a);`. Whether they share one can depend on the data.
"""

import math
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from stanchion.core.arrays import Array
from stanchion.core.streams import fixed_stream
from stanchion.engines.embedded.native import Handle, NativeError
from stanchion.engines.embedded.passes import FUSING, OPTIONAL, Passes
from stanchion.engines.equivalence import density_difference, output_difference
from stanchion.language import tree
from stanchion.language.program import DENSITY_SUFFIXES, TRANSFORMED_DATA, Program
from stanchion.language.queries import unindexed
from stanchion.language.rewriting import silenced
from stanchion.language.vectorising import vectorised

FEWEST_FUSED = 4  # stanli's own limit.
COMPARED_POINTS = 2
# Points are tried in cubes of these sizes, which are like those that Stan draws its starts from.
RADII = (1.0, 0.1, 2.0) * 10
# What is fused wrongly may be used in only one branch.
WIDE, WIDE_POINTS = 3.0, 6

type Loader = Callable[[Program, Passes], Handle]


def rightly_fused(program: Program, load: Loader, may_vectorise: bool) -> Handle:
    """The fastest form of the program that agrees with the form that is not optimised."""
    if not _repeats_itself(program):
        return load(program, ())
    if program.prints:  # The comparison must not print.
        return load(program, _fastest(silenced(program), load, False)[0])
    return _fastest(program, load, may_vectorise)[1]


def _fastest(program: Program, load: Loader, may_vectorise: bool) -> tuple[Passes, Handle]:
    plain = _Evaluator(load(program, OPTIONAL))
    forms = [(program, skipped) for skipped in ((), FUSING[:1], FUSING)]
    if may_vectorise and vectorised(program) is not program:
        forms.insert(0, (vectorised(program), ()))
    if len(points := plain.accepted_points()):
        if any(tree.find(kind, *program.density_blocks) for kind in (tree.If, tree.Conditional)):
            points = np.vstack([points, fixed_stream().uniform(-WIDE, WIDE, (WIDE_POINTS, plain.dim))])
        for form, skipped in forms:
            with suppress(NativeError):
                if plain.agrees(other := _Evaluator(load(form, skipped)), points):
                    return skipped, other.handle
    return OPTIONAL, plain.handle


@lru_cache(maxsize=64)
def _repeats_itself(program: Program) -> bool:
    """By a loop, a function or a truncation, or by writing out stores to one variable or densities of one value."""
    repeated: Counter[object] = Counter()
    for node in tree.find(tree.Node, *(block for block in program.blocks.values() if block.name != TRANSFORMED_DATA)):
        match node:
            case tree.For() | tree.ForEach() | tree.While() | tree.FunctionDefinition() | tree.Truncation():
                return True
            case tree.Assignment(left):
                repeated[unindexed(left)] += 1
            case tree.Tilde(left, distribution, arguments):
                repeated.update((distribution, x) for x in (left, *arguments) if not isinstance(x, tree.Number))
            case tree.Call(function, arguments) if function.endswith(DENSITY_SUFFIXES):
                distribution = function.rpartition("_")[0]
                repeated.update((distribution, x) for x in arguments if not isinstance(x, tree.Number))
    return max(repeated.values(), default=0) >= FEWEST_FUSED


class _Evaluator(NamedTuple):
    handle: Handle

    @property
    def dim(self) -> int:
        return self.handle.dim

    def gradient(self, points: Array) -> tuple[Array, Array]:
        log_densities, gradients = np.full(len(points), -np.inf), np.full(points.shape, np.nan)
        self.handle.evaluate(points, log_densities, gradients, range(len(points)), math.inf)
        return log_densities, gradients

    def outputs(self, points: Array) -> Array:
        self.handle.seed_rows(0)
        return self.handle.rows(points, len(self.handle.columns()))

    def accepted_points(self) -> Array:
        """As many as are compared, or none. To reject the same point is no sign of computing the same thing."""
        rng, found = fixed_stream(), np.empty((0, self.dim))
        for radius in RADII:
            points = rng.uniform(-radius, radius, (COMPARED_POINTS - len(found), self.dim))
            points = points[np.isfinite(self.gradient(points)[0])]
            rows = self.outputs(points)
            found = np.vstack([found, points[~np.isnan(rows).all(axis=1)] if rows.size else points])
            if len(found) == COMPARED_POINTS:
                return found
        return found[:0]

    def agrees(self, other: "_Evaluator", points: Array) -> bool:
        if density_difference(self, other, points):
            return False
        points = points[:COMPARED_POINTS]
        return not output_difference({"row": self.outputs(points)}, {"row": other.outputs(points)})
