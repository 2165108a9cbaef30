"""The figure of prior, likelihood and posterior."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from stanchion.core.errors import LimitError
from stanchion.core.figures import LIKELIHOOD, POSTERIOR, PRIOR, grid_columns, literal, new_grid
from stanchion.exact.distributions import Marginal
from stanchion.exact.intervals import landmarks

MOST_PANELS = 60
_STYLES = {style["label"]: style for style in (PRIOR, LIKELIHOOD, POSTERIOR)}


def updating_figure(
    priors: Mapping[str, Marginal], likelihoods: Mapping[str, Marginal], posteriors: Mapping[str, Marginal]
) -> Figure:
    """Draw a panel for each scalar, with whichever of its three curves exist."""
    count = len(priors)
    if count > MOST_PANELS:
        raise LimitError(f"The figure would have {count} panels; name at most {MOST_PANELS}, as in plot(names).")
    columns = grid_columns(count)
    figure, panels = new_grid(count, columns, row_height=2.6, margin=0.4)
    for position, (name, axes) in enumerate(zip(priors, panels, strict=True)):
        sources = zip(_STYLES, (priors, likelihoods, posteriors), strict=True)
        with np.errstate(all="ignore"):  # The quantiles of a vague prior overflow.
            _draw(axes, {label: source[name] for label, source in sources if name in source})
        axes.set(xlabel=literal(name), ylabel="density" if position % columns == 0 else "")
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=3, frameon=False)
    return figure


def _draw(axes: Axes, curves: Mapping[str, Marginal]) -> None:
    spans = {label: curve.ppf([0.002, 0.998]) for label, curve in curves.items()}
    # A vague prior is cropped, or the posterior would be drawn as a line.
    focus = [span for label, span in spans.items() if label != "prior"] or [spans["prior"]]
    low, high = np.min(focus), np.max(focus)
    if not np.isfinite(high - low):
        low, high = np.nan_to_num([low, high], posinf=1e300, neginf=-1e300)
    room = high - low
    low, high = np.clip(spans["prior"][0], low - room, low), np.clip(spans["prior"][1], high, high + room)
    margin = 0.04 * (high - low)
    edges = curves["prior"].ppf([0.0, 1.0])
    low, high = max(low - margin, edges[0]), min(high + margin, edges[1])
    top = 0.0
    for label, curve in curves.items():
        x = np.union1d(np.linspace(low, high, 400), landmarks(curve))
        x = x[(x >= low) & (x <= high) & (x > edges[0] + 1e-4 * margin) & (x < edges[1] - 1e-4 * margin)]
        y = curve.pdf(x)
        axes.plot(x, y, **_STYLES[label])
        if label == "posterior":
            axes.fill_between(x, y, color=POSTERIOR["color"], alpha=0.15, linewidth=0)
        # A density that is infinite at the edge of its support must not set the height.
        clear = (x > edges[0] + margin / 10) & (x < edges[1] - margin / 10)
        top = max(top, y[clear].max(initial=0))
    axes.set(xlim=(low, high), ylim=(0, 1.08 * top if top else None))
    axes.locator_params(nbins=5)
