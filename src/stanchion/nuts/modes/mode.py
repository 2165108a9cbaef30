"""Separately sampled modes, and their draws assembled in the right proportions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from stanchion.core.arrays import Array
from stanchion.core.run import Run
from stanchion.nuts.modes.laplace import Peak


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
            own = np.split(evenly_spaced(pooled, int(counts.sum())), np.cumsum(counts)[:-1])
        return [evenly_spaced(found, count) for found, count in zip(own, counts, strict=True)]

    @cached_property
    def restricted(self) -> Run:
        """The run cut down to its region, on which R-hat is an ordinary test."""
        visits = self.inside.sum(axis=1)
        if self.inside.all():
            return self.run
        length = visits.min() if visits.min() >= visits.mean() / 4 else visits.sum() // len(visits)
        chosen = np.array(self.positions(np.full(len(visits), max(1, length))))
        return replace(self.run, draws=_taken(self.run.draws, chosen), stats=_taken(self.run.stats, chosen))


def evenly_spaced(items: Array, count: int) -> Array:
    return items[np.arange(count) * len(items) // max(count, 1)]


def _taken(arrays: Mapping[str, Array], positions: Array) -> dict[str, Array]:
    return {name: values[np.divmod(positions, values.shape[1])] for name, values in arrays.items()}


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
        first, draws=mixed([mode.run.draws for mode in modes]), stats=stats, adaptation=None, unconstrained=None
    )
