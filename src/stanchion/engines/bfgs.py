"""BFGS ascent from many starts in lock step, with one gradient for each start in each round.

Stan's own L-BFGS cannot be used in this process: at a kink in the density, as under a Laplace prior, its
line search can loop for ever, and a native call cannot be stopped. scipy's takes one start at a time, and
longer to import than most fits take. Each inverse Hessian is kept as a diagonal plus its rank-two updates,
so a round costs no more than the dimension times the rounds so far. After stretches that double in length it
starts afresh from the measured diagonal: without that, a location in the hundreds beside a log scale stalls.
"""

from collections.abc import Callable

import numpy as np

from stanchion.core.arrays import Array

SUFFICIENT_RISE = 1e-4
NEGLIGIBLE_RISE = 1e-4
FIRST_STRETCH, LONGEST_STRETCH = 12, 120
# A start has arrived after two rounds in a row that promise no rise, or after this many failed steps.
PATIENCE = 32

ROUNDS_BETWEEN_CHECKS = 10

type Known = Callable[[Array, Array], Array]
type Gradient = Callable[[Array], tuple[Array, Array]]


def ascend(evaluate: Gradient, starts: Array, rounds: int, known: Known | None = None) -> Array:
    """The highest point reached from each start. One at which the gradient is not finite stays where it is.

    `known` marks, from points and their log densities, those that need go no further.
    """
    points = starts.copy()
    with np.errstate(all="ignore"):
        log_densities, gradients = evaluate(points)
        rows = np.flatnonzero(np.isfinite(gradients).all(axis=1))
        units, stretch = np.ones((len(rows), points.shape[1])), FIRST_STRETCH
        while rows.size:
            rows = _climb(evaluate, points, log_densities, gradients, rows, units, min(stretch, rounds), known)
            if (rounds := rounds - stretch) <= 0 or not rows.size:
                break
            units, stretch = _units(evaluate, points[rows], gradients[rows]), min(2 * stretch, LONGEST_STRETCH)
    return points


def _units(evaluate: Gradient, points: Array, gradients: Array) -> Array:
    """The inverse of the curvature along each axis, at each point."""
    count, dim = points.shape
    nudges = 1e-6 * np.maximum(np.abs(points), 1)
    nudged = evaluate((points[:, None] + nudges[:, None] * np.eye(dim)).reshape(-1, dim))[1].reshape(count, dim, dim)
    curvatures = np.abs(np.diagonal(nudged, axis1=1, axis2=2) - gradients) / nudges
    return 1 / np.where((curvatures > 0) & (curvatures < np.inf), curvatures, 1)


def _climb(
    evaluate: Gradient,
    points: Array,
    log_densities: Array,
    gradients: Array,
    rows: Array,
    units: Array,
    rounds: int,
    known: Known | None,
) -> Array:
    """Advance these rows in place, from a multiple of the diagonal `units`. Return those that are still rising."""
    here, log_density, gradient = points[rows], log_densities[rows], gradients[rows]
    count, dim = here.shape
    left, right = np.zeros((2, count, 2 * rounds, dim))
    scale = units / np.maximum(np.sqrt(np.vecdot(gradient, units * gradient)), 1e-100)[:, None]
    direction, length, idle = scale * gradient, np.ones(count), np.zeros(count)
    unscaled = np.ones(count, dtype=bool)
    for used in range(0, 2 * rounds if count else 0, 2):
        step = length[:, None] * direction
        promised = np.vecdot(gradient, step)
        new_log_density, new_gradient = evaluate(here + step)
        rise, change = new_log_density - log_density, gradient - new_gradient
        curvature = np.vecdot(step, change)
        accepted = (rise >= SUFFICIENT_RISE * promised) & np.isfinite(curvature)
        curved = accepted & (curvature > 1e-8 * promised)
        if unscaled.any():
            scale = scale * np.where(curved & unscaled, curvature / np.vecdot(change, scale * change), 1)[:, None]
            unscaled &= ~curved
        np.copyto(here, here + step, where=accepted[:, None])
        np.copyto(gradient, new_gradient, where=accepted[:, None])
        np.copyto(log_density, new_log_density, where=accepted)
        pulled = scale * change + np.vecmat(np.matvec(left[:, :used], change), right[:, :used])
        partner = ((1 + np.vecdot(change, pulled) / curvature)[:, None] / 2 * step - pulled) / curvature[:, None]
        left[curved, used] = right[curved, used + 1] = step[curved]
        right[curved, used] = left[curved, used + 1] = partner[curved]
        direction = scale * gradient + np.vecmat(np.matvec(left[:, : used + 2], gradient), right[:, : used + 2])
        # Too short a step shows as a slope that has hardly changed; too long a one is cut back along a parabola.
        shorter = np.fmin(np.fmax(promised / (2 * (promised - rise)), 0.1), 0.5)
        longer = np.where(curved, np.where(curvature < 0.2 * promised, 3, 1), 5 * length)
        length = np.where(accepted, longer, length * shorter)
        idle = np.where(promised > NEGLIGIBLE_RISE, (idle + 1) * ~accepted, idle + PATIENCE / 2)
        if known and (used // 2 + 1) % ROUNDS_BETWEEN_CHECKS == 0:
            idle[known(here, log_density)] = PATIENCE
        if not (going := idle < PATIENCE).all():
            points[rows] = here
            rows, here, log_density, gradient, left, right = (
                x[going] for x in (rows, here, log_density, gradient, left, right)
            )
            scale, direction, length, idle = (x[going] for x in (scale, direction, length, idle))
            unscaled = unscaled[going]
            if not rows.size:
                break
    points[rows], log_densities[rows], gradients[rows] = here, log_density, gradient
    return rows
