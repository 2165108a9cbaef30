"""The report's words and tables, as plain values for the page's template."""

import math
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from stanchion.data.selection import Element, width
from stanchion.diagnostics.mixing import LARGEST_R_HAT, SMALLEST_ESS
from stanchion.nuts.diagnosis import diagnose
from stanchion.nuts.posterior import Posterior
from stanchion.reporting.plots.elements import elements_of
from stanchion.reporting.tables import intervals, modes_of, rounded, summary_of

if TYPE_CHECKING:
    from stanchion.reporting.check_view import CheckView

MOST_ROWS, MOST_MODE_COLUMNS = 2000, 12
PROBABILITY = 0.9
CHECKED = {
    "agree": ("good", "Independent methods agree with this fit."),
    "disagree": ("bad", "Do not rely on this fit: independent methods disagree with it."),
    "inconclusive": ("unsure", "The cross-check could neither confirm nor refute this fit."),
}


class Verdict(NamedTuple):
    """`tone` is "good", "bad" or "unsure"."""

    tone: str
    title: str
    reasons: list[str]


class Table(NamedTuple):
    """Each row is (names, cells, whether to mark it). `bars` gives rows intervals, as (left, width) in percent."""

    header: list[str]
    rows: list[tuple[list[str], list[str], bool]]
    more: int = 0
    bars: list[list[tuple[float, float]]] | None = None


def verdict(posterior: Posterior, check: "CheckView | None") -> Verdict:
    findings = diagnose(posterior).findings
    tone, title = CHECKED[check.verdict] if check else ("good", "The sampler's checks found no problem.")
    reasons = [*check.reasons, check.resolution] if check else []
    if findings:
        if tone != "bad":  # Agreement at a coarse resolution must not outrank a failed diagnosis.
            tone, title = "bad", "Do not rely on this fit yet: it failed the sampler's checks."
        reasons = [reason for reason in reasons if findings[0].evidence not in reason]
        reasons.insert(len(reasons) if check and check.verdict == "disagree" else 0, str(findings[0]))
    elif not check:
        reasons.append("No independent method has been run against it; a cross-check would do that.")
    if posterior.modes:
        reasons.append(f"The posterior has {len(posterior.modes)} separate modes, so one mean or interval can mislead.")
    return Verdict(tone, title, [reason for reason in dict.fromkeys(reasons) if reason])


def summary(posterior: Posterior, names: list[str]) -> Table:
    draws = posterior.draws
    elements: list[Element] = []
    for name in names:
        elements += (
            islice(elements_of(posterior, [name]), MOST_ROWS - len(elements)) if len(elements) < MOST_ROWS else ()
        )
    if not elements:
        return Table([], [])
    total = width({name: draws[name] for name in names})
    numbers = summary_of(posterior, names if total <= MOST_ROWS else [e.name for e in elements], PROBABILITY)
    poor = (numbers["r_hat"] > LARGEST_R_HAT) | (numbers[["ess_bulk", "ess_tail"]].min(axis=1) < SMALLEST_ESS)
    text = numbers.formatted()
    rows = [([name], list(cells), bad) for (name, *cells), bad in zip(text.itertuples(), poor, strict=True)]
    return Table(["", *text.columns], rows, total - len(elements), _bars(posterior, elements))


def _bars(posterior: Posterior, elements: list[Element]) -> list[list[tuple[float, float]]] | None:
    """The intervals of each array's elements on that array's scale. A scalar has nothing to be compared with."""
    spans: dict[str, list[list[tuple[float, float]]]] = {}
    for element in elements:
        drawn = element.position and np.isfinite(element.values).all()
        found = intervals(posterior, element.values.astype(float), PROBABILITY) if drawn else []
        spans.setdefault(element.variable, []).append(found)
    bars = []
    for rows in spans.values():
        ends = [end for row in rows for span in row for end in span] or [0.0]
        low, unit = min(ends), (max(ends) - min(ends)) / 100 or 1
        bars += [[((a - low) / unit, (b - a) / unit) for a, b in row] for row in rows]
    return bars if any(bars) else None


def comparison(check: "CheckView") -> Table:
    """The cross-check's table, with the disputed elements first and the statistics that differ marked."""
    table = check.table.iloc[np.argsort(~check.table.index.get_level_values(0).isin(check.flagged), kind="stable")]
    columns = [name for name in table.columns if name != "differs"]
    spreads = {element: sd for (element, statistic), sd in table[columns[0]].items() if statistic == "sd"}

    def cell(column: str, value: float, element: str) -> str:
        if math.isnan(value):
            return "-"
        return f"{value:+z.1f}" if column.endswith("(MCSE)") else rounded(value, spreads[element] / 3)

    rows = []
    for (element, statistic), *values, differs in table[[*columns, "differs"]].iloc[:MOST_ROWS].itertuples():
        rows.append(
            ([element, statistic], [cell(*pair, element) for pair in zip(columns, values, strict=True)], differs)
        )
    return Table(["", "", *columns], rows, len(table) - len(rows))


def health(posterior: Posterior) -> dict[str, str]:
    """The figures behind the diagnosis."""
    figures = {}
    if np.isfinite(r_hat := np.fmax.reduce(np.append(posterior.convergence.r_hat, np.nan))):
        figures[f"Largest R-hat (at most {LARGEST_R_HAT} is good)"] = f"{r_hat:.3f}"
    if np.isfinite(posterior.smallest_ess):
        figures[f"Smallest effective sample size (at least {SMALLEST_ESS} is good)"] = f"{posterior.smallest_ess:,.0f}"
    for key, name in (("diverging", "Divergent draws"), ("reached_max_treedepth", "Draws at the greatest tree depth")):
        if key in posterior.stats:
            marks = np.concatenate([run.stats[key].ravel() for run in posterior.runs])
            figures[name] = f"{marks.sum():,} of {marks.size:,}"
    if "acceptance_rate" in posterior.stats:
        figures["Mean acceptance rate"] = f"{posterior.stats['acceptance_rate'].mean():.2f}"
    return figures


def modes(posterior: Posterior) -> Table | None:
    if not posterior.modes:
        return None
    table = modes_of(posterior)
    shown = table.iloc[:, : 2 + MOST_MODE_COLUMNS]
    rows = [
        ([str(mode)], [f"{weight:.3f}", f"{error:.2g}", *(f"{x:.5g}" for x in place)], False)
        for mode, weight, error, *place in shown.itertuples()
    ]
    return Table(["mode", "weight", "error of weight", *shown.columns[2:]], rows, table.shape[1] - shown.shape[1])


def search(posterior: Posterior) -> str:
    if not (found := posterior.history.search):
        return "No survey for modes is on record, so the chains may have missed some."
    count = len(posterior.modes) or 1
    return (
        f"A search from {found.starts} starting points, out to {found.width:,.0f}, "
        f"{'' if found.complete else 'was cut short and '}found {count} mode{'s' * (count > 1)} with weight. "
        "No search can rule out one that is narrow or further away."
    )
