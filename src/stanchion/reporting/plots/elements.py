"""The scalars that a figure shows, and which to show when there are too many."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from stanchion.core.arrays import Names
from stanchion.core.errors import InputError, LimitError
from stanchion.data.selection import Element, select_elements, width
from stanchion.language.builtins import builtin_name
from stanchion.nuts.diagnosis import diagnose
from stanchion.nuts.posterior import Posterior
from stanchion.reporting.variables import main_variables, selected

SMALL_VARIABLE = 4


def elements_of(posterior: Posterior, names: list[str]) -> list[Element]:
    return select_elements(posterior.draws, posterior.labels, names)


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
    ess = dict(
        zip(
            posterior.columns.names,
            np.fmin(posterior.convergence.ess_bulk, posterior.convergence.ess_tail),
            strict=True,
        )
    )

    def priority(element: Element) -> tuple[bool, bool, bool, bool, float]:
        size = posterior.draws[element.variable][0, 0].size
        least = ess.get(element.name, math.nan)
        derived = element.variable not in posterior.parameters
        return element.name not in blamed, math.isnan(least), size > SMALL_VARIABLE, derived, np.nan_to_num(least)

    kept = {element.name for element in sorted(elements, key=priority)[:count]}
    return [element for element in elements if element.name in kept]


def known_answers(posterior: Posterior) -> dict[str, Any]:
    """The exact posterior of a built-in program."""
    if not posterior.problem or not (name := builtin_name(posterior.problem.program.source)):
        return {}
    from stanchion.exact.builtin import posterior_of

    return posterior_of(name, posterior.problem.data.values)


def marginals(posterior: Posterior, given: Any, argument: str) -> dict[str, Any]:
    """Each element's distribution, from a mapping of variables or elements to exact answers."""
    if not isinstance(given, Mapping):
        raise InputError(f'{argument} maps names to distributions, as in {argument}={{"mu": scipy.stats.norm(0, 1)}}.')
    found: dict[str, Any] = {}
    for name, answer in given.items():
        from stanchion.exact.marginals import scalar_marginals

        shape = next(iter(selected(posterior, [name]).values())).shape[2:]
        parts = scalar_marginals(name, answer, shape).values()
        found |= {element.name: part for element, part in zip(elements_of(posterior, [name]), parts, strict=True)}
    return found
