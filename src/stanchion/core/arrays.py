"""The array type, and how the elements of a variable are named."""

import itertools
from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

type Array = NDArray[Any]


def element_names(
    name: str, shape: tuple[int, ...], labels: Sequence[Sequence[object] | None] | None = None
) -> list[str]:
    """Name each element as Stan does (1-based, or by label), in the order of `array.ravel()`."""
    if not shape:
        return [name]
    axes = [
        [str(index) for index in (range(1, size + 1) if given is None else given)]
        for size, given in zip(shape, labels or [None] * len(shape), strict=True)
    ]
    return [f"{name}[{','.join(index)}]" for index in itertools.product(*axes)]


def variable_of(element: str) -> str:
    """The variable in the name of an element: "theta" in "theta[2]"."""
    return element.partition("[")[0]
