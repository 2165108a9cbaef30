"""Many lines, panels or modes at once, as arrays with a row for each."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from stanchion.core.arrays import Array


@dataclass(frozen=True)
class ArrayRecord:
    """A record whose fields are arrays of one length."""

    def _arrays(self) -> list[Array]:
        return [getattr(self, field.name) for field in fields(self)]

    def __len__(self) -> int:
        return len(self._arrays()[0])

    def __getitem__(self, rows: Array) -> Self:
        return type(self)(*(array[rows] for array in self._arrays()))

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*(part._arrays() for part in parts), strict=True)))


def expanded(counts: Array) -> tuple[Array, Array]:
    """List every (group, position) for groups of the given sizes."""
    group = np.repeat(np.arange(len(counts)), counts)
    return group, np.arange(len(group)) - (np.cumsum(counts) - counts)[group]


def group_max(group: Array, values: Array, count: int) -> Array:
    largest = np.full(count, -np.inf)
    np.maximum.at(largest, group, values)
    return largest
