"""Variables side by side as scalar columns, with their names."""

import math
from collections.abc import Callable, Mapping
from functools import cached_property

import numpy as np

from stanchion.core.arrays import Array, element_names
from stanchion.diagnostics.convergence import Convergence, convergence

type Namer = Callable[[str, tuple[int, ...]], list[str]]


class Columns:
    """`values` is (chain, draw, column), and `spans` gives each variable's columns."""

    def __init__(self, draws: Mapping[str, Array], namer: Namer = element_names) -> None:
        self._shapes = {name: values.shape[2:] for name, values in draws.items()}
        self._namer = namer
        flat = [x.reshape(*x.shape[:2], math.prod(x.shape[2:])) for x in draws.values()]
        self.values: Array = np.concatenate(flat, axis=2, dtype=float) if flat else np.empty((1, 1, 0))
        ends = np.cumsum([block.shape[2] for block in flat]).tolist()
        self.spans = {name: range(end - x.shape[2], end) for name, x, end in zip(draws, flat, ends, strict=True)}

    @cached_property
    def names(self) -> list[str]:
        return [element for name, shape in self._shapes.items() for element in self._namer(name, shape)]

    @property
    def pooled(self) -> Array:
        chains, length, width = self.values.shape
        return self.values.reshape(chains * length, width)

    @cached_property
    def convergence(self) -> Convergence:
        return convergence(self.values)
