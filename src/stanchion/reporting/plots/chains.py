"""Panels that show how the chains moved.

The draws of a multimodal fit are a shuffle of several runs, and would look well mixed whatever happened. So
these panels show each mode's own run.
"""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from stanchion.core.arrays import Array
from stanchion.core.figures import COLOURS, Style, new_figure
from stanchion.core.run import Run
from stanchion.core.streams import fixed_stream
from stanchion.data.selection import Element
from stanchion.diagnostics.convergence import ess_mean
from stanchion.nuts.posterior import Posterior
from stanchion.reporting import smoothing
from stanchion.reporting.plots.distributions import Scale, nothing_to_draw
from stanchion.reporting.plots.layout import CAPTION, PALE, by_arviz, label, say, series_colours, tidy

DIVERGENT = "#C00000"
TRACE_POINTS, SCATTER_POINTS = 8000, 4000
RANKED_DRAWS, RANK_GROUPS = (25, 1000), 4


def _outline(values: Array, points: int) -> Array:
    """Positions that trace the same picture as all draws: the least and greatest of each short stretch."""
    stretch = 2 * len(values) // points
    if stretch < 3:
        return np.arange(len(values))
    starts = np.arange(0, len(values), stretch)
    blocks = np.pad(values, (0, -len(values) % stretch), "edge").reshape(-1, stretch)
    return np.unique([starts + blocks.argmin(axis=1), starts + blocks.argmax(axis=1)])


