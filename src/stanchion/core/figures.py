"""Matplotlib figures that need no screen and leave pyplot's global state alone."""

import io
import math
from typing import Any

from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

# Okabe and Ito's colours, which stay distinct under colour blindness.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#F0E442", "#000000")

type Style = dict[str, Any]

PRIOR: Style = {"color": COLOURS[1], "linestyle": "--", "linewidth": 2, "label": "prior"}
LIKELIHOOD: Style = {"color": COLOURS[2], "linestyle": ":", "linewidth": 2, "label": "likelihood (scaled)"}
POSTERIOR: Style = {"color": COLOURS[0], "linewidth": 2, "label": "posterior"}


class NotebookFigure(Figure):
    """A figure that shows itself in a notebook although pyplot has never been imported."""

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format="png")
        return buffer.getvalue()


def new_figure(width: float = 7.0, height: float = 4.0) -> Figure:
    """An empty figure, sized in inches."""
    figure = NotebookFigure(figsize=(width, height), layout="constrained")
    FigureCanvasAgg(figure)
    return figure


def grid_columns(count: int, most: int = 3) -> int:
    """How many of `count` panels go side by side. Four make a square."""
    return 2 if count == 4 else min(count, most)


def new_grid(
    count: int, columns: int, *, row_height: float, margin: float, least_width: float = 0.0
) -> tuple[Figure, list[Axes]]:
    """Panels that keep their size however many there are. `margin` is the height left for a legend and notes."""
    rows = math.ceil(count / columns)
    figure = new_figure() if count == 1 else new_figure(max(least_width, 3.6 * columns), row_height * rows + margin)
    cells = figure.add_gridspec(rows, columns)
    return figure, [despine(figure.add_subplot(cells[position])) for position in range(count)]


def despine(axes: Axes) -> Axes:
    """Hide the top and right sides of a panel's frame."""
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def literal(text: object) -> str:
    """Keep a user's label from being read as mathematics."""
    return str(text).replace("$", r"\$")
