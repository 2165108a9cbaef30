"""The search for modes in the plane.

A mode can hide in both marginals, so lines alone would miss it. Two grids are searched: a polar one, whose
resolution is even, and a product grid, for axes of different scales. All their local maxima are climbed at
once by Nelder and Mead's method. Polar grids around the modes found then reveal close neighbours.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from stanchion.core.arrays import Array
from stanchion.exact.quadrature.batches import ArrayRecord
from stanchion.exact.quadrature.domain import Axis, LogDensity

_GRID_STEP = 0.2  # Spacings are fractions of the distance from a grid's centre.
_POLAR_STEP = 0.036
_POLAR_POINTS = 70_000
_LOCAL_STEP = 0.1
_LOCAL_ROUNDS = 4
_LOCAL_GRIDS = 8  # In each round.
_STEPS = 250
_SHARED_STEPS, _FINALISTS = 40, 24  # After this many steps only the highest climbers go on.
_STENCIL = np.array([[1, 0], [0, 1], [0.5**0.5, 0.5**0.5], [0.5**0.5, -(0.5**0.5)]])
_FAINTEST = 70.0  # In log mass, below the heaviest mode.
_BETWEEN = np.array([0.02, 0.382, 0.707, 0.98])  # Irregular, so as not to land on the modes of a lattice.


@dataclass(frozen=True)
class PlaneModes(ArrayRecord):
    """Positions (n, 2), log densities (n,), and lengths (n, 2) over which each peak is nearly flat."""

    points: Array
    log_densities: Array
    sizes: Array


def find_modes(density: LogDensity, axes: Sequence[Axis], hints: Array) -> PlaneModes:
    """Return distinct modes, or distinct points along a curved ridge; none if nothing was finite."""
    horizons = np.array([axis.horizon for axis in axes])
    product = np.stack(np.meshgrid(*(axis.probes(_GRID_STEP, np.log(6)) for axis in axes)), axis=-1)
    reach = 2 * max(axis.reach for axis in axes)
    grids = [product, _polar(reach, max(_POLAR_STEP, np.sqrt(2 * np.pi * np.log(reach) / _POLAR_POINTS))) / 2]
    found = PlaneModes(np.empty((0, 2)), np.empty(0), np.empty((0, 2)))
    for _ in range(_LOCAL_ROUNDS):
        starts = [_grid_maxima(density, grid, horizons) for grid in grids] + [(hints, 1e-4 + 1e-10 * np.abs(hints))]
        before = len(found)
        found = _with_distinct(density, found, _climb(density, *map(np.concatenate, zip(*starts, strict=True))))
        # Further than this many sds from a mode, the wide grids are the finer ones.
        sds = np.sqrt(np.diagonal(covariances(density, found[np.arange(before, len(found))]), 0, 1, 2))
        radii = np.minimum(((1 + np.abs(found.points[before:])) / sds).max(axis=1) / 2, 1e4)
        narrow = np.flatnonzero(radii > 4)[:_LOCAL_GRIDS]
        step = _LOCAL_STEP * np.sqrt(len(narrow))
        grids = [found.points[before + row] + sds[row] * _polar(radii[row], step) for row in narrow]
        hints = hints[:0]
        if not grids:
            break
    return found


def covariances(density: LogDensity, modes: PlaneModes) -> Array:
    """The covariance of a normal that fits each mode, or a guess from its size where none does.

    Second differences are taken in a frame that is rescaled until they are near 1 in every direction.
    """
    frames = guess = 10 * modes.sizes[:, None] * np.eye(2)  # ArrayRecord are the frame's axes.
    for _ in range(10):
        offsets = _STENCIL @ frames
        around = density((modes.points[:, None] + np.stack([offsets, -offsets])).reshape(-1, 2)).reshape(2, -1, 4)
        a, b, plus, minus = np.clip(2 * modes.log_densities[:, None] - around.sum(axis=0), -1e30, 1e30).T
        curvatures, directions = np.linalg.eigh(np.array([[a, (plus - minus) / 2], [(plus - minus) / 2, b]]).T)
        frames = np.clip(np.abs(curvatures), 1e-2, 1e4)[..., None] ** -0.5 * (directions.mT @ frames)
        if (fitted := ((curvatures > 0.5) & (curvatures < 2)).all(axis=1)).all():
            break
    frames = np.where(fitted[:, None, None], frames, guess)
    return frames.mT @ frames


def _polar(radius: float, step: float) -> Array:
    """A grid from radius 1 outwards, with alternate rings staggered."""
    radii = np.exp(np.arange(0, np.log(radius) + step, step))[:, None]
    angles = np.arange(0, 2 * np.pi + step, step) + step / 2 * (np.arange(len(radii))[:, None] % 2)
    return np.stack([radii * np.cos(angles), radii * np.sin(angles)], axis=-1)


def _grid_maxima(density: LogDensity, points: Array, horizons: Array) -> tuple[Array, Array]:
    """The local maxima of a (rows, columns, 2) grid, and its spacing there."""
    inside = (np.abs(points) < 1.3 * horizons).all(axis=-1)
    log_densities = np.full(inside.shape, -np.inf)
    log_densities[inside] = density(points[inside])
    padded, peak = np.pad(log_densities, 1, constant_values=-np.inf), np.isfinite(log_densities)
    for i, j in np.ndindex(3, 3):
        neighbour = padded[i : i + log_densities.shape[0], j : j + log_densities.shape[1]]
        # A plateau counts once.
        peak &= log_densities > neighbour if (i, j) < (1, 1) else log_densities >= neighbour
    return points[peak], np.hypot(*np.gradient(points, axis=(0, 1)))[peak] / 2


def _climb(density: LogDensity, starts: Array, sizes: Array) -> PlaneModes:
    corners = starts[:, None] + sizes[:, None] * np.array([[0, 0], [1, 0], [0, 1]])
    log_densities = density(corners.reshape(-1, 2)).reshape(-1, 3)
    active = np.flatnonzero(log_densities.max(axis=1) > -np.inf)
    for step in range(_STEPS):
        order = np.argsort(-log_densities[active], axis=1)
        x, y = corners[active[:, None], order], log_densities[active[:, None], order]
        corners[active], log_densities[active] = x, y
        # Corners can tie around a peak that is still unresolved, so level triangles get a few more steps.
        shortfall = np.maximum(log_densities.max(initial=-np.inf) - y[:, 0] - 100, 0)
        tolerance = 0.003 + 1e-3 * shortfall + 1e-14 * np.abs(y[:, 0])
        going = (y[:, 0] - y[:, 2] > tolerance) | (step < 8)
        if step > _SHARED_STEPS and going.sum() > _FINALISTS:
            going &= y[:, 0] >= np.sort(y[going, 0])[-_FINALISTS]
        active, x, y = active[going], x[going], y[going]
        if not len(active):
            break
        corners[active], log_densities[active] = _nelder_mead_step(density, x, y)
    rows, best = np.arange(len(log_densities)), log_densities.argmax(axis=1)
    points = corners[rows, best]
    sizes = np.maximum(np.ptp(corners, axis=1), 4 * np.spacing(np.abs(points) + 1e-50))
    return PlaneModes(points, log_densities[rows, best], sizes)


def _nelder_mead_step(density: LogDensity, x: Array, y: Array) -> tuple[Array, Array]:
    """Move triangles whose corners `x` are sorted from the highest log density `y` to the lowest."""
    middle = (x[:, 0] + x[:, 1]) / 2
    away = middle - x[:, 2]
    point = middle + away
    at_point = density(point)
    expand, contract = at_point > y[:, 0], at_point <= y[:, 1]
    again = np.flatnonzero(expand | contract)
    factor = np.where(expand, 2.0, np.where(at_point > y[:, 2], 0.5, -0.5))
    other = (middle + factor[:, None] * away)[again]
    at_other = density(other)
    better = at_other > np.maximum(at_point, y[:, 2])[again]
    point[again[better]], at_point[again[better]] = other[better], at_other[better]
    contract[again[better]] = False
    x[~contract, 2], y[~contract, 2] = point[~contract], at_point[~contract]
    if contract.any():
        x[contract, 1:] = (x[contract, :1] + x[contract, 1:]) / 2
        y[contract, 1:] = density(x[contract, 1:].reshape(-1, 2)).reshape(-1, 2)
    return x, y


def _with_distinct(density: LogDensity, known: PlaneModes, candidates: PlaneModes) -> PlaneModes:
    """Add the candidates that may hold mass, and that a dip divides from every mode kept."""
    everything = PlaneModes.joined([known, candidates])
    log_masses = everything.log_densities + np.log(everything.sizes).sum(axis=1)
    heavy = log_masses > log_masses.max(initial=-np.inf) - _FAINTEST
    heavy |= everything.log_densities > everything.log_densities.max(initial=-np.inf) - _FAINTEST
    count = len(known)
    waiting = count + np.flatnonzero(heavy[count:])
    waiting = waiting[np.argsort(-everything.log_densities[waiting], kind="stable")]
    kept, row = list(range(count)), 0
    while len(waiting):
        if row == len(kept):
            kept.append(int(waiting[0]))
            waiting = waiting[1:]
        mode, others = everything[np.array(kept[row])], everything[waiting]
        offsets = others.points - mode.points
        near = np.flatnonzero((np.abs(offsets) < 100 * (others.sizes + mode.sizes)).all(axis=1))
        between = density((mode.points + offsets[near, None] * _BETWEEN[:, None]).reshape(-1, 2)).reshape(-1, 4)
        chord = mode.log_densities + np.outer(others.log_densities[near] - mode.log_densities, _BETWEEN)
        waiting = np.delete(waiting, near[(between > chord - 0.5).all(axis=1)])
        row += 1
    return everything[np.array(kept, dtype=int)]
