"""Climbing to the peaks of a density, and Laplace's approximation there, with no gradient.

Each climber keeps a frame F, with F F' its estimate of the inverse Hessian (BFGS in product form). Slopes
are finite differences along the columns of F, so they stay accurate however badly the density is scaled.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from stanchion.core.arrays import Array
from stanchion.samplers.kernels import LogDensity, State

NUDGE = 1e-4
STRIDES = np.array([0.25, 1.0, 4.0])
MOST_STALLS = 6
LEAST_RISE = 1e-3
WIDTH_ROUNDS = 30
SHORT = 0.05


class LaplacePeak(NamedTuple):
    point: Array
    log_density: float
    frame: Array
    # False if the density is exactly flat along some axis, as on a plateau made by rounding errors.
    rounded: bool = True

    @property
    def log_mass(self) -> float:
        """Laplace's approximation, up to a constant."""
        return self.log_density + float(np.linalg.slogdet(self.frame)[1])


class Climb(NamedTuple):
    """Where a climber stopped, and the place on its way that seemed to hold the most mass.

    The two differ in a funnel, whose highest point lies far down an empty neck.
    """

    top: LaplacePeak
    roomiest: LaplacePeak
    arrived: bool


def climb(
    log_density: LogDensity,
    starts: State,
    evaluations: float,
    known: Callable[[State], Array] | None = None,
    frames: Array | None = None,
) -> list[Climb]:
    """Climb from every start in lock step, within about this many evaluations.

    A climber stops early if `known` says that it has reached a peak found before.
    """
    points, log_densities = starts.points.copy(), starts.log_densities.copy()
    count, dim = points.shape
    frames = np.eye(dim) * np.maximum(1, np.abs(points) / 10)[:, None] if frames is None else frames.copy()
    slopes = _slopes(log_density, points, log_densities, frames)
    strides = 1 / np.maximum(1, np.linalg.norm(slopes, axis=1))
    volumes = np.linalg.slogdet(frames)[1]
    roomiest = State(points.copy(), log_densities.copy())
    most_mass = log_densities + volumes
    stalls = np.zeros(count)
    for _ in range(100 + 10 * dim):
        if known is not None:
            stalls[known(State(points, log_densities))] = MOST_STALLS
        active = np.flatnonzero(stalls < MOST_STALLS)
        evaluations -= active.size * (dim + len(STRIDES))
        if not active.size or evaluations < 0:
            break
        moves = (strides[active, None] * STRIDES)[:, :, None] * slopes[active, None]
        trials = points[active, None] + moves @ frames[active].mT
        trial_log_densities = log_density(trials.reshape(-1, dim)).reshape(active.size, -1)
        best = trial_log_densities.argmax(axis=1)
        rise = trial_log_densities.max(axis=1) - log_densities[active]
        rose = rise > 0
        flat = np.vecdot(slopes[active], slopes[active]) < 10 * LEAST_RISE
        stalls[active] = np.where(rise > LEAST_RISE, 0, stalls[active] + 1 + flat)
        strides[active[~rose]] /= 64
        if not rose.any():
            continue
        rows, chosen = active[rose], (np.flatnonzero(rose), best[rose])
        points[rows], log_densities[rows] = trials[chosen], trial_log_densities[chosen]
        latest = _slopes(log_density, points[rows], log_densities[rows], frames[rows])
        change, growth = _bfgs(moves[chosen], slopes[rows] - latest)
        frames[rows] += (frames[rows] @ moves[chosen][:, :, None]) * change[:, None]
        slopes[rows] = latest + change * np.vecdot(moves[chosen], latest)[:, None]
        # Directions not yet learnt may be far too long, so no move is more than a few times the last.
        reach = 4 * np.linalg.norm(moves[chosen], axis=1) / growth
        free = np.where(change.any(axis=1), 1, np.inf)
        strides[rows] = np.minimum(free, reach / (np.linalg.norm(slopes[rows], axis=1) + 1e-300))
        volumes[rows] += np.log(growth)
        better = log_densities + volumes > most_mass
        roomiest.points[better], roomiest.log_densities[better] = points[better], log_densities[better]
        most_mass = np.maximum(most_mass, log_densities + volumes)
    return [
        Climb(
            LaplacePeak(points[k], float(log_densities[k]), frames[k]),
            LaplacePeak(roomiest.points[k], float(roomiest.log_densities[k]), np.eye(dim)),
            bool(stalls[k] >= MOST_STALLS),
        )
        for k in range(count)
    ]


