"""Data in which some of a fit's own rows stand among new ones. They must still get the fit's own values."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

import numpy as np

from stanchion.core.arrays import Array
from stanchion.data.binding import Data
from stanchion.data.rebinding import NewData
from stanchion.data.values import checked
from stanchion.language.indexing import counted_size
from stanchion.language.program import DATA, Program
from stanchion.language.queries import identifiers
from stanchion.language.rows.changes import Changes

OWN_ROWS = 8


class Probe(NamedTuple):
    """As many rows as the new data have, of which those at `places` are the fit's rows `own`."""

    values: dict[str, Any]
    places: Array
    own: Array


def rows_of(program: Program, old: Data, new: NewData, changes: Changes) -> list["Rows"]:
    """Sizes that go from one length to another together, as those of several outcomes do, count the same rows."""
    sizes = defaultdict(set)
    for name in program.names(DATA):
        for axis, size in enumerate(program.sizes[name]):
            if size in changes.sizes:
                sizes[_length(old.values[name], axis), _length(new.data.values[name], axis)].add(size)
    return [Rows(program, old, new, changes, together, *lengths) for lengths, together in sizes.items()]


def _length(value: Any, axis: int) -> int:
    return len(value) if isinstance(value, list) else int(value.shape[axis])


def _taken(value: Any, rows: Array, axes: Collection[int]) -> Any:
    if isinstance(value, list):
        return [value[row] for row in rows]
    for axis in axes:
        value = np.take(value, rows, axis)
    return value


class Rows:
    """The `fitted` rows and the `length` new ones. They are numbered through the fit's and then the new.

    Attributes:
        starts_alike: Whether the shorter are the start of the longer, as when a series is continued.
        are_in_place: Whether each row is still the one that the fit had at its place.
    """

    def __init__(
        self, program: Program, old: Data, new: NewData, changes: Changes, sizes: set[str], fitted: int, length: int
    ) -> None:
        self.program, self.old, self.fitted, self.length = program, old.values, fitted, length
        data = program.names(DATA)
        axes = {name: [axis for axis, size in enumerate(program.sizes[name]) if size in sizes] for name in data}
        self.axes = {name: found for name, found in axes.items() if found}
        counts = identifiers(*(program.types[name].sizes[found[0]] for name, found in self.axes.items()))
        numbers = [name for name in new.changed if name in old.arrays and not program.sizes[name]]
        counts |= {name for name in numbers if (old.values[name], new.data.values[name]) == (fitted, length)}
        sized = [name for name in data if name in counts or counts & identifiers(*program.types[name].sizes)]
        # All else is the fit's, or the fit's rows would have reason to differ.
        self.new = dict(old.values) | {name: new.data.values[name] for name in [*self.axes, *sized]}
        self.given = [name for name in self.axes if name in new.changed - {*new.unknown} and name in old.arrays]
        self.differing = self._differing(np.arange(min(fitted, length)))
        self.starts_alike = not self.differing.size
        is_named = sizes & changes.parameter_sizes or any(counted_size(program, name) in sizes for name in data)
        self.are_in_place = self.starts_alike or (length == fitted and bool(is_named or not sizes & new.replaced))

    def _differing(self, rows: Array) -> Array:
        differs = np.zeros(len(rows), bool)
        for name in self.given:
            old, new = (_taken(values[name], rows, self.axes[name]) for values in (self.old, self.new))
            unequal = (old != new) & ~(np.isnan(old) & np.isnan(new))
            differs |= unequal.any(axis=tuple(axis for axis in range(old.ndim) if axis != self.axes[name][0]))
        return rows[differs]

    def trials(self) -> Iterator[list[Probe]]:
        """Each is a list of probes, of which the first that Stan accepts decides."""
        places = np.arange(self.length)
        fresh = self.fitted + places
        if not self.length or not self.fitted:
            return
        if self.starts_alike:
            yield [self._probe(np.where(places < self.fitted, places, fresh))]
        elif self.are_in_place:
            # Earlier rows may bear on later ones, so it is the later that are changed.
            half = max(self.length // 2, 1)
            moved = np.resize(fresh[self.differing], self.length)
            tails = [fresh, moved] if self.differing[-1] >= half else [moved, fresh]
            yield [self._probe(np.where(places < half, places, tail)) for tail in tails]
        else:
            for first in range(min(2, self.length)):
                alternate = places[first::2]
                alternate = alternate[:: -(-len(alternate) // OWN_ROWS)]
                mixed = fresh.copy()
                mixed[alternate] = self._own(len(alternate), first)
                arrangements = [mixed, self._in_order(mixed), np.sort(self._own(self.length, first))]
                yield [self._probe(rows) for rows in arrangements]

    def _own(self, count: int, turn: int) -> Array:
        """Rows from all over the fit, last first, so that none keeps its neighbours."""
        return np.linspace(self.fitted - 1, 0, count + 2 + turn).round().astype(int)[1 + turn : -1]

    def _in_order(self, rows: Array) -> Array:
        """Sorted by a column that ascends in the fit, as times must."""
        for name in self.given:
            if (old := self.old[name]).ndim == 1 and (np.diff(old) > 0).all():
                return rows[np.argsort(np.concatenate([old, self.new[name]])[rows])]
        return rows

    def _probe(self, rows: Array) -> Probe:
        values = dict(self.new)
        for name, axes in self.axes.items():
            old, new = self.old[name], self.new[name]
            if len(axes) == 1:
                both = old + new if isinstance(old, list) else np.concatenate([old, new], axes[0])
                values[name] = _taken(both, rows, axes)
            elif (rows < self.fitted).all():  # Distances between rows, of which only the fit's own are known.
                values[name] = _taken(old, rows, axes)
        places = np.flatnonzero(rows < self.fitted)
        return Probe(values, places, rows[places])

    def require_within_bounds(self, probe: Probe) -> None:
        """The embedded engine may leave the bounds of data to us."""
        for name in self.axes:
            checked(name, probe.values[name], self.program.types[name], probe.values, allow_nan=True)
