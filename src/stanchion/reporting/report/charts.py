"""The report's pictures: a density and a trace for each of a few values.

Each is a picture of its own, so that the page can rearrange them for a phone. Names and legends are left to the
page, where the reader's fonts have every script.
"""

import base64
import io
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from stanchion.core.figures import COLOURS
from stanchion.nuts.posterior import Posterior
from stanchion.reporting.check_view import CheckView
from stanchion.reporting.plots.chains import draw_trace
from stanchion.reporting.plots.distributions import CURVE_STYLES, draw_distribution, exact_answers, marginals
from stanchion.reporting.plots.layout import tidy
from stanchion.reporting.variables import elements_of, most_telling

MOST_CHARTS = 8
INCHES, DOTS_PER_INCH, PALETTE = (4.0, 2.2), 170, 128


class Chart(NamedTuple):
    """`legend` lists each line of the density as (name, colour, CSS border style)."""

    name: str
    flagged: bool
    legend: list[tuple[str, str, str]]
    density: str
    trace: str


def _picture(draw: Callable[[Axes], None]) -> str:
    """A data URI. Fixed margins and a palette take a third of the time, and of the bytes, of `savefig`."""
    canvas = FigureCanvasAgg(Figure(INCHES, DOTS_PER_INCH, facecolor="white"))
    draw(tidy(canvas.figure.add_axes((0.16, 0.19, 0.81, 0.73))))
    canvas.draw()
    image = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
    buffer = io.BytesIO()
    image.quantize(PALETTE, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE).save(buffer, "png")
    return f"data:image/png;base64,{base64.b64encode(buffer.getvalue()).decode()}"


def charts_of(posterior: Posterior, names: list[str], check: CheckView | None) -> list[Chart]:
    elements = elements_of(posterior, [name for name in names if name in posterior.columns.spans])
    disputed = set(check.flagged if check else ())
    shown = most_telling(posterior, [element for element in elements if element.name in disputed], MOST_CHARTS)
    shown += most_telling(posterior, [e for e in elements if e.name not in disputed], MOST_CHARTS - len(shown))
    methods: Any = check.curves if check else {"exact": marginals(posterior, exact_answers(posterior))}
    charts = []
    for element in shown:
        name = element.name
        samples = {method: found[name] for method, found in check.draws.items() if name in found} if check else {}
        samples = samples or {posterior.settings.title: element.values}
        curves = {method: found[name] for method, found in methods.items() if name in found}
        legend = [(method, colour, "solid") for method, colour in zip(samples, COLOURS, strict=False)]
        legend += [
            (method, colour, "dashed" if dashes == "--" else "dotted")
            for method, (colour, dashes) in zip(curves, CURVE_STYLES, strict=False)
        ]
        density = _picture(partial(draw_distribution, samples=samples, curves=curves))
        trace = _picture(partial(draw_trace, element=element, posterior=posterior, warmup=True))
        charts.append(Chart(name, name in disputed, legend, density, trace))
    return charts
