"""The variables and elements that are shown unasked, and which to show when there are too many."""

import math

import numpy as np

from stanchion.core.arrays import Array, Names
from stanchion.core.errors import InputError, LimitError
from stanchion.data.selection import Element, select, select_elements, width
from stanchion.nuts.diagnosis import diagnose
from stanchion.nuts.posterior import Posterior

SMALL_VARIABLE = 4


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


def elements_of(posterior: Posterior, names: list[str], most: int | None = None) -> list[Element]:
    return select_elements(posterior.draws, posterior.labels, names, most)


def choose(posterior: Posterior, names: Names, usual: int, most: int, among: Names = None) -> tuple[list[Element], str]:
    """All that were named, up to `most`; or else the `usual` number, with a sentence on what was left out."""
    chosen = selected(posterior, (among or main_variables(posterior) or None) if names is None else names)
    total = width(chosen)
    if not total:
        raise InputError("There is nothing to plot: the variables have no elements.")
    if names is None and total > usual:
        checked = [name for name in chosen if name in posterior.columns.spans] or list(chosen)
        shown = most_telling(posterior, elements_of(posterior, checked), usual)
        order = "small variables first, then the slowest to mix"
        return shown, f"{len(shown)} of {total:,} values: {order}. Name others to see them."
    if total > most:
        raise LimitError(f"This figure can show {most:,} values, and {total:,} were named. Name fewer.")
    return elements_of(posterior, list(chosen)), ""


def most_telling(posterior: Posterior, elements: list[Element], count: int) -> list[Element]:
    """Those that the diagnosis names, then the small parameters, then those with the least ESS, in their order."""
    blamed = {finding.variable for finding in diagnose(posterior).findings}
    ess = dict(zip(posterior.columns.names, posterior.convergence.ess, strict=True))

    def priority(element: Element) -> tuple[bool, bool, bool, bool, float]:
        size = posterior.draws[element.variable][0, 0].size
        least = ess.get(element.name, math.nan)
        derived = element.variable not in posterior.parameters
        return element.name not in blamed, math.isnan(least), size > SMALL_VARIABLE, derived, np.nan_to_num(least)

    kept = {element.name for element in sorted(elements, key=priority)[:count]}
    return [element for element in elements if element.name in kept]
