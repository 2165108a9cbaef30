"""Intervals for many scalars at once.

ArviZ's forest has one interval for each row, which spans the valley between two modes, and one axis for all rows.
"""

from itertools import batched, groupby

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from stanchion.core.figures import COLOURS, new_figure
from stanchion.data.selection import Element
from stanchion.nuts.posterior import Posterior
from stanchion.reporting.plots.layout import CAPTION, PALE, label, tidy
from stanchion.reporting.tables import intervals

ROW_INCHES, ROWS_IN_COLUMN, MOST_COLUMNS = 0.17, 50, 5
AXIS_ROWS = 2


def forest_figure(elements: list[Element], posterior: Posterior, probability: float) -> Figure:
    """Each variable has its own axis, which it keeps if it runs over several columns."""
    variables = [list(group) for _, group in groupby(elements, lambda element: element.variable)]
    needed = len(elements) + AXIS_ROWS * len(variables)
    room = max(ROWS_IN_COLUMN, -(-needed // MOST_COLUMNS))
    columns: list[list[tuple[Element, ...]]] = [[]]
    for group in variables:
        for chunk in batched(group, -(-len(group) // -(-len(group) // room))):
            if columns[-1] and _rows(columns[-1]) + len(chunk) > room + 10:
                columns.append([])
            columns[-1].append(chunk)
    tallest = max(map(_rows, columns))
    figure = new_figure(max(7, 3.8 * len(columns)), ROW_INCHES * tallest + 0.9)
    outer = figure.add_gridspec(1, len(columns))
    first: dict[str, Axes] = {}
    for position, column in enumerate(columns):
        heights = [len(chunk) + 0.4 for chunk in column]
        if (spare := tallest - _rows(column)) > AXIS_ROWS:
            heights.append(spare)
        cells = outer[position].subgridspec(len(heights), 1, height_ratios=heights, hspace=0)
        for row, chunk in enumerate(column):
            axes = tidy(figure.add_subplot(cells[row], sharex=first.get(chunk[0].variable)))
            first.setdefault(chunk[0].variable, axes)
            _draw(axes, chunk, posterior, probability)
    return figure


def _rows(column: list[tuple[Element, ...]]) -> int:
    return sum(len(chunk) + AXIS_ROWS for chunk in column)


def _draw(axes: Axes, elements: tuple[Element, ...], posterior: Posterior, probability: float) -> None:
    outer, inner, medians = [], [], []
    for row, element in enumerate(elements):
        values = element.values.astype(float)
        if not np.isfinite(values).all():
            axes.text(0.01, row, "not finite", va="center", transform=axes.get_yaxis_transform(), **CAPTION)
            continue
        outer += [(row, *ends) for ends in intervals(posterior, values, probability)]
        for low, high in intervals(posterior, values, min(0.5, probability)):
            inner.append((row, low, high))
            within = values[(values >= low) & (values <= high)]
            medians.append((np.median(within) if within.size else low, row))
    if outer:
        axes.hlines(*np.transpose(outer), color=COLOURS[0], linewidth=1, label=f"{100 * probability:.4g}% interval")
        name = "50% interval" if probability > 0.5 else ""
        axes.hlines(*np.transpose(inner), color=COLOURS[0], linewidth=3, label=name)
        axes.plot(*np.transpose(medians), "o", color=COLOURS[0], markerfacecolor="white", markersize=4, label="median")
    axes.set_yticks(range(len(elements)), [label(element.name) for element in elements])
    axes.tick_params(axis="y", length=0)
    axes.set_ylim(len(elements) - 0.3, -0.7)
    axes.grid(axis="x", color=PALE)
    axes.set_axisbelow(True)
