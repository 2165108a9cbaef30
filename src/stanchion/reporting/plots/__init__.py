"""The figures of a fit. docs/plots-and-reports.md shows each."""

from collections.abc import Callable, Mapping
from itertools import product
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from stanchion.core.arguments import whole_number
from stanchion.core.arrays import Array, Names
from stanchion.core.errors import InputError
from stanchion.core.figures import despine
from stanchion.data.selection import Element
from stanchion.nuts.posterior import Posterior
from stanchion.reporting.plots import chains
from stanchion.reporting.plots.distributions import Scale, draw_distribution, exact_answers, marginals, nothing_to_draw
from stanchion.reporting.plots.forest import forest_figure
from stanchion.reporting.plots.layout import CAPTION, finish, grid, say, series_colours, title
from stanchion.reporting.plots.predictive import Statistics, predictive_figure
from stanchion.reporting.plots.updating import PriorSource, updating_figure
from stanchion.reporting.tables import modes_of
from stanchion.reporting.variables import choose

# How many values a figure shows unasked, and at most.
PANELS, PAIRS, ROWS, MODE_ROWS = (12, 200), (5, 12), (300, 1000), (3, 40)
MOST_MODES = 6
OWN_RUNS = "Each mode was sampled by its own chains, which are shown here."

type Exact = Mapping[str, Any] | None


