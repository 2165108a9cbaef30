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
WORTHWHILE_GAIN, WORTH_A_TRIAL, CERTAIN_GAIN = 1.12, 1.6, 6.0
LARGEST_UNTRIED = 15


def slowness(draws: Array, gradients: Array) -> Array:
    """1 for a coordinate that is Gaussian and independent, and large if the others pin it far inside its range."""
    return draws.var(axis=0) * gradients.var(axis=0)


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


def leapfrog_cost(dim: int, gradient_cost: float, dense: bool = False) -> float:
    """Microseconds as estimated from sizes, never measured, so that a seed fixes the draws."""
    algebra = 4e-4 * dim**2 + 2e-6 * dim**3 if dense else 0
    return gradient_cost + 0.3 + 0.016 * dim + algebra


def _dense_gain(widest: float, variances: Array, gradient_cost: float) -> float:
    """How many times as fast a Gaussian is sampled once these eigenvalues of its correlation are removed."""
    dim = len(variances)
    # The step is set by the narrow directions, and the length of the path by the widest.
    saving = np.sqrt(widest) * np.mean(variances**-2.0) ** 0.25
    return float(saving * leapfrog_cost(dim, gradient_cost) / leapfrog_cost(dim, gradient_cost, dense=True))


def candidate_metrics(draws: Array, gradients: Array, previous: Array, gradient_cost: float) -> list[Array]:
    """The (dim,) or (dim, dim) inverse metric that should be the faster, or both if only a trial can tell.

    A posterior that bends gains less from a dense metric than a Gaussian would, and can lose.
    """
    count, dim = draws.shape
    variances = diagonal_metric(draws, gradients, previous)
    # The slowest coordinates decide the ESS, so they are given somewhat longer strides.
    diagonal = variances * np.clip(np.nan_to_num(slowness(draws, gradients)) / 1.2, 1, 4) ** 0.5
    if dim == 1 or dim > LARGEST_DENSE or count < dim / 2:
        return [diagonal]
    scale = np.sqrt(variances)
    try:
        values, vectors = stretches(draws / scale, gradients * scale)
    except np.linalg.LinAlgError:
        return [diagonal]
    # Stretches within sampling noise are left out.
    noise = 2 * np.sqrt(dim / count)
    log_values = np.log(values)
    values = np.exp(np.where(np.abs(log_values) > noise, log_values, 0))
    gain = _dense_gain(values.max(), values, gradient_cost)
    if gain < (WORTHWHILE_GAIN if dim <= LARGEST_UNTRIED else WORTH_A_TRIAL) or not _conditioned(values):
        return [diagonal]
    root = scale[:, None] * vectors * np.sqrt(values)
    return [root @ root.T] if dim <= LARGEST_UNTRIED or gain > CERTAIN_GAIN else [root @ root.T, diagonal]


def _conditioned(values: Array) -> bool:
    return bool(values.max() < LARGEST_CONDITION * values.min())


def metric_of_covariance(covariance: Array, gradient_cost: float) -> Array:
    """The covariance itself or its diagonal, for a posterior that is near this Gaussian."""
    scale = np.sqrt(np.diag(covariance))
    correlation = covariance / scale / scale[:, None]
    values = np.maximum(np.linalg.eigvalsh(correlation), 1e-15)
    # A coordinate is slow only as far as the wide directions make up its variance.
    gain = _dense_gain(np.vecdot(correlation, correlation).max(), values, gradient_cost)
    # In many dimensions a path takes seven leapfrogs under either metric, unless they differ by much.
    wanted = WORTHWHILE_GAIN if len(scale) <= LARGEST_UNTRIED else WORTHWHILE_GAIN**3
    return covariance if _conditioned(values) and gain > wanted else scale**2


def largest_change(old: Array, new: Array) -> float:
    """The largest factor by which a marginal standard deviation differs between two metrics."""
    old, new = (metric if metric.ndim == 1 else np.diag(metric) for metric in (old, new))
    return float(np.exp(np.abs(np.log(new / old)).max() / 2))