def _slopes(log_density: LogDensity, points: Array, log_densities: Array, frames: Array) -> Array:
    nudged = points[:, None] + NUDGE * frames.mT
    slopes = (log_density(nudged.reshape(-1, points.shape[1])).reshape(points.shape) - log_densities[:, None]) / NUDGE
    return np.where(np.isfinite(slopes), np.clip(slopes, -1e100, 1e100), 0)


def _bfgs(move: Array, fall: Array) -> tuple[Array, Array]:
    """The w for which F (I + move w') is the next frame, and the factor by which that stretches it."""
    length, curvature = np.vecdot(move, move), np.vecdot(move, fall)
    usable = (curvature > 1e-6 * np.sqrt(length * np.vecdot(fall, fall))) & (curvature > 1e-6 * length)
    usable &= curvature < 1e20 * length
    change = move / np.sqrt(length * curvature)[:, None] - fall / curvature[:, None]
    return np.where(usable[:, None], change, 0), np.where(usable, np.sqrt(length / curvature), 1)


def measure(log_density: LogDensity, peak: LaplacePeak, correlations: bool) -> LaplacePeak:
    """Fit the frame to how the density falls about one standard deviation away.

    Steps that long see through kinks, flat tops and hard edges, where the Hessian says nothing.
    """
    dim = len(peak.point)
    usable = np.isfinite(peak.frame).all() and np.linalg.cond(peak.frame) < 1e14
    frame = _widths(log_density, peak, peak.frame if usable else np.eye(dim))
    first, second = np.triu_indices(dim if correlations else 0, 1)
    # Short central differences, since a curved ridge would swamp the cross terms of long ones.
    offsets = SHORT * np.vstack([frame.T, frame.T[first] + frame.T[second]])
    pair = log_density(peak.point + np.vstack([offsets, -offsets])).reshape(2, -1)
    falls = (2 * peak.log_density - pair.sum(axis=0)) / SHORT**2
    hessian = np.diag(falls[:dim])
    hessian[first, second] = hessian[second, first] = (falls[dim:] - falls[first] - falls[second]) / 2
    if first.size and np.isfinite(hessian).all():
        values, vectors = np.linalg.eigh(hessian)
        if values[0] > 1e-6:
            frame = _widths(log_density, peak, frame @ (vectors / np.sqrt(values)))
    return LaplacePeak(peak.point, peak.log_density, frame, rounded=bool(np.all(np.abs(falls[:dim]) > 1e-4)))


def _widths(log_density: LogDensity, peak: LaplacePeak, frame: Array) -> Array:
    """Stretch each column until the log density, averaged over its two ends, falls by about a half."""
    dim = len(frame)
    widths, short, long = np.ones(dim), np.zeros(dim), np.full(dim, np.inf)
    pending = np.arange(dim)
    for _ in range(WIDTH_ROUNDS):
        offsets = (frame * widths).T[pending]
        ends = log_density(peak.point + np.vstack([offsets, -offsets])).reshape(2, -1)
        # Beside a hard edge only one end tells anything.
        fall = peak.log_density - np.where(np.isinf(ends).any(axis=0), ends.max(axis=0), ends.mean(axis=0))
        tried = widths[pending]
        short[pending] = np.where(fall < 0.5, tried, short[pending])
        long[pending] = np.where(fall < 0.5, long[pending], tried)
        guess = tried * np.clip(np.sqrt(0.5 / np.maximum(fall, 1e-12)), 1 / 30, 30)
        near = (fall > 0.3) & (fall < 0.8)
        bracketed = ~near & (short[pending] > 0) & np.isfinite(long[pending])
        widths[pending] = np.where(bracketed, np.sqrt(short[pending] * long[pending]), guess)
        pending = pending[~near & (long[pending] > 1.5 * short[pending]) & (widths[pending] < 1e15)]
        if not pending.size:
            break
    return frame * widths
