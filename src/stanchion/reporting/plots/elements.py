"""The scalars that a figure shows, and which to show when there are too many."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from stanchion.core.arrays import Array
from stanchion.core.errors import InputError, LimitError
from stanchion.core.run import Run
from stanchion.language.builtins import builtin_name
from stanchion.reporting.record import Names, Record, width

SMALL_VARIABLE = 4


@dataclass(frozen=True, eq=False)
class Element:
    """One scalar of a variable, under the `name` that the summary gives it."""

    name: str
    variable: str
    index: tuple[int, ...]
    run: Run

    def of(self, draws: Mapping[str, Array]) -> Array:
        """This scalar, as (chain, draw), in any draws of the same variables."""
        position: Any = (..., *self.index)
        return draws[self.variable][position]

    @cached_property
    def values(self) -> Array:
        return self.of(self.run.draws)


def elements_of(record: Record, names: Names) -> list[Element]:
    run, found = record.result.run, {}
    for name, values in record.selected(names).items():
        variable = name if name in run.draws else name.partition("[")[0]
        shape = run.draws[variable].shape[2:]
        for element, index in zip(record.labels.element_names(variable, shape), np.ndindex(shape), strict=True):
            if values.ndim > 2 or element == name:
                found[element] = Element(element, variable, index, run)
    return list(found.values())


def choose(record: Record, names: Names, usual: int, most: int, among: Names = None) -> tuple[list[Element], str]:
    """All that were named, up to `most`; or else the `usual` number, with a sentence on what was left out."""
    chosen = record.selected((among or record.main_variables or None) if names is None else names)
    total = width(chosen)
    if not total:
        raise InputError("There is nothing to plot: the variables have no elements.")
    if names is None and total > usual:
        checked = [name for name in chosen if name in record.result.columns.spans] or list(chosen)
        shown = most_telling(record, elements_of(record, checked), usual)
        order = "small variables first, then the slowest to mix"
        return shown, f"{len(shown)} of {total:,} values: {order}. Name others to see them."
    if total > most:
        raise LimitError(f"This figure can show {most:,} values, and {total:,} were named. Name fewer.")
    return elements_of(record, list(chosen)), ""


def most_telling(record: Record, elements: list[Element], count: int) -> list[Element]:
    """Those that the diagnosis names, then the small parameters, then those with the least ESS, in their order."""
    result = record.result
    blamed = {finding.variable for finding in result.diagnosis.findings}
    ess = dict(zip(result.columns.names, np.fmin(result.measured.ess_bulk, result.measured.ess_tail), strict=True))

    def priority(element: Element) -> tuple[bool, bool, bool, bool, float]:
        size = result.run.draws[element.variable][0, 0].size
        least = ess.get(element.name, math.nan)
        derived = element.variable not in result.run.parameters
        return element.name not in blamed, math.isnan(least), size > SMALL_VARIABLE, derived, np.nan_to_num(least)

    kept = set(sorted(elements, key=priority)[:count])
    return [element for element in elements if element in kept]


def known_answers(record: Record) -> dict[str, Any]:
    """The exact posterior of a built-in program."""
    if not record.job or not (name := builtin_name(record.job.program.source)):
        return {}
    from stanchion.exact.builtin import posterior_of

    return posterior_of(name, record.job.data.values)


def marginals(record: Record, given: Any, argument: str) -> dict[str, Any]:
    """Each element's distribution, from a mapping of variables or elements to exact answers."""
    if not isinstance(given, Mapping):
        raise InputError(f'{argument} maps names to distributions, as in {argument}={{"mu": scipy.stats.norm(0, 1)}}.')
    found: dict[str, Any] = {}
    for name, answer in given.items():
        from stanchion.exact.marginals import scalar_marginals

        shape = next(iter(record.selected([name]).values())).shape[2:]
        parts = scalar_marginals(name, answer, shape).values()
        found |= {element.name: part for element, part in zip(elements_of(record, [name]), parts, strict=True)}
    return found
