"""A fit in a few lines of text."""

from stanchion.core.settings import StanSettings
from stanchion.nuts.diagnosis import diagnose
from stanchion.nuts.posterior import Posterior
from stanchion.reporting.tables import first_rows
from stanchion.reporting.variables import usual_variables

MOST_ROWS = 12


def headline(posterior: Posterior) -> str:
    settings, chains = posterior.settings, posterior.chains
    subject = posterior.problem.program.source.name if posterior.problem else "a Python density"
    engine = f" on the {settings.engine} engine" if isinstance(settings, StanSettings) else ""
    return (
        f"Fit of {subject} by {settings.title}{engine}: "
        f"{chains} chain{'s' if chains > 1 else ''} of {posterior.length:,} draws, seed {settings.seed}"
    )


def _short_summary(posterior: Posterior) -> str:
    if not posterior.draws:
        return "The program has no output variables."
    table, more = first_rows(posterior, usual_variables(posterior), MOST_ROWS)
    return f"{table!r}\n... and {more:,} more rows in fit.summary()" if more else repr(table)


def overview(posterior: Posterior, table: str | None = None) -> str:
    """How the fit was made, a summary `table` or else the first rows of one, and the diagnosis."""
    lines = [headline(posterior), table or _short_summary(posterior)]
    if posterior.modes:
        weights = ", ".join(f"{mode.weight:.3f}" for mode in posterior.modes[:8])
        lines.append(f"{len(posterior.modes)} modes, with weights {weights}: see fit.modes")
    lines += [f"Repair: {step}" for step in posterior.history.repairs]
    return "\n".join([*lines, repr(diagnose(posterior))])
