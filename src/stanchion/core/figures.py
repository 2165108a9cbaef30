"""Matplotlib figures that need no screen and leave pyplot's global state alone."""

import io

from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

# Okabe and Ito's colours, which stay distinct under colour blindness.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#F0E442", "#000000")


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


def literal(text: object) -> str:
    """Keep a user's label from being read as mathematics."""
    return str(text).replace("$", r"\$")
