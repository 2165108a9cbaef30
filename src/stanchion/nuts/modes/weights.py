"""Weighing separately sampled modes, and assembling their draws in the right proportions.

Space is divided into one region for each mode. A chain's draws within a region follow the posterior
restricted to it, whether or not the chain also strays elsewhere, so no mass is counted twice. Each region's
mass comes from bridge sampling or, where chains cross freely and that is more precise, from counting.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from stanchion.core.arrays import Array
from stanchion.core.run import Run
from stanchion.diagnostics.convergence import convergence
from stanchion.diagnostics.mixing import LARGEST_R_HAT, SMALLEST_ESS
from stanchion.diagnostics.mixtures import weight_errors
from stanchion.engines.protocol import StanDensity
from stanchion.nuts.modes.bridge import Student, fit_student, log_mass
from stanchion.nuts.modes.peaks import Peak

FEWEST_DRAWS = 20
REGION_FREEDOM = 10


@dataclass(frozen=True, eq=False)
class Mode:
    """One mode's own run. `inside` marks, as (chain, draw), the draws that lie in its region."""

    run: Run
    peak: Peak
    inside: Array
    weight: float
    relative_error: float

    def positions(self, counts: Array) -> list[Array]:
        """For each chain, evenly spaced positions (in the flattened run) of that many draws inside the region."""
        own = [np.flatnonzero(marks) + chain * len(marks) for chain, marks in enumerate(self.inside)]
        if any(len(found) < count for found, count in zip(own, counts, strict=True)):
            pooled = np.concatenate(own)
            own = np.split(_spaced(pooled, int(counts.sum())), np.cumsum(counts)[:-1])
        return [_spaced(found, count) for found, count in zip(own, counts, strict=True)]

    @cached_property
    def restricted(self) -> Run:
        """The run cut down to its region, on which R-hat is an ordinary test."""
        visits = self.inside.sum(axis=1)
        if self.inside.all():
            return self.run
        length = visits.min() if visits.min() >= visits.mean() / 4 else visits.sum() // len(visits)
        chosen = np.array(self.positions(np.full(len(visits), max(1, length))))
        return replace(self.run, draws=_taken(self.run.draws, chosen), stats=_taken(self.run.stats, chosen))


def _spaced(items: Array, count: int) -> Array:
    return items[np.arange(count) * len(items) // max(count, 1)]


def _taken(arrays: Mapping[str, Array], positions: Array) -> dict[str, Array]:
    return {name: values[np.divmod(positions, values.shape[1])] for name, values in arrays.items()}


def weigh(density: StanDensity, runs: Sequence[Run], peaks: Sequence[Peak], rng: np.random.Generator) -> list[Mode]:
    """Weigh the mode that each run started in. One whose chains all left it has a weight but no draws inside."""
    points = np.stack([run.unconstrained for run in runs])  # type: ignore[misc]
    count, chains, length, dim = points.shape
    flat = points.reshape(count, chains * length, dim)
    shapes = [Student(peak, REGION_FREEDOM) for peak in peaks]
    masses = np.array([peak.log_mass for peak in peaks])

    def scores(at: Array) -> Array:
        return np.array([shape.log_density(at) for shape in shapes]).T + np.maximum(masses, masses.max() - 3)

    labels = np.array([_labels(mode, flat[mode], scores(flat[mode]), peaks) for mode in range(count)])
    inside = labels == np.arange(count)[:, None]
    early = np.tile(np.arange(length) < length // 3, chains)
    sampled = inside.sum(axis=1) >= min(FEWEST_DRAWS, chains * length)
    inside &= sampled[:, None]
    proposals = [
        fit_student(flat[mode, chosen], peak) if (chosen := inside[mode] & early).sum() > dim else shapes[mode]
        for mode, peak in enumerate(peaks)
    ]
    isolated = inside.all(axis=1)
    if isolated.all():  # No chain crosses, so any border through the empty valleys will do: take the best fit.
        shapes = proposals

    def restricted(mode: int, at: Array) -> Array:
        heights = np.full(len(at), -np.inf)
        own = scores(at).argmax(axis=1) == mode
        heights[own] = density.log_density(at[own])
        return heights

    estimates = []
    for mode, proposal in enumerate(proposals):
        draws = flat[mode, inside[mode] & ~early]
        draws = _spaced(draws, min(len(draws), 10_000))
        estimates.append(log_mass(partial(restricted, mode), draws, density.log_density(draws), proposal, rng))
    logs, errors = np.array(estimates).T
    weights = np.exp(logs - logs.max())
    weights, errors = _better(weights / weights.sum(), errors, labels.reshape(count * chains, length))
    modes = [
        Mode(run, peak, marks.reshape(chains, length), float(weight), float(error))
        for run, peak, marks, weight, error in zip(runs, peaks, inside, weights, errors, strict=True)
    ]
    return sorted(modes, key=lambda mode: -mode.weight)


def _labels(own: int, points: Array, scores: Array, peaks: Sequence[Peak]) -> Array:
    """Each draw's region. A long tail may cross a border, so only modes whose core was visited count."""
    nearest = scores.argmax(axis=1)
    dim = points.shape[1]
    for other in np.unique(nearest):
        strays = nearest == other
        if other != own and peaks[other].distances(points[strays]).min() > 2 * dim + 2:
            nearest[strays] = own
    return nearest


def _better(weights: Array, errors: Array, labels: Array) -> tuple[Array, Array]:
    """Replace bridge sampling's weights by the time spent in each region, if all chains agree on that more closely."""
    visits = labels[:, :, None] == np.arange(len(weights))
    measured = convergence(visits)
    if (measured.r_hat <= LARGEST_R_HAT).all() and (measured.ess_bulk >= SMALLEST_ESS).all():
        shares = visits.mean(axis=(0, 1))
        share_errors = (shares * measured.ess_bulk) ** -0.5
        if weight_errors(shares, share_errors).max() < weight_errors(weights, errors).max():
            return shares, share_errors
    return weights, errors


def assemble(modes: Sequence[Mode], rng: np.random.Generator) -> Run:
    """Equally weighted draws: each chain interleaves the same-numbered chain of every mode, in their own order."""
    first = modes[0].run
    chains, length = first.chains, first.length
    weights = np.array([mode.weight * mode.inside.any() for mode in modes])
    ends = np.round(np.cumsum(weights) / weights.sum() * chains * length)
    dealt = np.repeat(np.arange(len(modes)), np.diff(ends, prepend=0).astype(int)).reshape(length, chains).T
    labels = rng.permuted(dealt, axis=1)
    chosen = [np.concatenate(mode.positions((labels == number).sum(axis=1))) for number, mode in enumerate(modes)]

    def mixed(parts: Sequence[Mapping[str, Array]]) -> dict[str, Array]:
        whole = {
            name: np.empty(x.shape, np.result_type(*(part[name] for part in parts))) for name, x in parts[0].items()
        }
        for number, (part, positions) in enumerate(zip(parts, chosen, strict=True)):
            for name, values in _taken(part, positions).items():
                whole[name][labels == number] = values
        return whole

    stats = mixed([mode.run.stats for mode in modes]) | {"mode": labels + 1}
    return replace(
        first, draws=mixed([mode.run.draws for mode in modes]), stats=stats, adaptation={}, unconstrained=None
    )
