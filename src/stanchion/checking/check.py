"""The outcome of a cross-check: the verdict, its reasons, and the methods side by side."""

import math
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from stanchion.checking.comparison import Comparison, Pair
from stanchion.checking.references import ENGINES, References
from stanchion.core.errors import listing
from stanchion.core.files import PathLike
from stanchion.diagnostics.agreement import ExactMarginal, SampledMarginal
from stanchion.nuts.diagnosis import diagnose
from stanchion.reporting.check_view import CheckView
from stanchion.reporting.tables import rounded

MOST_DESCRIBED = 5
MOST_ROWS = 12


class Check:
    """What `crosscheck` found.

    Attributes:
        verdict: "agree", "disagree" or "inconclusive".
        reasons: Sentences that explain the verdict, most important first.
        flagged: The elements on which trustworthy methods disagree, worst first.
        methods: The fit's own method, then each trustworthy one that it was compared with.
        skipped: Why each other method could not run.
        smallest_shift: The shift, in sds, that would have been caught 9 times in 10 in any element compared.
        smallest_spread: Likewise the relative change in spread.
    """

    def __init__(self, references: References, comparison: Comparison, parameters: Sequence[str]) -> None:
        self._posterior, self._comparison, self.seed = references.posterior, comparison, references.seed
        self.methods, self.skipped = tuple(comparison.methods), dict(references.skipped)
        self.smallest_shift, self.smallest_spread = comparison.resolution
        findings = diagnose(self._posterior).findings
        # The errors of a fit that is not ok cannot be trusted, so its differences prove nothing.
        failures = [pair for pair in comparison.failures if not findings or pair.first != comparison.fit]
        compilers = references.compilers
        suspects = [*compilers.suspects, *references.suspects]
        self.flagged = tuple(dict.fromkeys([*(pair.element for pair in failures), *suspects]))
        faults = [*compilers.conflicts, *self._described(failures), *references.conflicts]
        doubts = [f"The fit is not ok. {finding.evidence}" for finding in findings[:1]]
        doubts += self._described([pair for pair in comparison.failures if findings and pair.first == comparison.fit])
        if unchecked := [name for name in parameters if name not in comparison.compared]:
            doubts.append(f"No sound independent method covers {listing(unchecked)}.")
        elif not comparison.compared:
            doubts.append("The fit has no parameters to compare.")
        self.verdict = "disagree" if faults else "inconclusive" if doubts else "agree"
        if comparison.compared and not (faults or findings):
            doubts.append(f"No difference was found between {', '.join(self.methods[:-1])} and {self.methods[-1]}.")
        if ENGINES in self.skipped and not compilers.were_compared:
            doubts.append(f"One compiler was trusted, since the engines were not compared. {self.skipped[ENGINES]}")
        self.reasons = (*faults, *doubts, *compilers.notes, *references.notes)

    def _described(self, failures: Sequence[Pair]) -> list[str]:
        """One sentence for each of the worst elements."""
        worst: dict[str, Pair] = {}
        for pair in sorted(failures, key=lambda pair: pair.first != self._comparison.fit):
            worst.setdefault(pair.element, pair)
        sentences = [self._comparison.described(pair) for pair in list(worst.values())[:MOST_DESCRIBED]]
        if rest := list(worst)[MOST_DESCRIBED:]:
            sentences.append(f"The methods also differ on {listing(rest)}.")
        return sentences

    @property
    def table(self) -> pd.DataFrame:
        """A row for each element and statistic: each method's value, then differences in standard errors."""
        return self._comparison.table.copy()

    @property
    def resolution(self) -> str:
        """The smallest difference that could have been seen, in words."""
        if not math.isfinite(self.smallest_shift):
            return "No difference could have been seen, since nothing was compared."
        if not diagnose(self._posterior).ok:
            return "The fit is not ok, so its errors do not show how small a difference could have been seen."
        spread = f", or a spread {self.smallest_spread:.0%} off," if math.isfinite(self.smallest_spread) else ""
        return (
            f"In any element compared, a shift of {self.smallest_shift:.2g} sd{spread} would have been caught "
            "9 times in 10."
        )

    def report(self, path: PathLike) -> Path:
        """Write one self-contained HTML page on the fit and this check."""
        from stanchion.reporting.report import write_report

        write_report(path, self._posterior, self._view())
        return Path(path)

    def _view(self) -> CheckView:
        methods = self._comparison.methods.items()
        draws = {
            name: {e: x.draws.ravel() for e, x in sides.items() if isinstance(x, SampledMarginal)}
            for name, sides in methods
        }
        curves = {
            name: {
                e: x.distribution
                for e, x in sides.items()
                if isinstance(x, ExactMarginal) and hasattr(x.distribution, "pdf")
            }
            for name, sides in methods
        }
        return CheckView(
            self.verdict, self.reasons, self.table, self.resolution, self.skipped,
            {name: found for name, found in draws.items() if found},
            {name: found for name, found in curves.items() if found},
            self.flagged, self.seed,
        )  # fmt: skip

    def _overview(self) -> str:
        """Each method's mean and sd, and the fit's largest difference, with flagged elements first."""
        methods, comparison = self._comparison.methods, self._comparison
        elements = [name for name in methods[comparison.fit] if name in comparison.compared]
        rows = {}
        for element in sorted(elements, key=lambda name: name not in self.flagged)[:MOST_ROWS]:
            values = {name: method[element].statistics for name, method in methods.items() if element in method}
            pairs = (Pair(element, comparison.fit, name) for name in list(values)[1:])
            largest = max(abs(comparison.differences[pair].scores).max() for pair in pairs)
            cells = {name: f"{rounded(x[0], x[2])} ({rounded(x[1], x[2])})" for name, x in values.items()}
            rows[element] = {name: cells.get(name, "-") for name in methods} | {"most MCSE": f"{largest:.1f}"}
        table = pd.DataFrame.from_dict(rows, orient="index").rename_axis(columns="mean (sd)").to_string()
        hidden = len(elements) - MOST_ROWS
        return f"{table}\n... and {hidden:,} more in check.table" if hidden > 0 else table

    def __repr__(self) -> str:
        lines = [f"Cross-check: {self.verdict}", *self.reasons]
        if self._comparison.compared:
            lines += [self._overview(), self.resolution]
        by_reason: dict[str, list[str]] = {}
        for method, reason in self.skipped.items():
            by_reason.setdefault(reason, []).append(method)
        return "\n".join(lines + [f"Could not run {', '.join(names)}: {why}" for why, names in by_reason.items()])
