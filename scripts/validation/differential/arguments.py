"""Arguments of any type, as data or as functions of the shared parameters.

All their numbers and sizes are data, so that one compiled call serves for many values.
"""

import math
from dataclasses import dataclass, replace
from itertools import batched
from random import Random
from typing import Any

import numpy as np

from differential.domains import Domain
from differential.signatures import Kind

SCALARS = ("a", "b", "c", *(f"M[{row}, {column}]" for row in (1, 2, 3) for column in (1, 2, 3)))
VECTORS = ("u", "v", "w", "M[:, 1]", "M[:, 2]", "M[:, 3]")
MATRICES = ("M", "(M' - u * v' / 3)", "(w * u' / 3 + M / 2)")
# Real values at which functions often take another path.
EDGES = (0.0, 0.0, 1.0, -1.0, 40.0, -40.0, 800.0, np.inf, -np.inf, np.nan)
INTEGER_EDGES = (0, 0, -1, 1, 7, 40)


@dataclass(frozen=True)
class Argument:
    """`shape` is that of a matrix. A vector, or an array of scalars, has its last size. Other arrays have two."""

    position: int
    kind: Kind
    domain: Domain
    is_data: bool
    shape: tuple[int, int] = (3, 3)
    edge: float | None = None

    @property
    def name(self) -> str:
        return f"{'x' if self.is_data else 'p'}{self.position}_{self.kind.word}"

    @property
    def _leaf(self) -> Kind:
        """The part of the type that one vector or matrix of numbers fills."""
        return Kind(self.kind.element, min(self.kind.array_rank, self.kind.element in ("int", "real")))

    @property
    def _leaf_shape(self) -> tuple[int, ...]:
        return () if self._leaf.is_scalar else self.shape if self.kind.element == "matrix" else self.shape[1:]

    @property
    def _outer_shape(self) -> tuple[int, ...]:
        rank = self.kind.array_rank - self._leaf.array_rank
        is_one_for_each_row = self.kind.element == "int" or self.domain.form == "ordered"
        return (3 if rank == 1 and is_one_for_each_row else 2,) * rank

    @property
    def _form(self) -> str:
        return self.domain.form if (self.domain.form == "symmetric") == (self.kind.element == "matrix") else ""

    @property
    def sizes(self) -> list[str]:
        return [f"{self.name}_size{axis}" for axis in range(len(self._leaf_shape))]

    @property
    def _type(self) -> str:
        sizes = [*map(str, self._outer_shape), *self.sizes]
        outer, inner = (", ".join(part) for part in (sizes[: self.kind.array_rank], sizes[self.kind.array_rank :]))
        return (outer and f"array[{outer}] ") + self.kind.element + (inner and f"[{inner}]")

    def _cut(self, values: Any) -> np.ndarray:
        rank = len(self._leaf_shape)
        whole = np.resize(np.asarray(values), (3,) * rank)
        return np.array(whole[tuple(slice(size) for size in self._leaf_shape)])

    def _with_edge(self, values: np.ndarray, edge: float | None) -> Any:
        if edge is not None and values.size:
            values.flat[-1] = edge
        return values.tolist()

    def data(self) -> dict[str, tuple[str, Any]]:
        declared = {name: ("int", size) for name, size in zip(self.sizes, self._leaf_shape, strict=True)}
        centre, spread = (self._cut(part).astype(float) for part in self.domain[:2])
        if not self.is_data:
            kind = ("real", "vector[{}]", "matrix[{}, {}]")[centre.ndim].format(*self.sizes)
            declared[f"{self.name}_centre"] = kind, self._with_edge(centre, self.edge)
            return declared | {f"{self.name}_spread": (kind, spread.tolist())}
        values = np.empty(self._outer_shape + self._leaf_shape, int if self.kind.element == "int" else float)
        rng = np.random.default_rng(self.position)
        for place, index in enumerate(np.ndindex(self._outer_shape)):
            free = rng.uniform(-1.5, 1.5, (3,) * centre.ndim)
            free = {"centred": free - free.mean(), "symmetric": free + free.T}.get(self._form, free)
            is_integer = self.kind.element == "int"
            values[index] = (
                self._cut(np.roll(self.domain.integers, place)) if is_integer else centre + spread * self._cut(free)
            )
        return declared | {self.name: (self._type, self._with_edge(values, self.edge))}

    def declaration(self) -> str:
        """The local variable that holds it, unless it is data."""
        if self.is_data:
            return ""
        parts = [self._expression(self.position + place) for place in range(math.prod(self._outer_shape))]
        for size in self._outer_shape:
            parts = [f"{{{', '.join(group)}}}" for group in batched(parts, size)]
        return f"{self._type} {self.name} = {parts[0]}; "

    def _expression(self, source: int) -> str:
        sources = (SCALARS, VECTORS, MATRICES)[len(self.sizes)]
        free = sources[source % len(sources)]
        if not self.sizes:
            return f"{self.name}_centre + {self.name}_spread * {free}"
        free = {"centred": f"({free} - mean({free}))", "symmetric": f"({free} + {free}')"}.get(self._form, free)
        value = f"{self.name}_centre + {self.name}_spread .* {free}[{', '.join(f'1:{size}' for size in self.sizes)}]"
        return {"real": f"to_array_1d({value})", "row_vector": f"({value})'"}.get(self.kind.element, value)


def disturbed(arguments: list[Argument], how: str, random: Random) -> list[Argument]:
    """The same arguments with other values or sizes, which the function may well reject."""
    containers = [argument for argument in arguments if not argument.kind.is_scalar]
    chosen = random.choice(containers if how == "short" and containers else arguments)
    if how == "outside":
        centre, spread, _, form, _ = chosen.domain
        changed = replace(chosen, domain=Domain(np.multiply(centre, 0.3), np.multiply(spread, 4), (-1, 5, 0), form))
    elif how == "edge":
        changed = replace(chosen, edge=random.choice(INTEGER_EDGES if chosen.kind.element == "int" else EDGES))
    elif how == "short":
        changed = replace(chosen, shape=(random.choice((1, 2)),) * 2)
    else:
        shape = {"empty": (0, 0), "single": (1, 1), "wide": (2, 3)}[how]
        return [replace(argument, shape=shape) for argument in arguments]
    return [changed if argument is chosen else argument for argument in arguments]
