"""The outcome of a calibration: ranks, a verdict and rank plots."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from stanchion.calibration.uniformity import CUTS, DRAWS, FALSE_ALARMS, band, smallest_shift, uniformity
from stanchion.core.arrays import Names, listed, without_index
from stanchion.core.errors import InputError, listing, unknown_name

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FEWEST_SIMULATIONS = 20
# With more fits than this lost or not ok, uniform ranks say too little about the whole prior.
MOST_TROUBLE = 0.1
MOST_DESCRIBED, USUAL_PANELS, MOST_PANELS = 5, 8, 40


class Calibration:
    """What `calibrate` found.

    Attributes:
        verdict: "pass", "fail" or "inconclusive".
        reasons: Sentences that explain the verdict, most important first.
        flagged: The elements whose ranks are not uniform, worst first.
        ranks: For each simulation and element, how many of 99 posterior draws lay below the truth.
        table: For each element, how often the 50% and 90% intervals held the truth, its p-value and its fault.
        failures: The exception of each simulation that could not be fitted.
        findings: The first finding of each fit that was not ok. Those fits still count.
    """

    def __init__(
        self, ranks: pd.DataFrame, failures: Mapping[int, Exception], findings: Mapping[int, str], seed: int
    ) -> None:
        if partial := list(ranks.columns[ranks.isna().any()]):
            raise InputError(f"Every simulation must have the same elements, but some lack {listing(partial)}.")
        if ranks.empty:
            raise InputError("The simulated parameters have no elements.")
        self.ranks, self.failures, self.findings, self.seed = ranks, dict(failures), dict(findings), seed
        p_values, faults = uniformity(ranks.to_numpy())
        self.table = pd.DataFrame(
            {f"in_{mass}%": (np.abs(ranks - DRAWS / 2) < mass / 2).mean() for mass in (50, 90)}
            | {"p_value": p_values, "fault": np.where(p_values < FALSE_ALARMS, faults, "")}
        )
        worst = self.table[p_values < FALSE_ALARMS].sort_values("p_value", kind="stable")
        self.flagged = tuple(worst.index)
        reasons = [
            f"The posterior of {name} is {row.fault}: its ranks are not uniform (p = {row.p_value:.1g})."
            for name, row in worst.head(MOST_DESCRIBED).iterrows()
        ]
        if rest := self.flagged[MOST_DESCRIBED:]:
            reasons.append(f"The ranks of {listing(rest)} are not uniform either.")
        total = len(ranks) + len(failures)
        doubtful = len(ranks) < FEWEST_SIMULATIONS or len(failures) + len(findings) > MOST_TROUBLE * total
        self.verdict = "fail" if self.flagged else "inconclusive" if doubtful else "pass"
        if len(ranks) < FEWEST_SIMULATIONS:
            reasons.append(f"A verdict needs {FEWEST_SIMULATIONS} fits, and there are {len(ranks)}.")
        for what, troubles in ("failed", failures), ("were not ok", findings):
            if troubles:
                reasons.append(f"{len(troubles)} of {total} fits {what}. The first: {next(iter(troubles.values()))}")
        if not self.flagged:
            reasons.insert(
                len(reasons) if doubtful else 0,
                f"The ranks of {len(ranks):,} simulations look uniform. A bias of {smallest_shift(*ranks.shape):.2g} "
                "posterior sd would have been caught 9 times in 10.",
            )
        self.reasons = tuple(reasons)

    def plot(self, names: Names = None) -> "Figure":
        """For each element, a histogram of its ranks, and their cdf less the uniform one with its band.

        Without `names`, the eight elements with the smallest p-values are shown.
        """
        from stanchion.core.figures import COLOURS, literal, new_figure

        elements = self._chosen(names)
        count, bins = len(self.ranks), 20 if len(self.ranks) >= 400 else 10
        levels = CUTS / (DRAWS + 1)
        low, high = (np.pad(edge / count - levels, 1) for edge in band(*self.ranks.shape))
        figure = new_figure(8, 0.6 + 1.7 * len(elements))
        axes = figure.subplots(len(elements), 2, squeeze=False, sharex="col")
        for (left, right), element in zip(axes, elements, strict=True):
            ranks, fault = self.ranks[element].to_numpy(), self.table.fault[element]
            colour = COLOURS[5] if fault else COLOURS[0]
            left.hist(ranks, np.linspace(0, DRAWS + 1, bins + 1), color=colour, edgecolor="white")
            left.axhline(count / bins, color="black", linewidth=1)
            left.set_title(literal(f"{element}: {fault}" if fault else element), loc="left")
            left.set_ylabel("simulations")
            right.fill_between(np.r_[0, levels, 1], low, high, color="0.88")
            right.axhline(0, color="black", linewidth=1)
            right.plot(np.r_[0, levels, 1], np.pad(np.mean(ranks[:, None] < CUTS, axis=0) - levels, 1), color=colour)
            right.set_ylabel("cdf less uniform")
        axes[-1, 0].set_xlabel(f"rank of the truth among {DRAWS} draws")
        axes[-1, 1].set_xlabel("fractional rank")
        return figure

    def _chosen(self, names: Names) -> list[str]:
        if names is None:
            return self._worst(USUAL_PANELS)
        elements = []
        for name in listed(names):
            if not (found := [element for element in self.ranks if name in (element, without_index(element))]):
                raise unknown_name("element", name, self.ranks)
            elements += found
        if not 0 < len(elements) <= MOST_PANELS:
            raise InputError(f"A plot takes 1 to {MOST_PANELS} elements, not {len(elements):,}.")
        return elements

    def _worst(self, count: int) -> list[str]:
        worst = set(self.table.p_value.nsmallest(count).index)
        return [element for element in self.ranks if element in worst]

    def __repr__(self) -> str:
        shown = self.table.loc[self._worst(12)]
        lines = [f"Calibration: {self.verdict}", *self.reasons, shown.to_string(float_format="{:.2g}".format)]
        if hidden := len(self.table) - len(shown):
            lines.append(f"... and {hidden:,} more in .table")
        return "\n".join(lines)
