"""A fit in a few lines of text."""

from itertools import islice

from stanchion.core.settings import StanSettings
from stanchion.data.selection import width
from stanchion.nuts.diagnosis import diagnose
from stanchion.nuts.posterior import Posterior
from stanchion.reporting.tables import modes_of, summary_of
from stanchion.reporting.variables import selected

MOST_ROWS = 12


def headline(posterior: Posterior) -> str:
    settings, chains = posterior.settings, posterior.chains
    subject = posterior.problem.program.source.name if posterior.problem else "a Python density"
    engine = f" on the {settings.engine} engine" if isinstance(settings, StanSettings) else ""
    return (
        f"Fit of {subject} by {settings.title}{engine}: "
        f"{chains} chain{'s' if chains > 1 else ''} of {posterior.length:,} draws, seed {settings.seed}"
    )


def _first_rows(posterior: Posterior) -> str:
    if not posterior.draws:
        return "The program has no output variables."
    chosen = selected(posterior)
    if (total := width(chosen)) <= MOST_ROWS:
        return repr(summary_of(posterior, None, 0.9))
    rows = (row for name, x in chosen.items() for row in posterior.labels.element_names(name, x.shape[2:]))
    table = summary_of(posterior, list(islice(rows, MOST_ROWS)), 0.9)
    return f"{table!r}\n... and {total - MOST_ROWS:,} more rows in fit.summary()"


def overview(posterior: Posterior, table: str | None = None) -> str:
    """How the fit was made, a summary `table` or else the first rows of one, and the diagnosis."""
    lines = [headline(posterior), table or _first_rows(posterior)]
    if posterior.modes:
        weights = ", ".join(f"{weight:.3f}" for weight in modes_of(posterior)["weight"][:8])
        lines.append(f"{len(posterior.modes)} modes, with weights {weights}: see fit.modes")
    lines += [f"Repair: {step}" for step in posterior.history.repairs]
    return "\n".join([*lines, repr(diagnose(posterior))])
