"""The one check that two programs, or two engines, compute the same thing at given draws.

Each function says what differed, or returns None. Agreement at draws of one density says nothing of where only the
other has mass, so a rewrite that may move the support is checked at draws of both.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import Protocol

import numpy as np

from stanchion.core.arrays import Array

# An error this small, in a log density or as a share of a quantity's spread, moves no estimate.
NEGLIGIBLE = 1e-6
# What a long sum may lose when it is reordered, and what a few operations may, as shares of their size.
SUM_ROUNDING, ROUNDING = 1e-11, 1e-14
# Noise is measured over this share of the way to another draw. However noisy, a density may not be out by more.
NOISE_STEP, NOISE_MARGIN, LARGEST_NOISE = 1e-3, 30, 0.01

# From (n, dim) points to the other density's coordinates, with log |d points / d result|. NaN if there is none.
type ChangeOfVariables = Callable[[Array], tuple[Array, Array]]


class Differentiable(Protocol):
    @property
    def dim(self) -> int: ...

    def gradient(self, points: Array) -> tuple[Array, Array]:
        """Log densities (n,) and gradients (n, dim). A rejected point gives -inf."""


def density_difference(
    reference: Differentiable, other: Differentiable, points: Array, change: ChangeOfVariables | None = None
) -> str | None:
    """How two densities differ, beyond one constant and rounding, at (n, dim) draws in `reference`'s coordinates.

    They must reject the same points. Without a `change` they share coordinates, and their gradients must agree too.
    """
    if reference.dim != other.dim:
        return f"one has {reference.dim} unconstrained parameters and the other {other.dim}"
    with np.errstate(all="ignore"):
        images, log_jacobians = change(points) if change else (points, np.zeros(len(points)))
        (own, own_gradients), (theirs, their_gradients) = _evaluated(reference, points), _evaluated(other, images)
        theirs = theirs - log_jacobians
        kept = np.isfinite(own)
        if disputed := int((kept != np.isfinite(theirs)).sum()):
            return f"only one of them rejects {disputed} of {len(points)} draws"
        if not kept.any():
            return "both reject every draw, so nothing could be compared"
        sides = (
            _Values(reference, points[kept], own[kept], own_gradients[kept]),
            _Values(other, images[kept], theirs[kept], their_gradients[kept]),
        )
        return _gap(*sides, with_gradients=not change)


def recorded_difference(density: Differentiable, points: Array, log_densities: Array) -> str | None:
    """How a density differs, beyond one constant and rounding, from the values that a sampler recorded at its draws."""
    with np.errstate(all="ignore"):
        own = _Values(density, points, *_evaluated(density, points))
        if rejected := int((~np.isfinite(own.log_densities)).sum()):
            return f"only one of them rejects {rejected} of {len(points)} draws"
        return _gap(own, _Values(density, points, log_densities, own.gradients), with_gradients=False)


def output_difference(
    reference: Mapping[str, Array], other: Mapping[str, Array], names: Iterable[str] | None = None
) -> str | None:
    """The first of these (draw, *shape) variables, by default all of `reference`, that differs beyond rounding."""
    for name in reference if names is None else names:
        if name not in reference or name not in other:
            return f"only one of them gives {name}"
        own, theirs = reference[name], other[name]
        if own.shape != theirs.shape:
            return f"{name} has shape {own.shape[1:]} in one and {theirs.shape[1:]} in the other"
        if not own.size:
            continue
        finite = np.where(np.isfinite(own), own, 0) * 1.0
        spread = np.median(np.abs(finite - finite.mean(axis=0)), axis=0)
        # An element near zero may be a difference of terms as large as its neighbours.
        typical = np.median(np.abs(finite).reshape(len(own), -1), axis=1).reshape(-1, *[1] * (own.ndim - 1))
        tolerances = NEGLIGIBLE * spread + SUM_ROUNDING * (np.abs(finite) + typical) + ROUNDING
        if (wrong := ~_close(own * 1.0, theirs * 1.0, tolerances)).any():
            return f"{name} is {own[wrong][0]:.12g} in one and {theirs[wrong][0]:.12g} in the other"
    return None


class _Values:
    """A density's values and gradients at points that it accepts."""

    def __init__(self, density: Differentiable, points: Array, log_densities: Array, gradients: Array) -> None:
        self.density, self.points, self.log_densities, self.gradients = density, points, log_densities, gradients
        slopes = np.abs(np.nan_to_num(gradients, posinf=0, neginf=0))
        self.slopes = slopes + np.median(slopes, axis=0)

    def rounding(self) -> Array:
        """At each point, what the log density may lose by the order of its sums and the last digits of the point."""
        return SUM_ROUNDING * np.abs(self.log_densities) + ROUNDING * (self.slopes * np.abs(self.points)).sum(axis=1)

    def noise(self) -> float:
        """How far the log density typically strays, over a short step, from the integral of its own gradient."""
        steps = NOISE_STEP * (np.roll(self.points, 1, axis=0) - self.points)
        values, gradients = _evaluated(self.density, np.concatenate([self.points, self.points + steps]))
        (before, after), slopes = np.split(values, 2), np.mean(np.split(gradients, 2), axis=0)
        strays = np.abs(after - before - (slopes * steps).sum(axis=1))
        return float(np.median(np.nan_to_num(strays, posinf=0)))


def _evaluated(density: Differentiable, points: Array) -> tuple[Array, Array]:
    """A point that is not finite counts as rejected."""
    log_densities, gradients = np.full(len(points), -np.inf), np.full(points.shape, np.nan)
    if (finite := np.isfinite(points).all(axis=1)).any():
        log_densities[finite], gradients[finite] = density.gradient(points[finite])
    return log_densities, gradients


def _gap(own: _Values, theirs: _Values, with_gradients: bool) -> str | None:
    def beyond(tolerances: Array) -> str | None:
        gap = _log_density_gap(own, theirs, tolerances)
        return gap or (_gradient_gap(own, theirs, tolerances) if with_gradients else None)

    tolerances = NEGLIGIBLE + own.rounding() + theirs.rounding()
    if not beyond(tolerances):
        return None
    # Large terms that cancel, as in `y - (1e9 + mu)`, leave noise that no value shows the size of.
    return beyond(tolerances + min(NOISE_MARGIN * max(own.noise(), theirs.noise()), LARGEST_NOISE))


def _log_density_gap(own: _Values, theirs: _Values, tolerances: Array) -> str | None:
    gaps = theirs.log_densities - own.log_densities
    if (gaps - tolerances).max() <= (gaps + tolerances).min():
        return None
    return f"the gap between their log densities varies by {np.ptp(gaps):.3g} over {len(gaps)} draws"


def _gradient_gap(own: _Values, theirs: _Values, tolerances: Array) -> str | None:
    # Along a flat direction both gradients are rounding alone.
    sizes = own.slopes + 1 / np.maximum(own.points.std(axis=0), 1)
    shares = np.minimum(tolerances, 0.5)[:, None]
    if not (wrong := ~_close(own.gradients, theirs.gradients, shares * sizes)).any():
        return None
    first, second, coordinate = own.gradients[wrong][0], theirs.gradients[wrong][0], np.argwhere(wrong)[0, 1] + 1
    return f"the gradient in coordinate {coordinate} is {first:.6g} in one and {second:.6g} in the other"


def _close(own: Array, theirs: Array, tolerances: Array) -> Array:
    with np.errstate(invalid="ignore"):
        return (np.abs(own - theirs) <= tolerances) | (own == theirs) | (np.isnan(own) & np.isnan(theirs))
