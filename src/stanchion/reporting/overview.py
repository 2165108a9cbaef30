"""A fit in a few lines of text."""

from itertools import islice

from stanchion.reporting.record import Record, width
from stanchion.reporting.tables import modes_of, summary_of

MOST_ROWS = 12


def sampler_name(record: Record) -> str:
    sampler = record.result.run.settings["sampler"]
    return {"nuts": "NUTS", "metropolis": "Metropolis", "gibbs": "Gibbs"}.get(sampler, sampler)


def headline(record: Record) -> str:
    run, sampler = record.result.run, sampler_name(record)
    engine = f" on the {run.settings['engine']} engine" if "engine" in run.settings else ""
    return (
        f"Fit of {record.job.program.source.name if record.job else 'a Python density'} by {sampler}{engine}: "
        f"{run.chains} chain{'s' * (run.chains > 1)} of {run.length:,} draws, seed {run.settings['seed']}"
    )


def _first_rows(record: Record) -> str:
    if not record.result.run.draws:
        return "The program has no output variables."
    chosen = record.selected()
    if (total := width(chosen)) <= MOST_ROWS:
        return repr(summary_of(record, None, 0.9))
    rows = (row for name, x in chosen.items() for row in record.labels.element_names(name, x.shape[2:]))
    table = summary_of(record, list(islice(rows, MOST_ROWS)), 0.9)
    return f"{table!r}\n... and {total - MOST_ROWS:,} more rows in fit.summary()"


def overview(record: Record, table: str | None = None) -> str:
    """How the fit was made, a summary `table` or else the first rows of one, and the diagnosis."""
    result = record.result
    lines = [headline(record), table or _first_rows(record)]
    if result.modes:
        weights = ", ".join(f"{weight:.3f}" for weight in modes_of(record)["weight"][:8])
        lines.append(f"{len(result.modes)} modes, with weights {weights}: see fit.modes")
    lines += [f"Repair: {step}" for step in result.repairs]
    return "\n".join([*lines, repr(result.diagnosis)])