class Plots:
    """Each method returns a matplotlib Figure. `names` are variables or elements, such as "level[AITKIN]"."""

    def __init__(self, posterior: Posterior, prior_source: PriorSource) -> None:
        self._posterior, self._prior_source = posterior, prior_source

    def __repr__(self) -> str:
        return f"<Plots: {', '.join(name for name in vars(Plots) if not name.startswith('_'))}>"

    def trace(self, names: Names = None, *, warmup: bool | None = None, exact: Exact = None) -> Figure:
        """Each chain's path, with any saved warm-up shaded and divergences marked, beside the density."""
        if warmup and not self._posterior.warmup_draws:
            raise InputError("This fit has no warm-up draws. Sample with save_warmup=True.")
        elements, note = choose(self._posterior, names, *PANELS)
        curves = marginals(self._posterior, exact_answers(self._posterior, exact))
        figure, panels = grid(2 * len(elements), 2 if len(elements) <= 6 else 4)
        if len(elements) == 1:
            figure.set_size_inches(10, 3.6)
        for element, left, right in zip(elements, panels[::2], panels[1::2], strict=True):
            chains.draw_trace(left, element, self._posterior, warmup is not False)
            title(left, element.name)
            _distribution(right, element, curves)
        return finish(figure, note, OWN_RUNS if self._posterior.modes else "")

    def histogram(self, names: Names = None, *, bins: int | None = None, exact: Exact = None) -> Figure:
        """Histograms of unit area, under the exact density where one is known or given."""
        bins = None if bins is None else whole_number("bins", bins, 1, 10_000)
        return self._distributions(names, exact, bars=True, bins=bins)

    def density(self, names: Names = None, *, exact: Exact = None) -> Figure:
        """Estimated densities. `exact` maps names to conjugate families or frozen scipy distributions."""
        return self._distributions(names, exact)

    def _distributions(self, names: Names, exact: Exact, **options: Any) -> Figure:
        elements, note = choose(self._posterior, names, *PANELS)
        curves = marginals(self._posterior, exact_answers(self._posterior, exact))
        figure, panels = grid(len(elements))
        for axes, element in zip(panels, elements, strict=True):
            _distribution(axes, element, curves, **options)
        return finish(figure, note)

    def rank(self, names: Names = None) -> Figure:
        """How far each chain's ranks are from uniform. Chains that agree stay near zero, and p is not small."""
        return self._by_run(names, chains.draw_rank)

    def autocorrelation(self, names: Names = None, *, lags: int = 50) -> Figure:
        """Each chain's correlation with itself, up to `lags` draws later."""
        lags = whole_number("lags", lags, 1)
        return self._by_run(names, lambda axes, values: chains.draw_autocorrelation(axes, values, lags))

    def _by_run(self, names: Names, draw: Callable[[Axes, Array], None]) -> Figure:
        modes = [(number, mode) for number, mode in enumerate(self._posterior.modes, 1) if mode.inside.any()]
        runs = {f", mode {number}": mode.restricted for number, mode in modes[:MOST_MODES]} or {"": self._posterior}
        usual, most = (count // len(runs) for count in PANELS)
        elements, note = choose(self._posterior, names, usual, most)
        figure, panels = grid(len(elements) * len(runs), len(runs) if len(runs) > 1 else None)
        for axes, (element, remark) in zip(panels, product(elements, runs), strict=True):
            if chains.can_compare(axes, values := element.of(runs[remark].draws)):
                draw(axes, values)
            title(axes, element.name, remark)
        return finish(figure, note, OWN_RUNS if self._posterior.modes else "")

    def pairs(self, names: Names = None) -> Figure:
        """A scatter of each pair, with every divergent draw marked."""
        elements, note = choose(self._posterior, names, *PAIRS)
        if len(elements) < 2:
            raise InputError(f"A pairs plot needs at least two values, and there is only {elements[0].name}.")
        return finish(chains.pairs_figure(elements, self._posterior), note)

    def forest(self, names: Names = None, *, probability: float = 0.9) -> Figure:
        """The median and intervals of each value; one set for each mode, if they lie apart."""
        elements, note = choose(self._posterior, names, *ROWS)
        return finish(forest_figure(elements, self._posterior, probability), note)

    def prior_posterior(self, names: Names = None, *, exact: Exact = None, prior: Exact = None) -> Figure:
        """Prior, likelihood and posterior. The prior is the program's own unless `exact` or `prior` gives it."""
        elements, note = choose(self._posterior, names, *PANELS, among=self._posterior.parameters)
        exact, prior = exact_answers(self._posterior, exact), {} if prior is None else prior
        return updating_figure(self._posterior, elements, exact, prior, self._prior_source, note)

    def predictive_check(
        self, name: str | None = None, *, statistics: Statistics = None, observed: Any = None
    ) -> Figure:
        """The data against their replicates, as a whole and in each of some `statistics`, with tail probabilities.

        A statistic is "mean", "sd", "min", "max", "median", "zeros", or a function of one data set. `observed`,
        a data variable's name or values, is needed only if the replicate's name does not tell.
        """
        return predictive_figure(self._posterior, name, observed, statistics)

    def modes(self, names: Names = None) -> Figure:
        """Each mode's weight with two standard errors, and each value's density within each mode."""
        elements, note = choose(self._posterior, names, *MODE_ROWS)
        table = modes_of(self._posterior)
        shown = table[:MOST_MODES]
        colours = series_colours(count := len(shown))
        figure, panels = grid((1 + len(elements)) * count, count)
        for axes in panels[:count]:
            axes.remove()
        top = despine(figure.add_subplot(panels[-1].get_gridspec()[0, :]))  # type: ignore[index]
        bars = top.bar(shown.index, shown["weight"], yerr=2 * shown["weight_error"], color=colours)
        top.bar_label(bars, fmt="%.3f", fontsize=9)
        top.set_xticks(shown.index, [f"mode {number}" for number in shown.index])
        top.set(xlim=(0.5, count + 0.5), ylim=(0, 1.12))
        top.set_ylabel("weight", **CAPTION)
        members = self._posterior.stats["mode"] if self._posterior.modes else np.ones(elements[0].values.shape)
        for axes, (element, number) in zip(panels[count:], product(elements, shown.index), strict=True):
            title(axes, element.name, f", mode {number}")
            if not (values := element.values[members == number]).size:
                say(axes, "too light to have draws")
            elif not nothing_to_draw(axes, values):
                scale = Scale(axes, values)
                scale.frame(*scale.window([values]), scale.line(values, fill=True, color=colours[number - 1]))
        searched = "" if self._posterior.history.search else "No search for modes was made."
        left_out = f"The {count} heaviest of {len(table)} modes." if len(table) > count else ""
        return finish(figure, note, searched, left_out)


def _distribution(axes: Axes, element: Element, curves: Mapping[str, Any], **options: Any) -> None:
    exact = {"exact": curves[element.name]} if element.name in curves else {}
    draw_distribution(axes, {"draws" if exact else "": element.values}, exact, **options)
    missing = 1 - np.isfinite(element.values).mean()
    title(axes, element.name, f"\n({100 * missing:.2g}% not finite)" if 0 < missing < 1 else "")
