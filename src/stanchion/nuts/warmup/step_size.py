"""The step size of NUTS, from the curvature that it will meet and the acceptance that it has had."""

from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from stanchion.core.arrays import Array
from stanchion.engines.protocol import StanDensity

# On a standard normal NUTS turns back after half a period, pi. At these steps 3, 7, 15 or 31 leapfrogs just
# get there, and anything between two of them costs as much as the smaller and is rejected more often.
EFFICIENT_STEP_SIZES = np.array([1.07, 0.5, 0.235, 0.112])
LONGEST_STEP_IN_ONE_DIMENSION = 1.6
POWER_ITERATIONS = 4
NUDGE = 1e-4
# How many standard deviations stiffer than usual a region may be before leapfrog becomes unstable in it.
STIFFNESS_MARGIN = 3.3


class StepSizes(NamedTuple):
    """A step that should be accepted about 80% of the time, and one at which divergences should be rare."""

    usual: float
    stable: float


def step_size_for(step: float, acceptance: float, wanted: float) -> float:
    """The step that should give the wanted acceptance, which is 2 Phi(-c step^2) for some c."""
    quantile = NormalDist().inv_cdf
    ratio = quantile(wanted / 2) / quantile(min(max(acceptance, 0.02), 0.995) / 2)
    return step * min(max(ratio**0.4, 0.3), 2.0)


def efficient_step_size(longest: float, dim: int) -> float:
    """The best step for a Gaussian, of those no longer than this."""
    if dim == 1:
        return min(longest, LONGEST_STEP_IN_ONE_DIMENSION)
    if longest > 0.85:
        return min(longest, float(EFFICIENT_STEP_SIZES[0]))
    return float(next(iter(EFFICIENT_STEP_SIZES[longest >= EFFICIENT_STEP_SIZES]), longest))


def probed_step_sizes(
    density: StanDensity, points: Array, inverse_metric: Array, rng: np.random.Generator
) -> StepSizes | None:
    """Step sizes from the Hessian H, in the metric's units, at each of these points. None if it cannot be measured.

    The energy error grows as step^4 trace(H^2), and leapfrog is unstable past 2 / sqrt(largest eigenvalue).
    A few power iterations give both. The second varies so much in some posteriors that a step which suits
    the bulk diverges in places that no short pilot would reach.
    """
    root = np.linalg.cholesky(inverse_metric) if inverse_metric.ndim == 2 else np.sqrt(inverse_metric)
    times = np.matmul if root.ndim == 2 else np.multiply
    gradients, directions = density.gradient(points)[1], rng.standard_normal(points.shape)
    lengths: list[Any] = []
    with np.errstate(all="ignore"):
        for _ in range(POWER_ITERATIONS):
            directions /= np.linalg.norm(directions, axis=1, keepdims=True)
            nudged = density.gradient(points + NUDGE * times(directions, root.T))[1]
            directions = times(gradients - nudged, root) / NUDGE
            lengths.append(np.linalg.norm(directions, axis=1))
        limits: Array = np.log(2 / np.sqrt(lengths[-1]))
    if (measured := np.isfinite(limits)).mean() < 0.9:
        return None
    stiff, middle = np.quantile(limits[measured], [0.16, 0.5])
    trace = density.dim * np.square(lengths[0][measured]).mean()
    usual = min(1.7 * trace**-0.25, 0.55 * np.exp(middle))
    return StepSizes(float(usual), float(np.exp(middle - STIFFNESS_MARGIN * (middle - stiff))))
