"""Refined solutions of x = given + J x, accepted only with a bound on the error of every entry.

J is nonnegative with spectral radius below 1, so the inverse of I - J is nonnegative. If the residual of
x is r and (I - J) z >= |r|, then x is within z of the solution. A small residual alone proves nothing:
a nearly decomposable chain has one long before its parts have the right weights.
"""

from collections.abc import Callable
from typing import Literal

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, bicgstab, splu

from stanchion.core.arrays import Array
from stanchion.core.streams import fixed_stream
from stanchion.markov.matrices import Sparse
from stanchion.markov.structure import reachable

# The most Krylov iterations in one correction, or sparse LU factors instead.
type Effort = int | Literal["lu"]
# (x, residual, tolerance) -> correction. The residual and the correction are relative to x.
type Corrector = Callable[[Array, Array, float], Array]

RELATIVE_ERROR = 2e-7
ROUNDING = 2 * np.finfo(float).eps
# Entries this far below the largest are treated as underflow.
FLOOR = 1e-290
ROUNDS = 40


class _UnprovenError(Exception):
    """No solution was found whose error bound holds."""


@np.errstate(all="ignore")
def certified(jumps: Sparse, given: Array, effort: Effort, *, connected: bool = False) -> Array | None:
    """Solve for nonnegative `given`, or return None. `connected` promises that no entry is zero."""
    support = np.ones(len(given), dtype=bool) if connected else reachable(jumps.T, given > 0)
    x = np.zeros(len(given))
    if support.any():
        inner = jumps if support.all() else jumps[support][:, support]
        try:
            correct = _factored(inner) if effort == "lu" else _krylov(inner, effort)
            found = _refine(inner, given[support] / given.max() + FLOOR * ROUNDING, correct)
        except _UnprovenError:
            return None
        x[support] = np.where(found > FLOOR, found, 0.0) * given.max()
    return x


def _krylov(jumps: Sparse, iterations: int) -> Corrector:
    def correct(x: Array, residual: Array, tolerance: float) -> Array:
        relative = LinearOperator(jumps.shape, lambda v: v - jumps @ (x * v) / x, dtype=float)
        change, status = bicgstab(relative, residual, rtol=tolerance, maxiter=iterations)
        if status > 0:
            raise _UnprovenError
        return change

    return correct


def _factored(jumps: Sparse) -> Corrector:
    system = (sparse.eye_array(jumps.shape[0]) - jumps).tocsc()
    try:  # Diagonal pivots are stable for these matrices, and keep the order that limits fill.
        factors = splu(system, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
    except RuntimeError:
        raise _UnprovenError from None
    return lambda x, residual, _: factors.solve(x * residual) / x


def _refine(jumps: Sparse, given: Array, correct: Corrector) -> Array:
    # Each round solves for x relative to the last, so small entries gain as many digits as large ones.
    # BiCGSTAB breaks down on a residual with few nonzero entries, which a jitter avoids.
    jitter = fixed_stream().uniform(0.9, 1.1, len(given))
    x, previous = jitter, np.inf
    for _ in range(ROUNDS):
        residual = (given + jumps @ x - x) / x
        worst = np.abs(residual).max()
        if not np.isfinite(worst):
            break
        if worst < 8 * ROUNDING or previous / 4 < worst < 1e-10:
            slack = 1 + np.abs(residual) / ROUNDING
            bound = correct(x, 2 * slack * jitter, 0.35 / float(np.linalg.norm(slack)))
            proven = np.all(bound - jumps @ (x * bound) / x >= slack) and bound.min() > 0
            if proven and ROUNDING * bound.max() <= RELATIVE_ERROR:
                return x
            break
        previous = worst
        change = correct(x, residual / worst, float(np.clip(ROUNDING / worst, 1e-9, 1e-2)))
        x = given + jumps @ (x * np.maximum(1 + worst * change, 1e-8))
    raise _UnprovenError
