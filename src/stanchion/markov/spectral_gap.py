"""The absolute spectral gap: 1 minus the largest modulus among the eigenvalues, one 1 left out."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import linalg
from scipy.sparse.linalg import ArpackError, LinearOperator, eigs, eigsh

from stanchion.core.arrays import Array
from stanchion.core.errors import ComputationError
from stanchion.core.streams import fixed_stream
from stanchion.markov import gth, solvers
from stanchion.markov.kernel import TransitionKernel
from stanchion.markov.matrices import DENSE_STATES, dense, entry_rows

DIRECT_STATES = 1_500
# Eigenvalues have an absolute error near 1e-15, so a smaller gap is found again from the inverse.
SMALL_GAP = 1e-7
MOST_WORK = 20_000_000_000


def spectral_gap(kernel: TransitionKernel) -> float:
    if kernel.closed.sum() > 1 or kernel.period > 1:
        return 0.0
    if kernel.size == 1:
        return 1.0
    gap = 1 - _second_modulus(kernel)
    if gap < SMALL_GAP:
        near_one = _gap_near_one(kernel)
        if near_one < gap + 1e-13:  # Otherwise the eigenvalue that matters is elsewhere on the circle.
            gap = near_one
    return float(np.clip(gap, 0, 1))


def _second_modulus(kernel: TransitionKernel) -> float:
    # Links between classes change no eigenvalue, and would only make them harder to compute.
    matrix, size = kernel.within, kernel.size
    if np.abs(matrix.indices - entry_rows(matrix)).max() <= 1:
        diagonal, beside = matrix.diagonal(), np.sqrt(matrix.diagonal(1)) * np.sqrt(matrix.diagonal(-1))
        ends = [linalg.eigvalsh_tridiagonal(diagonal, beside, "i", (i, i))[0] for i in (0, size - 2)]
        return float(np.abs(ends).max())
    symmetric = bool(kernel.recurrent.all()) and kernel.is_reversible
    left, right = kernel.stationary, kernel.recurrent.astype(float)
    if symmetric:
        matrix = matrix.sqrt() * matrix.T.sqrt()
        left = right = np.sqrt(kernel.stationary)
    if size > DIRECT_STATES and not isinstance(kernel.matrix, np.ndarray):
        restarts = int(np.clip(MOST_WORK // (50 * (matrix.nnz + 50 * size)), 10, 500))
        found = _extreme_eigenvalues(lambda v: matrix @ v - right * (left @ v), size, symmetric, restarts)
        if found is not None:
            return float(np.abs(found).max())
        if size > DENSE_STATES:
            raise _no_convergence(size)
    deflated = matrix.toarray() - np.outer(right, left)
    return float(np.abs((linalg.eigvalsh if symmetric else linalg.eigvals)(deflated)).max())


def _gap_near_one(kernel: TransitionKernel) -> float:
    """The gap of the eigenvalues nearest 1, from those of the group inverse of I - P, which are large."""
    away = np.arange(kernel.size) != kernel.stationary.argmax()
    moves, leak = kernel.confined(away)
    weights = kernel.stationary[away]
    if kernel.size <= DIRECT_STATES or isinstance(moves, np.ndarray):
        visits = gth.solve(dense(moves), leak, np.eye(len(leak)), left=False)
        large: Array | None = np.linalg.eigvals(visits - np.outer(visits.sum(axis=1), weights))
    else:
        inverse = partial(solvers.solve_signed, moves, leak)
        large = _extreme_eigenvalues(lambda v: inverse(v - weights @ v), len(leak), False, 10, wanted=1)
    if large is None:
        raise _no_convergence(kernel.size)
    small = 1 / large[np.abs(large) >= 1e-6 * np.abs(large).max()]
    return float(((2 * small.real - np.abs(small) ** 2) / (1 + np.abs(1 - small))).min())


def _extreme_eigenvalues(
    product: Callable[[Array], Array], size: int, symmetric: bool, restarts: int, wanted: int = 8
) -> Array | None:
    # Asking for several keeps ARPACK from settling on the wrong one of a crowded rim.
    try:
        return (eigsh if symmetric else eigs)(
            LinearOperator((size, size), product, dtype=float),
            k=1 if symmetric else wanted,
            ncv=7 * wanted + 1,
            v0=fixed_stream().standard_normal(size),
            tol=1e-9,
            maxiter=restarts,
            return_eigenvectors=False,
        )
    except ArpackError:
        return None


def _no_convergence(size: int) -> ComputationError:
    return ComputationError(
        f"The second eigenvalue of these {size:,} states did not converge: others crowd it. "
        "distance(steps, start) measures convergence directly."
    )