def draw_trace(axes: Axes, element: Element, posterior: Posterior, warmup: bool) -> None:
    """ArviZ's trace has no warm-up, and takes a third of the report's time limit to import."""
    if not np.isfinite(element.values).any():
        say(axes, "no finite draws")
        return
    for run in posterior.runs:
        values = element.of(run.draws)
        warm = element.of(run.warmup_draws).shape[1] if warmup and run.warmup_draws else 0
        if warm:
            values = np.concatenate([element.of(run.warmup_draws), values], axis=1)
            axes.axvspan(-warm + 0.5, 0.5, color=PALE, linewidth=0, label="warm-up")
        for chain, (path, colour) in enumerate(zip(values, series_colours(run.chains), strict=True), 1):
            shown = _outline(path, max(100, TRACE_POINTS // run.chains))
            name = f"chain {chain}" if run.chains <= len(COLOURS) else None
            axes.plot(shown + 1 - warm, path[shown], color=colour, linewidth=0.6, alpha=0.75, label=name)
        if "diverging" in run.stats and (divergent := np.nonzero(run.stats["diverging"])[1]).size:
            marks: Style = {"color": DIVERGENT, "transform": axes.get_xaxis_transform(), "label": "divergent"}
            axes.plot(divergent + 1, np.full(len(divergent), 0.03), "|", **marks)
    if smoothing.needs_log_scale(smoothing.pieces(element.values)):
        axes.set_yscale("log")
    axes.margins(x=0.01)
    axes.set_xlabel("draw", **CAPTION)


def can_compare(axes: Axes, values: Array) -> bool:
    """Put the chains in the legend, or else say in the panel why they cannot be compared."""
    if nothing_to_draw(axes, values):
        return False
    if not np.isfinite(values).all() or values.shape[1] < 10:
        say(axes, "too few draws" if values.shape[1] < 10 else "some draws are not finite")
        return False
    if len(values) <= len(COLOURS):
        for chain in range(len(values)):
            axes.plot([], [], color=COLOURS[chain], label=f"chain {chain + 1}")
    return True


def draw_rank(axes: Axes, values: Array) -> None:
    """One chain is compared with its second half. Many are dealt into groups, or the test would take minutes."""
    if len(values) == 1:
        values = values[:, : values.shape[1] // 2 * 2].reshape(2, -1)
        axes.plot([], [], color=COLOURS[1], label="its second half")
    # Tied draws share a rank, which would make even perfect chains of a discrete variable look uneven.
    order = np.lexsort((fixed_stream().random(values.size), values.ravel()))
    ranks: Array = order.argsort().reshape(values.shape).astype(float)
    # The test assumes independent draws. ArviZ's own thinning counts disagreement as dependence, and hides it.
    memory = np.nan_to_num(ranks.size / ess_mean(ranks - ranks.mean(axis=1, keepdims=True)), nan=1)
    ranks = ranks[:, :: max(1, min(round(float(1.3 * memory)), ranks.shape[1] // RANKED_DRAWS[0]))]
    if len(ranks) > len(COLOURS):
        axes.plot([], [], " ", label=f"{len(ranks)} chains in {RANK_GROUPS} groups")
        ranks = ranks.ravel()[: ranks.size // RANK_GROUPS * RANK_GROUPS].reshape(RANK_GROUPS, -1)
    ranks = ranks[:, :: -(-ranks.shape[1] // RANKED_DRAWS[1])]
    by_arviz("plot_rank", axes, ranks, visuals={"title": False, "xlabel": CAPTION})


def draw_autocorrelation(axes: Axes, values: Array, lags: int) -> None:
    moving = np.ptp(values.astype(float), axis=1, keepdims=True) > 0
    scaled = np.where(moving, (values - values.mean()) / values.std(), np.nan)
    visuals = {"title": False, "xlabel": CAPTION, "credible_interval": False}
    by_arviz("plot_autocorr", axes, scaled, max_lag=min(lags + 1, values.shape[1]), visuals=visuals)
    # ArviZ takes the width of this band from the number of lags, where it should use the number of draws.
    noise = 1.96 / np.sqrt(values.shape[1])
    axes.axhspan(-noise, noise, color=PALE, linewidth=0, zorder=0, label="independent")
    axes.set_ylim(min(-0.25, axes.get_ylim()[0]), 1.05)


def pairs_figure(elements: list[Element], run: Run) -> Figure:
    """ArviZ's pairs plot can only be drawn in a pyplot figure of its own."""
    count = len(elements)
    figure = new_figure(max(5.5, 1.9 * count), max(5.5, 1.9 * count))
    cells = figure.add_gridspec(count, count)
    size = run.chains * run.length
    divergent = run.stats.get("diverging", np.zeros(size, bool)).ravel()
    shown = np.sort(fixed_stream().permutation(size)[:SCATTER_POINTS])
    diagonals: list[Axes] = []
    for row, vertical in enumerate(elements):
        diagonal = tidy(figure.add_subplot(cells[row, row]))
        diagonals.append(diagonal)
        if not nothing_to_draw(diagonal, vertical.values):
            Scale(diagonal, vertical.values).bars(vertical.values, color=COLOURS[0])
        diagonal.set_yticks([])
        diagonal.spines["left"].set_visible(False)
        panels = [tidy(figure.add_subplot(cells[row, column])) for column in range(row)]
        for column, (axes, horizontal) in enumerate(zip(panels, elements, strict=False)):
            x, y = horizontal.values.ravel(), vertical.values.ravel()
            axes.plot(x[shown], y[shown], ".", color=COLOURS[0], markersize=3, alpha=0.25, mew=0, rasterized=True)
            if divergent.any():
                axes.plot(x[divergent], y[divergent], "x", color=DIVERGENT, markersize=4, label="divergent")
            if diagonals[column].get_xscale() == "log":
                axes.set_xscale("log")
            if diagonal.get_xscale() == "log":
                axes.set_yscale("log")
            axes.set_xlim(diagonals[column].get_xlim() if diagonals[column].has_data() else None)
            axes.set_ylim(diagonal.get_xlim() if diagonal.has_data() else None)
            axes.tick_params(labelleft=not column)
        for axes, horizontal in zip([*panels, diagonal], elements, strict=False):
            axes.tick_params(labelbottom=row == count - 1)
            axes.set_xlabel(label(horizontal.name) if row == count - 1 else "", fontsize=9)
        (panels or [diagonal])[0].set_ylabel(label(vertical.name), fontsize=9)
    return figure
