"""A fit, and its cross-check if there is one, as one HTML page that needs no other file and runs no script."""

from functools import cache
from importlib.resources import files
from typing import TYPE_CHECKING

import jinja2

from stanchion.core.files import PathLike, replacing
from stanchion.reporting.overview import headline
from stanchion.reporting.record import Record
from stanchion.reporting.report import charts, provenance, sections

if TYPE_CHECKING:
    from stanchion.reporting.check_view import CheckView


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    return environment.from_string(files(__name__).joinpath("page.html").read_text("utf-8"))


def write_report(path: PathLike, record: Record, check: "CheckView | None" = None) -> None:
    with replacing(path) as scratch:  # Entered first, so that a bad path fails before any drawing.
        names = record.main_variables
        source = record.job and record.job.program.source
        page = _template().render(
            name=source.name if source else "A Python density",
            headline=headline(record),
            verdict=sections.verdict(record, check),
            diagnosis=record.result.diagnosis,
            repairs=record.result.repairs,
            check=check,
            comparison=check and sections.comparison(check),
            charts=charts.charts_of(record, names, check),
            summary=sections.summary(record, names),
            withheld=record.row_variables,
            health=sections.health(record),
            modes=sections.modes(record),
            search=sections.search(record),
            program=source and source.text.rstrip().split("\n"),
            script=provenance.script(record, check),
            data=provenance.data(record),
            settings=record.result.run.settings,
            versions=record.versions,
            private=provenance.without_folders(record),
        )
        scratch.write_text(page, "utf-8", errors="replace")
