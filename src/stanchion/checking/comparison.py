"""Every pair of methods compared on every element that they share."""

import itertools
from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from stanchion.checking.marginals import Method
from stanchion.diagnostics.agreement import STATISTICS, Difference, difference
from stanchion.reporting.tables import rounded

# The share of false alarms that a pair gets if the fit is not in it, against 1 if it is.
SIDE_WEIGHT = 0.25
WORDS = {"mean": "mean", "sd": "sd", "abs_dev": "mean absolute deviation", "50%": "median"}


class Pair(NamedTuple):
    element: str
    first: str
    second: str


class Comparison:
    """`methods` begins with the fit, whose elements are finite and include those of all the others."""

    def __init__(self, methods: Mapping[str, Method]) -> None:
        self.methods, self.fit = methods, next(iter(methods))
        self.differences: dict[Pair, Difference] = {}
        self.constants = set()
        for element in methods[self.fit]:
            sides = {name: method[element] for name, method in methods.items() if element in method}
            if all(side.constant for side in sides.values()):
                self.constants.add(element)
            for first, second in itertools.combinations(sides, 2):
                self.differences[Pair(element, first, second)] = difference(sides[first], sides[second])
        weights = {pair: 1 if pair.first == self.fit else SIDE_WEIGHT for pair in self.differences}
        total = sum(weights.values())
        self._shares = {pair: weight / total for pair, weight in weights.items()}
        self._limits = {pair: found.limits(self._shares[pair]) for pair, found in self.differences.items()}

    @cached_property
    def failures(self) -> list[Pair]:
        """The pairs that differ, worst first."""
        excess = {pair: self._excess(pair).max() for pair in self.differences}
        return sorted((pair for pair in excess if excess[pair] > 1), key=lambda pair: -excess[pair])

    def _excess(self, pair: Pair) -> np.ndarray:
        return np.abs(self.differences[pair].scores) / self._limits[pair]

    @cached_property
    def compared(self) -> set[str]:
        return {pair.element for pair in self.differences}

    def described(self, pair: Pair) -> str:
        """The first statistic that fails, since a wrong mean is easier to grasp than a wrong quantile."""
        row = int(np.argmax(self._excess(pair) > 1))
        first, second = (self.methods[name][pair.element].statistics for name in pair[1:])
        spread = float(np.fmin.reduce([first[2], second[2], 10 * abs(first[row] - second[row])]))
        statistic = WORDS.get(STATISTICS[row], f"{STATISTICS[row]} quantile")
        return (
            f"The {statistic} of {pair.element} is {rounded(first[row], spread)} by {pair.first} but "
            f"{rounded(second[row], spread)} by {pair.second}: {abs(self.differences[pair].scores[row]):.1f} standard "
            f"errors apart, where chance allows {self._limits[pair][row]:.1f}."
        )

    @cached_property
    def resolution(self) -> tuple[float, float]:
        """The shift in sds, and the relative change of spread, that would be seen in any element compared."""
        best: dict[str, np.ndarray] = {}
        for pair, found in self.differences.items():
            if pair.first == self.fit and pair.element not in self.constants:
                best[pair.element] = np.fmin(best.get(pair.element, np.inf), found.resolution(self._shares[pair]))
        shift, spread = np.max(list(best.values()), axis=0) if best else (np.inf, np.inf)
        return float(shift), float(spread)

    @cached_property
    def table(self) -> pd.DataFrame:
        """Differences between two references get a column only if they fail somewhere."""
        elements, missing = list(self.methods[self.fit]), np.full(len(STATISTICS), np.nan)
        columns = {
            name: np.ravel([method[element].statistics if element in method else missing for element in elements])
            for name, method in self.methods.items()
        }
        shown = [(self.fit, name) for name in self.methods if name != self.fit]
        for first, second in dict.fromkeys([*shown, *((pair.first, pair.second) for pair in self.failures)]):
            found = (self.differences.get(Pair(element, first, second)) for element in elements)
            columns[f"{first} - {second} (MCSE)"] = np.ravel([one.scores if one else missing for one in found])
        failed = {element: np.zeros(len(STATISTICS), dtype=bool) for element in elements}
        for pair in self.failures:
            failed[pair.element] |= self._excess(pair) > 1
        columns["differs"] = np.array(list(failed.values()), dtype=bool).ravel()
        return pd.DataFrame(columns, pd.MultiIndex.from_product([elements, STATISTICS], names=["element", "statistic"]))
