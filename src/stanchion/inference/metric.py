"""The inverse metric, estimated from draws and their gradients.

With C the covariance of the draws and G that of the gradients, the matrix M that solves M G M = C brings
the posterior nearest to a standard normal in Fisher divergence (Seyboldt, Carlson and Carpenter's criterion,
which nutpie uses). For a Gaussian it is exact after dim + 1 draws, where C alone would need hundreds.
"""

import numpy as np

from stanchion.core.arrays import Array

LARGEST_DENSE = 500
# Past this, rounding can leave a dense metric that is not positive definite.
LARGEST_CONDITION = 1e14


def diagonal_metric(draws: Array, gradients: Array, previous: Array) -> Array:
    """Both arguments are centred (n, dim). A coordinate that tells nothing keeps its previous variance."""
    with np.errstate(all="ignore"):
        variances = np.sqrt(np.square(draws).sum(axis=0) / np.square(gradients).sum(axis=0))
    return np.where(
        np.isfinite(variances) & (variances > 0), variances, previous if previous.ndim == 1 else np.diag(previous)
    )


def stretches(draws: Array, gradients: Array) -> tuple[Array, Array]:
    """Eigenvalues and eigenvectors of M, for draws and gradients already scaled by the diagonal metric."""
    count, dim = draws.shape
    # Directions that the draws have not explored stay as they are.
    ridge = np.eye(dim) * (1e-9 if count > 8 * dim else 1e-4)
    spread, steepness = draws.T @ draws / count + ridge, gradients.T @ gradients / count + ridge
    factor = np.linalg.cholesky(steepness)
    values, vectors = np.linalg.eigh(factor.T @ spread @ factor)
    half = np.linalg.solve(factor.T, vectors * np.maximum(values, 1e-30) ** 0.25)
    values, vectors = np.linalg.eigh(half @ half.T)
    return np.maximum(values, 1e-15), vectors


def dense_pays(variances: Array, gradient_cost: float) -> bool:
    """Whether removing these eigenvalues of the correlation saves more than dense algebra costs.

    Costs are in microseconds as estimated from sizes, never measured, so that a seed fixes the draws.
    """
    dim = len(variances)
    # The step is set by the narrow directions, and the length of the path by the widest.
    saving = np.sqrt(variances.max()) * np.mean(variances**-2.0) ** 0.25
    plain = gradient_cost + 0.3 + 0.016 * dim
    return bool(saving * plain > 1.15 * (plain + 4e-4 * dim**2 + 2e-6 * dim**3))


def estimate_metric(draws: Array, gradients: Array, previous: Array, gradient_cost: float) -> Array:
    """A (dim,) or (dim, dim) inverse metric, whichever should give more effective draws in a second."""
    count, dim = draws.shape
    variances = diagonal_metric(draws, gradients, previous)
    if dim == 1 or dim > LARGEST_DENSE or count < dim / 2:
        return variances
    scale = np.sqrt(variances)
    try:
        values, vectors = stretches(draws / scale, gradients * scale)
    except np.linalg.LinAlgError:
        return variances
    # Stretches within sampling noise are left out.
    noise = 2 * np.sqrt(dim / count)
    logs = np.log(values)
    values = np.exp(np.where(np.abs(logs) > noise, logs, 0))
    if not dense_pays(values, gradient_cost):
        return variances
    root = scale[:, None] * vectors * np.sqrt(values)
    return root @ root.T if values.max() < LARGEST_CONDITION * values.min() else variances


def metric_of_covariance(covariance: Array, gradient_cost: float) -> Array:
    scale = np.sqrt(np.diag(covariance))
    values = np.maximum(np.linalg.eigvalsh(covariance / scale / scale[:, None]), 1e-15)
    usable = values.max() < LARGEST_CONDITION * values.min()
    return covariance if usable and dense_pays(values, gradient_cost) else scale**2


def largest_change(old: Array, new: Array) -> float:
    """The largest factor by which a marginal standard deviation differs between two metrics."""
    old, new = (metric if metric.ndim == 1 else np.diag(metric) for metric in (old, new))
    return float(np.exp(np.abs(np.log(new / old)).max() / 2))
