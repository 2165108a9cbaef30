"""A local maximum of the density, and the Gaussian that fits its surroundings: Laplace's approximation."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from stanchion.core.arrays import Array
from stanchion.core.streams import fixed_stream
from stanchion.engines.protocol import StanDensity

LARGEST_DIMENSION = 500
# Newton's method has converged once it promises less gain in log density than this.
NEGLIGIBLE_GAIN = 0.01
NEWTON_STEPS, WIDTH_STEPS = 25, 30
STEP_FRACTIONS = np.array([3, 1, 0.5, 0.15, 0.02, 1e-3])
GAUSSIAN_PROBES = 16


@dataclass(frozen=True, eq=False)
class Peak:
    """The Gaussian has mean `point` and covariance `root @ root.T`.

    `misfit` is the mean square error of its gradient, relative to the gradient, at points drawn from it.
    """

    point: Array
    log_density: float
    root: Array
    misfit: float = np.inf

    @cached_property
    def log_volume(self) -> float:
        return float(np.linalg.slogdet(self.root)[1])

    @property
    def log_mass(self) -> float:
        """Laplace's approximation, less a constant. It only screens: weights come from draws."""
        return self.log_density + self.log_volume

    @cached_property
    def _whitening(self) -> Array:
        return np.linalg.inv(self.root).T

    def distances(self, points: Array) -> Array:
        """Squared Mahalanobis distances."""
        white = (points - self.point) @ self._whitening
        return np.vecdot(white, white)


def peak_near(density: StanDensity, point: Array, tolerance: float = NEGLIGIBLE_GAIN) -> Peak | None:
    """Finish an optimisation with Newton's method, or return None if it is not heading for a maximum."""
    root = np.diag(1e-5 * np.maximum(np.abs(point) * 1e-2, 1))
    for _ in range(NEWTON_STEPS if density.dim <= 50 else 3):
        log_densities, gradients = density.gradient(np.vstack([point, point + root.T]))
        if not np.isfinite(gradients).all():
            return None
        curvature = (gradients[0] - gradients[1:]) @ root
        diagonal = np.diag(curvature)
        if (diagonal == 0).any():  # Beside a kink, or below the precision of the gradient.
            root = root * np.where(diagonal == 0, -30, 1)
            continue
        wider, concave = _widened(root, curvature)
        pull = gradients[0] @ wider
        gain = 0.0
        if not concave or pull @ pull / 2 > tolerance:
            trials = point + STEP_FRACTIONS[:, None] * (wider @ pull)
            at_trials = density.log_density(trials)
            gain = at_trials.max() - log_densities[0]
        if not gain >= (tolerance if concave else 1e-6) or not (concave or density.dim <= 50):
            return _fitted(density, Peak(point, float(log_densities[0]), wider)) if concave else None
        point, root = trials[at_trials.argmax()], wider * 1e-3
    return None


def _widened(root: Array, curvature: Array) -> tuple[Array, bool]:
    """The root of the covariance from the Hessian along the columns of `root`, and whether it is that of a maximum.

    If not, the curvatures' magnitudes still give a step that leads uphill.
    """
    scale = np.abs(np.diag(curvature)) ** -0.5
    scaled = (curvature + curvature.T) / 2 * scale * scale[:, None]
    try:
        factor = np.linalg.cholesky(scaled)
        if np.diag(factor).min() > 1e-7:
            return (root * scale) @ np.linalg.inv(factor).T, True
    except np.linalg.LinAlgError:
        pass
    values, vectors = np.linalg.eigh(np.nan_to_num(scaled, posinf=0, neginf=0))
    return (root * scale) @ vectors / np.sqrt(np.abs(values) + 1e-10), False


def _fitted(density: StanDensity, peak: Peak) -> Peak | None:
    """Rescale until the density falls by about a half at one standard deviation, for kinks and flat tops."""
    dim = density.dim
    # Each column's multiplier is bracketed, in logs, by those found too narrow and too wide.
    log_widths, narrow, wide = np.zeros(dim), np.full(dim, -np.inf), np.full(dim, np.inf)
    for _ in range(WIDTH_STEPS if dim <= 50 else 0):
        steps = (peak.root * np.exp(log_widths)).T
        sides = peak.log_density - density.log_density(np.vstack([peak.point + steps, peak.point - steps]))
        if sides.min() < -1:
            return None  # A ripple on a slope.
        sides = sides.reshape(2, dim)
        drops = np.where(np.isfinite(sides).all(axis=0), sides.mean(axis=0), sides.min(axis=0))
        unsettled = ((drops < 0.3) | (drops > 0.8)) & (wide - narrow > 0.2)
        if not unsettled.any():
            break
        narrow, wide = np.where(drops < 0.3, log_widths, narrow), np.where(drops > 0.8, log_widths, wide)
        guess = log_widths - np.log(2 * np.clip(drops, 1e-8, 1e40)) / 2
        bracketed = np.isfinite(wide - narrow)
        log_widths = np.where(unsettled, np.where(bracketed, (narrow + wide) / 2, guess), log_widths)
    peak = replace(peak, root=peak.root * np.exp(log_widths))
    probes = fixed_stream().standard_normal((GAUSSIAN_PROBES // 2, dim))
    probes = np.vstack([probes, -probes])
    with np.errstate(all="ignore"):
        errors = density.gradient(peak.point + probes @ peak.root.T)[1] @ peak.root + probes
        return replace(peak, misfit=float(np.nan_to_num(np.square(errors).sum() / np.square(probes).sum(), nan=np.inf)))


def peak_of_draws(points: Array, log_densities: Array) -> Peak:
    """The Gaussian that fits (n, dim) draws, for a mode that has no finite maximum."""
    count, dim = points.shape
    covariance = np.atleast_2d(np.cov(points.T))
    shrinkage = dim / (dim + count)
    variances = np.diag(covariance) + 1e-12 * (1e-12 + points.mean(axis=0) ** 2) * (np.diag(covariance) == 0)
    root = np.linalg.cholesky((1 - shrinkage) * covariance + shrinkage * np.diag(variances))
    return Peak(points.mean(axis=0), float(log_densities.mean()) + dim / 2, root)


def massless_depth(dim: int) -> float:
    """No difference in width that is seen in practice makes up for a log density this much lower."""
    return 25 + 6 * dim


def with_mass(peaks: list[Peak]) -> list[Peak]:
    """The peaks that may hold mass, heaviest first, with a wide margin for the error in Laplace's estimate."""
    ordered = sorted(peaks, key=lambda peak: -peak.log_mass)
    return [peak for peak in ordered if peak.log_mass > ordered[0].log_mass - 13 - len(peak.point) / 2]
