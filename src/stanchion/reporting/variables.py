"""Choosing the variables and elements to show."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from stanchion.core.arrays import Array, element_names
from stanchion.core.errors import InputError, unknown_name
from stanchion.data.labels import Labels
from stanchion.data.layout import variable_of
from stanchion.nuts.posterior import Posterior

type Names = str | Iterable[str] | None


def usual_variables(posterior: Posterior) -> list[str]:
    """Parameters first, then derived variables, without log likelihoods and replicates."""
    return [name for name in posterior.draws if name not in posterior.roles.pointwise] or list(posterior.draws)


def row_variables(posterior: Posterior) -> list[str]:
    """Derived variables with a value for each row of the data: they share a size with it, and no parameter does."""
    arrays = posterior.problem.data.arrays if posterior.problem else {}
    rows = {size for values in arrays.values() for size in values.shape}
    rows -= {1, *(size for values in posterior.parameter_draws.values() for size in values.shape[2:])}
    return [name for name in usual_variables(posterior) if rows & set(posterior.draws[name].shape[2:])]


def main_variables(posterior: Posterior) -> list[str]:
    """What figures and reports show unasked."""
    by_row = row_variables(posterior)
    return [name for name in usual_variables(posterior) if name not in by_row]


def selected(posterior: Posterior, names: Names = None) -> dict[str, Array]:
    return select(posterior.draws, posterior.labels, usual_variables(posterior) if names is None else names)


def select(draws: Mapping[str, Array], labels: Labels, names: str | Iterable[str]) -> dict[str, Array]:
    """Whole variables ("theta") and single elements ("theta[2]" or "theta[AITKIN]"), each as (chain, draw, ...)."""
    chosen: dict[str, Array] = {}
    if not (wanted := [names] if isinstance(names, str) or not isinstance(names, Iterable) else list(names)):
        raise InputError("There is nothing to show: name at least one variable.")
    for name in wanted:
        base = str(name).partition("[")[0]
        if parts := [part for part in draws if name in (part, variable_of(part))]:
            chosen |= {part: draws[part] for part in parts}
        elif base in draws:
            shape = draws[base].shape[2:]
            elements = labels.element_names(base, shape)
            numbered = element_names(base, shape)
            if name not in elements and name.replace(" ", "") not in numbered:
                raise unknown_name("element", name, elements)
            position = elements.index(name) if name in elements else numbered.index(name.replace(" ", ""))
            index: Any = (..., *np.unravel_index(position, shape))
            chosen[elements[position]] = draws[base][index]
        else:
            raise unknown_name("variable", name, draws)
    return chosen


def width(draws: Mapping[str, Array]) -> int:
    return sum(math.prod(values.shape[2:]) for values in draws.values())
