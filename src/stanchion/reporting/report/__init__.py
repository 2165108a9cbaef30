"""A fit, and its cross-check if there is one, as one HTML page that needs no other file and runs no script.

The words and tables are worked out here as plain values, which page.html lays out.
"""

import math
from functools import cache
from importlib.resources import files
from typing import NamedTuple

import jinja2
import numpy as np

from stanchion.core.files import PathLike, replacing
from stanchion.data.selection import Element
from stanchion.diagnostics.mixing import LARGEST_R_HAT, SMALLEST_ESS
from stanchion.nuts.diagnosis import diagnose
from stanchion.nuts.posterior import Posterior
from stanchion.reporting import provenance
from stanchion.reporting.check_view import CheckView
from stanchion.reporting.overview import headline
from stanchion.reporting.report import charts
from stanchion.reporting.tables import USUAL_PROBABILITY, first_rows, intervals, modes_of, rounded
from stanchion.reporting.variables import elements_of, main_variables, row_variables

MOST_ROWS, MOST_MODE_COLUMNS = 2000, 12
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


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    return environment.from_string(files(__name__).joinpath("page.html").read_text("utf-8"))


def write_report(path: PathLike, posterior: Posterior, check: CheckView | None = None) -> None:
    with replacing(path) as scratch:  # Entered first, so that a bad path fails before any drawing.
        names, sheet = main_variables(posterior), provenance.data_sheet(posterior)
        page = _template().render(
            source=posterior.problem.program.source if posterior.problem else None,
            headline=headline(posterior),
            verdict=_verdict(posterior, check),
            diagnosis=diagnose(posterior),
            history=posterior.history,
            check=check,
            comparison=_comparison(check) if check else None,
            charts=charts.charts_of(posterior, names, check),
            summary=_summary(posterior, names),
            withheld=row_variables(posterior),
            health=_health(posterior),
            modes=_modes(posterior),
            search=_search(posterior),
            script=provenance.script(posterior, sheet, check.seed if check else None),
            data=sheet,
            settings=posterior.settings.as_dict(),
            versions=provenance.versions_of(posterior),
            private=provenance.without_folders(posterior),
        )
        scratch.write_text(page, "utf-8", errors="replace")


def _verdict(posterior: Posterior, check: CheckView | None) -> Verdict:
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


def _summary(posterior: Posterior, names: list[str]) -> Table:
    if not names or not (elements := elements_of(posterior, names, MOST_ROWS)):
        return Table([], [])
    numbers, more = first_rows(posterior, names, MOST_ROWS)
    poor = (numbers["r_hat"] > LARGEST_R_HAT) | (numbers[["ess_bulk", "ess_tail"]].min(axis=1) < SMALLEST_ESS)
    text = numbers.formatted()
    rows = [([name], list(cells), bad) for (name, *cells), bad in zip(text.itertuples(), poor, strict=True)]
    return Table(["", *text.columns], rows, more, _bars(posterior, elements))


def _bars(posterior: Posterior, elements: list[Element]) -> list[list[tuple[float, float]]] | None:
    """The intervals of each array's elements on that array's scale. A scalar has nothing to be compared with."""
    spans: dict[str, list[list[tuple[float, float]]]] = {}
    for element in elements:
        drawn = element.position and np.isfinite(element.values).all()
        found = intervals(posterior, element.values.astype(float), USUAL_PROBABILITY) if drawn else []
        spans.setdefault(element.variable, []).append(found)
    bars = []
    for rows in spans.values():
        ends = [end for row in rows for span in row for end in span] or [0.0]
        low, unit = min(ends), (max(ends) - min(ends)) / 100 or 1
        bars += [[((a - low) / unit, (b - a) / unit) for a, b in row] for row in rows]
    return bars if any(bars) else None


def _comparison(check: CheckView) -> Table:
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
        cells = [cell(*pair, element) for pair in zip(columns, values, strict=True)]
        rows.append(([element, statistic], cells, differs))
    return Table(["", "", *columns], rows, len(table) - len(rows))


def _health(posterior: Posterior) -> dict[str, str]:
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


def _modes(posterior: Posterior) -> Table | None:
    if not posterior.modes:
        return None
    table = modes_of(posterior)
    shown = table.iloc[:, : 2 + MOST_MODE_COLUMNS]
    rows = [
        ([str(mode)], [f"{weight:.3f}", f"{error:.2g}", *(f"{x:.5g}" for x in place)], False)
        for mode, weight, error, *place in shown.itertuples()
    ]
    return Table(["mode", "weight", "error of weight", *shown.columns[2:]], rows, table.shape[1] - shown.shape[1])


def _search(posterior: Posterior) -> str:
    if not (found := posterior.history.search):
        return "No survey for modes is on record, so the chains may have missed some."
    count = len(posterior.modes) or 1
    return (
        f"A search from {found.starts} starting points, out to {found.width:,.0f}, "
        f"{'' if found.complete else 'was cut short and '}found {count} mode{'s' if count > 1 else ''} with weight. "
        "No search can rule out one that is narrow or further away."
    )
