"""A fit, and its cross-check if there is one, as one HTML page that needs no other file and runs no script."""

from functools import cache
from importlib.resources import files
from typing import TYPE_CHECKING

import jinja2

from stanchion.core.files import PathLike, replacing
from stanchion.nuts.diagnosis import diagnose
from stanchion.nuts.posterior import Posterior
from stanchion.reporting.overview import headline
from stanchion.reporting.report import charts, provenance, sections
from stanchion.reporting.variables import main_variables, row_variables
from stanchion.reporting.versions import versions_of

if TYPE_CHECKING:
    from stanchion.reporting.check_view import CheckView


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    return environment.from_string(files(__name__).joinpath("page.html").read_text("utf-8"))


def write_report(path: PathLike, posterior: Posterior, check: "CheckView | None" = None) -> None:
    with replacing(path) as scratch:  # Entered first, so that a bad path fails before any drawing.
        names = main_variables(posterior)
        source = posterior.problem and posterior.problem.program.source
        page = _template().render(
            name=source.name if source else "A Python density",
            headline=headline(posterior),
            verdict=sections.verdict(posterior, check),
            diagnosis=diagnose(posterior),
            repairs=posterior.history.repairs,
            check=check,
            comparison=check and sections.comparison(check),
            charts=charts.charts_of(posterior, names, check),
            summary=sections.summary(posterior, names),
            withheld=row_variables(posterior),
            health=sections.health(posterior),
            modes=sections.modes(posterior),
            search=sections.search(posterior),
            program=source and source.text.rstrip().split("\n"),
            script=provenance.script(posterior, check),
            data=provenance.data(posterior),
            settings=posterior.settings.as_dict(),
            versions=versions_of(posterior),
            private=provenance.without_folders(posterior),
        )
        scratch.write_text(page, "utf-8", errors="replace")
