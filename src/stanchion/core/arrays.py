"""The array type, and how the elements of a variable are named. `data.selection` finds them among draws."""

import itertools
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from numpy.typing import NDArray

from stanchion.core.errors import unknown_name

type Array = NDArray[Any]
type Names = str | Iterable[str] | None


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


def without_index(element: str) -> str:
    """The variable in the name of an element: "theta" in "theta[2]"."""
    return element.partition("[")[0]


def listed(names: str | Iterable[str]) -> list[str]:
    """One name or several, as a list."""
    return [names] if isinstance(names, str) or not isinstance(names, Iterable) else list(names)


def elements_named(kind: str, names: str | Iterable[str], elements: Collection[str]) -> list[str]:
    """Those of `elements` that are named, singly or by their variable. `kind` is what a refusal calls them."""
    chosen = []
    for name in listed(names):
        if not (found := [element for element in elements if name in (element, without_index(element))]):
            raise unknown_name(kind, name, elements)
        chosen += found
    return chosen
