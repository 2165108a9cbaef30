"""Panels that show one scalar's distribution, beside any exact answer.

ArviZ's density and histogram use one bandwidth, or one bin width, for all draws, which fills the valley between
two modes and flattens a narrow one. These use `reporting.smoothing`.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from stanchion.core.arrays import Array
from stanchion.core.errors import InputError
from stanchion.core.figures import COLOURS
from stanchion.language.builtins import builtin_name
from stanchion.nuts.posterior import Posterior
from stanchion.reporting import smoothing
from stanchion.reporting.plots.layout import CAPTION, GREY, say
from stanchion.reporting.variables import elements_of, selected

CURVE_STYLES = (("#000000", "--"), (COLOURS[3], ":"), (COLOURS[5], ":"), (GREY, "--"))
CURVE_LEVELS = np.linspace(0.001, 0.999, 150)


def nothing_to_draw(axes: Axes, values: Array) -> bool:
    """Say so in the panel if no draw is finite, or all are the same."""
    finite = values[np.isfinite(values)].astype(float)
    if finite.size and np.ptp(finite) > 4e-15 * abs(finite[0]):
        return False
    say(axes, f"constant at {finite[0]:.6g}" if finite.size else "no finite draws")
    return True


class Scale:
    """The axis on which some draws are shown: linear, or logarithmic with densities of their log10."""

    def __init__(self, axes: Axes, values: Array) -> None:
        self.axes = axes
        self.discrete = smoothing.is_discrete(values)
        self.log = not self.discrete and smoothing.needs_log_scale(smoothing.pieces(values))
        if self.log:
            axes.set_xscale("log")

    def pieces(self, values: Array) -> list[Array]:
        return smoothing.pieces(np.log10(values[values > 0]) if self.log else values)

    def placed(self, x: Array) -> Array:
        return 10**x if self.log else x

    def per_unit(self, x: Array, heights: Array) -> Array:
        return heights * x * np.log(10) if self.log else heights

    def line(self, values: Array, *, fill: bool = False, **style: Any) -> float:
        """Draw the estimated density, or the share of each discrete value, and return its height."""
        if not (parts := self.pieces(values)):
            return 0
        if self.discrete:
            x, counts = np.unique(np.concatenate(parts), return_counts=True)
            heights = counts / counts.sum()
            if fill:
                self.axes.bar(x, heights, 0.8 * min(np.diff(x), default=1), alpha=0.6, **style)
            else:
                self.axes.plot(x, heights, "o", markersize=4, **style)
        else:
            x, heights = smoothing.density(parts)
            self.axes.plot(self.placed(x), heights, **style)
            if fill:
                self.axes.fill_between(self.placed(x), heights, color=style["color"], alpha=0.15, linewidth=0)
        if (x % 1 == 0).all() and self.discrete:
            self.axes.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
        return float(heights.max())

    def bars(self, values: Array, bins: int | None = None, **style: Any) -> float:
        if self.discrete:
            return self.line(values, fill=True, **style)
        heights, edges = smoothing.histogram(self.pieces(values), bins)
        self.axes.stairs(heights, self.placed(edges), fill=True, alpha=0.6, **style)
        return float(heights.max())

    def curve(self, distribution: Any, x: Array, **style: Any) -> float:
        """Draw an exact density at `x` and at its own quantiles. Return a height that a pole does not set."""
        with np.errstate(all="ignore"):
            own = distribution.ppf(CURVE_LEVELS)
            x = np.union1d(x, own[np.isfinite(own) & ((own > 0) | (not self.log))])
            heights = self.per_unit(x, distribution.pdf(x))
        self.axes.plot(x, heights, **style)
        inner = heights[np.isfinite(heights) & (x >= own[7]) & (x <= own[-8])]
        return float(inner.max(initial=0))

    def points(self, low: float, high: float) -> Array:
        return np.geomspace(low, high, 300) if self.log else np.linspace(low, high, 300)

    def window(self, samples: Sequence[Array]) -> tuple[float, float]:
        ends = [smoothing.extent(piece) for values in samples for piece in self.pieces(values)]
        low, high = self.placed(np.array([np.min(ends), np.max(ends)]))
        return low, high

    def frame(self, low: float, high: float, top: float) -> None:
        margin = (high / low) ** 0.03 if self.log else 0.03 * (high - low)
        if not self.discrete:
            self.axes.set_xlim((low / margin, high * margin) if self.log else (low - margin, high + margin))
        self.axes.set_ylim(0, 1.08 * top or None)
        kind = "probability" if self.discrete else "density of log10" if self.log else "density"
        self.axes.set_ylabel(kind, **CAPTION)


def draw_distribution(
    axes: Axes, samples: Mapping[str, Array], curves: Mapping[str, Any], bars: bool = False, bins: int | None = None
) -> None:
    """Overlay the draws of one or more methods, the first filled, and any exact curves."""
    pooled = np.concatenate([values.ravel() for values in samples.values()])
    if nothing_to_draw(axes, pooled):
        return
    scale = Scale(axes, pooled)
    tops = []
    for position, (name, values) in enumerate(samples.items()):
        style = {"color": COLOURS[position % len(COLOURS)], "label": name}
        tops.append(scale.bars(values, bins, **style) if bars else scale.line(values, fill=not position, **style))
    low, high = scale.window(list(samples.values()))
    for distribution in curves.values():  # An exact answer far from the draws is the very thing to see.
        ends = distribution.ppf([0.02, 0.98])
        high = max(high, ends[1])
        if ends[0] > 0 or not scale.log:
            low = min(low, ends[0])
    for position, (name, distribution) in enumerate(curves.items()):
        colour, dashes = CURVE_STYLES[position % len(CURVE_STYLES)]
        tops.append(scale.curve(distribution, scale.points(low, high), color=colour, linestyle=dashes, label=name))
    scale.frame(low, high, max(tops))


def exact_answers(posterior: Posterior, given: Any = None) -> Any:
    """The user's answers or else, for a built-in program, its exact posterior."""
    if given is not None:
        return given
    if not posterior.problem or not (name := builtin_name(posterior.problem.program.source)):
        return {}
    from stanchion.exact.builtin import posterior_of

    return posterior_of(name, posterior.problem.data.values)


def marginals(posterior: Posterior, given: Any, argument: str = "exact") -> dict[str, Any]:
    """Each element's distribution, from a mapping of variables or elements to exact answers."""
    if not isinstance(given, Mapping):
        raise InputError(f'{argument} maps names to distributions, as in {argument}={{"mu": scipy.stats.norm(0, 1)}}.')
    found: dict[str, Any] = {}
    for name, answer in given.items():
        from stanchion.exact.marginals import scalar_marginals

        shape = next(iter(selected(posterior, [name]).values())).shape[2:]
        parts = scalar_marginals(name, answer, shape).values()
        found |= {element.name: part for element, part in zip(elements_of(posterior, [name]), parts, strict=True)}
    return found
