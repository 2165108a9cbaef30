"""Grids of panels, and users' text within them."""

import textwrap
import warnings
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from stanchion.core.arrays import Array
from stanchion.core.figures import COLOURS, Style, despine, grid_columns, literal, new_grid

GREY, PALE = "#666666", "#e8e8e8"
CAPTION: Style = {"size": 8, "color": GREY}
LONGEST_LABEL = 36


def label(text: object) -> str:
    """A user's text on one short line. The middle goes, because names often differ only at their ends."""
    line = " ".join("".join(c if c.isprintable() else " " for c in str(text)).split())
    half = LONGEST_LABEL // 2
    return literal(line if len(line) <= LONGEST_LABEL else f"{line[:half]}…{line[1 - half :]}")


def series_colours(count: int) -> list[Any]:
    """A colour for each chain or mode."""
    return list(COLOURS[:count]) if count <= len(COLOURS) else list(colormaps["turbo"](np.linspace(0.05, 0.95, count)))


def tidy(axes: Axes) -> Axes:
    despine(axes).tick_params(labelsize=8)
    axes.locator_params(nbins=5)
    axes.ticklabel_format(scilimits=(-3, 5))
    for axis in (axes.xaxis, axes.yaxis):
        axis.get_offset_text().set_fontsize(8)
    return axes


def title(axes: Axes, text: str, remark: str = "") -> None:
    # A fixed height saves matplotlib from measuring every panel twice.
    axes.set_title(f"{label(text)}{remark}", fontsize=10, y=1.0)


def grid(count: int, columns: int | None = None) -> tuple[Figure, list[Axes]]:
    columns = columns or grid_columns(count, most=3 if count <= 15 else 5)
    figure, panels = new_grid(count, columns, row_height=2.3, margin=0.7, least_width=7)
    return figure, [tidy(axes) for axes in panels]


def by_arviz(plot: str, axes: Axes, values: Array, colours: list[Any] | None = None, **options: Any) -> None:
    """Have ArviZ draw (chain, draw) values on our panel. Left alone, it opens a figure in pyplot."""
    import arviz_plots
    import xarray as xr
    from arviz_plots.plot_collection import PlotCollection

    coords = {"chain": range(len(values)), "draw": range(values.shape[1])}
    data = xr.Dataset({"value": (tuple(coords), values)}, coords)
    targets = xr.DataTree(xr.Dataset({"figure": np.array(axes.figure, object), "plot": np.array(axes, object)}))
    aesthetics = {"color": ["chain"], "overlay": ["chain"]}
    colours = colours or series_colours(len(values))
    collection = PlotCollection(data, targets, aes=aesthetics, backend="matplotlib", color=colours)
    tree = xr.DataTree.from_dict({"posterior": data})
    with warnings.catch_warnings(action="ignore", category=FutureWarning):  # ArviZ's own use of xarray.
        getattr(arviz_plots, plot)(tree, plot_collection=collection, backend="matplotlib", **options)


def say(axes: Axes, text: str) -> None:
    """Fill a panel that has nothing to draw with the reason."""
    axes.text(0.5, 0.5, text, ha="center", va="center", color=GREY, transform=axes.transAxes)
    axes.set(xticks=[], yticks=[])


def finish(figure: Figure, *notes: str) -> Figure:
    """Add one legend for all panels above them, and the notes below."""
    entries: dict[str, Any] = {}
    for axes in figure.axes:
        handles, names = axes.get_legend_handles_labels()
        entries |= dict(zip(names, handles, strict=True))
    if entries:
        columns = min(len(entries), int(figure.get_figwidth() / 1.1))
        place: Style = {"loc": "outside upper center", "ncols": columns, "columnspacing": 1.2}
        for line in figure.legend(entries.values(), entries, frameon=False, fontsize=9, **place).get_lines():
            line.set(linewidth=max(line.get_linewidth(), 1.2), alpha=1)
    characters = int(15 * figure.get_figwidth())
    if lines := [line for note in dict.fromkeys(notes) for line in textwrap.wrap(note, characters)]:
        figure.supxlabel(literal("\n".join(lines)), **CAPTION)
    return figure
