"""Prior, likelihood and posterior of a fit.

For one scalar among several, the likelihood is the one with the others integrated out under their prior. That is
the ratio of its posterior to its prior, which can be estimated only where both have draws.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from stanchion.core.arrays import Array
from stanchion.core.errors import UnsupportedError
from stanchion.core.figures import LIKELIHOOD, POSTERIOR, PRIOR, Style
from stanchion.data.selection import Element, width
from stanchion.language.separation import WAY_OUT
from stanchion.nuts.posterior import Posterior
from stanchion.reporting import smoothing
from stanchion.reporting.plots.distributions import Scale, marginals, nothing_to_draw
from stanchion.reporting.plots.layout import finish, grid, title

if TYPE_CHECKING:
    from stanchion.workflow.prior import Prior

type PriorSource = Callable[[Posterior], Prior]

EXACT: Style = {"color": "#000000", "linestyle": "--", "linewidth": 1, "label": "exact posterior"}
# The ratio is drawn between these quantiles of the posterior, and of the prior's draws.
TRUSTED = (0.005, 0.995)


def updating_figure(
    posterior: Posterior, elements: list[Element], exact: Any, given: Any, source: PriorSource, note: str
) -> Figure:
    """`source` is asked for the program's own prior only if some element has none in `exact` or `given`."""
    posteriors = marginals(posterior, exact)
    families = {name: answer.prior for name, answer in exact.items() if hasattr(answer, "as_prior")}
    priors = marginals(posterior, families) | marginals(posterior, given, "prior")
    sampled, size = None, width(posterior.parameter_draws)
    if unknown := [element.name for element in elements if element.name not in priors]:
        if not posterior.problem:
            raise UnsupportedError(f"A Python density does not say what the prior of {unknown[0]} is. {WAY_OUT}")
        sampled = source(posterior)
    figure, panels = grid(len(elements))
    notes = [note]
    if sampled and sampled.separation.assumed:
        notes.append(f"Taken for likelihood, as it uses the data: {'; '.join(sampled.separation.assumed)}.")
    for axes, element in zip(panels, elements, strict=True):
        prior, remark = priors.get(element.name), ""
        if prior is None and sampled:
            prior, remark = _from_program(sampled, element)
        title(axes, element.name, remark)
        if nothing_to_draw(axes, element.values):
            continue
        panel = _Panel(axes, element.values, prior, posteriors.get(element.name))
        if panel.exact and element.name in priors:
            panel.exact_ratio()
        elif size == 1 and sampled and element.variable in posterior.parameters and not panel.scale.discrete:
            panel.likelihood(*sampled.log_likelihood(panel.x))
        elif prior is not None and not panel.scale.discrete:
            panel.estimated_ratio()
            notes.append("The likelihood is the posterior divided by the prior, shown only where both have draws.")
        panel.scale.frame(panel.x[0], panel.x[-1], max(panel.tops))
    return finish(figure, *notes)


def _from_program(prior: "Prior", element: Element) -> tuple[Array | None, str]:
    """An element's prior draws, or why it has none."""
    if element.variable in prior.separation.flat:
        return None, "\n(flat prior: the likelihood is the posterior)"
    if prior.problem.program.ancestors([element.variable]) & prior.separation.improper:
        return None, "\n(improper prior)"
    if element.variable not in prior.draws:
        return None, "\n(no draws from its prior)"
    return element.of(prior.draws), ""


class _Panel:
    """Draws the posterior and the `prior`, which is draws, a distribution or None."""

    def __init__(self, axes: Axes, values: Array, prior: Any, exact: Any) -> None:
        self.values, self.prior, self.exact = values, prior, exact
        self.scale = scale = Scale(axes, values)
        self.tops = [scale.line(values, fill=True, **POSTERIOR)]
        low, high = scale.window([values])
        if prior is not None:
            with np.errstate(all="ignore"):
                ends = np.nanquantile(prior, TRUSTED) if isinstance(prior, np.ndarray) else prior.ppf(TRUSTED)
            # A vague prior is cropped, or the posterior would be drawn as a line.
            reach = (low**2 / high, high**2 / low) if scale.log else (2 * low - high, 2 * high - low)
            low, high = np.clip(ends[0], reach[0], low), np.clip(ends[1], high, reach[1])
        self.x = scale.points(low, high)
        if isinstance(prior, np.ndarray) and scale.discrete:
            self.tops.append(scale.line(prior, color=PRIOR["color"], label="prior"))
        elif isinstance(prior, np.ndarray):
            heights = self._estimate(prior)
            axes.plot(self.x, heights, **PRIOR)
            self.tops.append(min(heights.max(), 3 * self.tops[0]))
        elif prior is not None:
            self.tops.append(min(scale.curve(prior, self.x, **PRIOR), 3 * self.tops[0]))
        if exact:
            self.tops.append(scale.curve(exact, self.x, **EXACT))

    def _estimate(self, draws: Array) -> Array:
        x, parts = np.log10(self.x) if self.scale.log else self.x, self.scale.pieces(draws)
        return sum((smoothing.density_at(piece, x) * len(piece) / draws.size for piece in parts), np.zeros(len(x)))

    def likelihood(self, x: Array, log_likelihoods: Array) -> None:
        """A likelihood has no area of its own, so it is drawn as high as the posterior."""
        log_likelihoods = np.where(log_likelihoods < np.inf, log_likelihoods, np.nan)
        if np.isfinite(log_likelihoods).any():
            self.scale.axes.plot(x, self.tops[0] * np.exp(log_likelihoods - np.nanmax(log_likelihoods)), **LIKELIHOOD)

    def exact_ratio(self) -> None:
        with np.errstate(all="ignore"):
            self.likelihood(self.x, np.log(self.exact.pdf(self.x)) - np.log(self.prior.pdf(self.x)))

    def estimated_ratio(self) -> None:
        sampled = isinstance(self.prior, np.ndarray)
        trusted = np.ones(len(self.x), bool)
        for draws in (self.values, self.prior) if sampled else (self.values,):
            spans = [self.scale.placed(np.quantile(piece, TRUSTED)) for piece in self.scale.pieces(draws)]
            trusted &= np.any([(self.x >= low) & (self.x <= high) for low, high in spans], axis=0)
        with np.errstate(all="ignore"):
            prior = self._estimate(self.prior) if sampled else self.scale.per_unit(self.x, self.prior.pdf(self.x))
            self.likelihood(self.x, np.where(trusted, np.log(self._estimate(self.values) / prior), np.nan))
