"""Choosing among draws by name: whole variables ("theta") and single elements ("theta[2]" or "theta[AITKIN]")."""

import math
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from stanchion.core.arrays import Array, element_names, listed, without_index
from stanchion.core.errors import InputError, unknown_name
from stanchion.data import layout
from stanchion.data.labels import Labels


class Element(NamedTuple):
    """One scalar of a variable, under the `name` that the summary gives it, with its (chain, draw) `values`."""

    name: str
    variable: str
    position: tuple[int, ...]
    values: Array

    def of(self, draws: Mapping[str, Array]) -> Array:
        """This scalar in other draws of the same variables."""
        return draws[self.variable][..., *self.position]  # type: ignore[index]


def select(draws: Mapping[str, Array], labels: Labels, names: str | Iterable[str]) -> dict[str, Array]:
    """The named variables and elements, each as (chain, draw, ...)."""
    return {found.name: found.values for found in _found(draws, labels, names)}


def select_elements(
    draws: Mapping[str, Array], labels: Labels, names: str | Iterable[str], most: int | None = None
) -> list[Element]:
    """The same, with each variable split into its elements, of which only the first `most` are taken."""
    elements: dict[str, Element] = {}
    for found in _found(draws, labels, names):
        for element in [found] if found.position else _split(found.name, found.values, labels):
            if len(elements) == most:
                return list(elements.values())
            elements[element.name] = element
    return list(elements.values())


def width(draws: Mapping[str, Array]) -> int:
    """How many elements the variables have."""
    return sum(math.prod(values.shape[2:]) for values in draws.values())


def _split(variable: str, values: Array, labels: Labels) -> Iterator[Element]:
    named = zip(labels.element_names(variable, values.shape[2:]), np.ndindex(values.shape[2:]), strict=True)
    return (Element(name, variable, position, values[..., *position]) for name, position in named)


def _found(draws: Mapping[str, Array], labels: Labels, names: str | Iterable[str]) -> Iterator[Element]:
    """What each name stands for. A whole variable comes unsplit, with no position."""

    @cache
    def spellings(variable: str) -> tuple[list[str], list[str]]:
        shape = draws[variable].shape[2:]
        return labels.element_names(variable, shape), element_names(variable, shape)

    if not (wanted := listed(names)):
        raise InputError("There is nothing to show: name at least one variable.")
    for name in wanted:
        if parts := [part for part in draws if name in (part, layout.variable_of(part))]:
            yield from (Element(part, part, (), draws[part]) for part in parts)
            continue
        if (variable := without_index(str(name))) not in draws:
            raise unknown_name("variable", name, draws)
        labelled, numbered = spellings(variable)
        if name not in labelled and name.replace(" ", "") not in numbered:
            raise unknown_name("element", name, labelled)
        place = labelled.index(name) if name in labelled else numbered.index(name.replace(" ", ""))
        position: Any = np.unravel_index(place, draws[variable].shape[2:])
        yield Element(labelled[place], variable, position, draws[variable][..., *position])
