"""Posterior predictive checks: the observed data against data that the fitted model simulates.

For a statistic T, the tail probability is P(T(replicate) > T(data)) + P(T(replicate) = T(data)) / 2. Near 0 or 1,
the model does not reproduce that feature of the data.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from stanchion.core.arrays import Array
from stanchion.core.errors import InputError, UnsupportedError, listing, require_known, unknown_name
from stanchion.core.figures import COLOURS, Style
from stanchion.language.messages import how_to_replicate
from stanchion.nuts.posterior import Posterior
from stanchion.reporting.plots.distributions import Scale, nothing_to_draw
from stanchion.reporting.plots.layout import CAPTION, by_arviz, finish, grid, title

type Statistic = Callable[[Array], Any]
type Statistics = str | Statistic | Iterable[str | Statistic] | Mapping[str, Statistic] | None

STATISTICS: dict[str, Callable[[Array], Array]] = {
    "mean": lambda rows: rows.mean(axis=1),
    "sd": lambda rows: rows.std(axis=1, ddof=min(1, rows.shape[1] - 1)),
    "min": lambda rows: rows.min(axis=1),
    "max": lambda rows: rows.max(axis=1),
    "median": lambda rows: np.median(rows, axis=1),
    "zeros": lambda rows: (rows == 0).mean(axis=1),
}
OVERLAID = 30
REPLICATED: Style = {"color": COLOURS[4], "label": "replicated"}
OBSERVED: Style = {"color": "#000000", "linewidth": 2, "label": "observed"}


def _paired(posterior: Posterior, name: str | None, observed: Any) -> tuple[str, Array, Array]:
    """The data's name, the replicates as (draw, *shape), and the data."""
    draws = posterior.draws
    pairs = {replicate: data for replicate, data in posterior.roles.replicates.items() if replicate in draws}
    if name is None and not pairs:
        posterior.require_kept(posterior.roles.replicates)
        hint = how_to_replicate(posterior.problem.program) if posterior.problem else ""
        raise UnsupportedError(
            f"A predictive check needs replicated data in generated quantities{hint}. "
            'If the fit has them under another name, give it, as in predictive_check("simulated", observed=y).'
        )
    if name is None and len(pairs) > 1:
        raise InputError(f"There are several replicates: {listing(pairs)}. Name one.")
    name = next((replicate for replicate, data in pairs.items() if name in (None, data)), name)
    if name is None or name not in draws:
        raise unknown_name("replicate", name, pairs or draws)
    if observed is None and name not in pairs:
        raise InputError(f"Say which data {name} replicates, with observed= and their name or values.")
    observed = pairs[name] if observed is None else observed
    arrays = posterior.problem.data.arrays if posterior.problem else {}
    if isinstance(observed, str):
        require_known("data variable", [observed], arrays)
    try:
        data = np.asarray(arrays[observed] if isinstance(observed, str) else observed, dtype=float)
    except (TypeError, ValueError):
        raise InputError("observed must be the name of a data variable, or numbers.") from None
    replicates = np.concatenate(draws[name]).astype(float, copy=False)
    if data.shape != replicates.shape[1:]:
        raise InputError(f"{name} has shape {replicates.shape[1:]}, but the observed data have shape {data.shape}.")
    if not (present := np.isfinite(data)).any():
        raise InputError(f"There are no observed values to check {name} against.")
    if not present.all():
        replicates, data = replicates[:, present], data[present]
    return observed if isinstance(observed, str) else name, replicates, data


def _statistics(given: Statistics, data: Array) -> dict[str, Statistic | str]:
    if given is None:
        counts = (data % 1 == 0).all() and data.min() == 0
        given = ["mean"] if counts and data.max() <= 1 else ["mean", "sd", "zeros" if counts else "min", "max"]
        given = given if data.size > 1 else []
    if isinstance(given, Mapping):
        return dict(given)
    named: dict[str, Statistic | str] = {}
    for statistic in [given] if isinstance(given, str) or callable(given) else given:
        name = getattr(statistic, "__name__", str(statistic)).replace("<lambda>", f"statistic {len(named) + 1}")
        named[name] = statistic
    return named


def _evaluated(statistic: Statistic | str, sets: Array) -> Array:
    if not callable(statistic):
        require_known("statistic", [statistic], STATISTICS)
        return STATISTICS[statistic](sets.reshape(len(sets), -1))
    values = np.array([statistic(one) for one in sets], dtype=float)
    if values.size != len(sets):
        raise InputError("A statistic must give one number for one data set.")
    return values.ravel()


def predictive_figure(posterior: Posterior, name: str | None, observed: Any, statistics: Statistics) -> Figure:
    shown, replicates, data = _paired(posterior, name, observed)
    tests = {
        key: (_evaluated(statistic, replicates), _evaluated(statistic, data[None])[0])
        for key, statistic in _statistics(statistics, data).items()
    }
    if data.size == 1:
        tests = {shown: (replicates.ravel(), data.item())} | tests
    overlays = 2 if data.size > 1 else 0
    figure, panels = grid(overlays + len(tests))
    if overlays:
        chosen = replicates[np.linspace(0, len(replicates) - 1, min(OVERLAID, len(replicates))).astype(int)]
        _draw_overlay(panels[0], chosen, data)
        _draw_cumulative(panels[1], chosen.reshape(len(chosen), -1), data.ravel())
        title(panels[0], shown)
        title(panels[1], shown, ", cumulative")
    for axes, (key, (simulated, seen)) in zip(panels[overlays:], tests.items(), strict=True):
        _draw_statistic(axes, key, simulated, seen)
    note = "p is the chance that a replicate exceeds the data. Near 0 or 1, the model misses that feature."
    return finish(figure, note if tests else "")


def _draw_overlay(axes: Axes, replicates: Array, data: Array) -> None:
    pooled = np.append(replicates, data)
    if nothing_to_draw(axes, pooled):
        return
    scale = Scale(axes, pooled)
    if scale.discrete:
        values = np.unique(pooled[np.isfinite(pooled)])
        shares = [[np.mean(one == value) for value in values] for one in replicates]
        scale.line(data, fill=True, color="#bbbbbb")
        axes.plot(values, np.transpose(shares), linewidth=0.7, alpha=0.5, **REPLICATED)
        axes.plot(values, [np.mean(data == value) for value in values], "o-", markersize=4, **OBSERVED)
        scale.frame(values[0], values[-1], 0)
    else:
        tops = [scale.line(one, linewidth=0.7, alpha=0.5, **REPLICATED) for one in replicates]
        top = max(scale.line(data, **OBSERVED), float(np.quantile(tops, 0.9)))
        scale.frame(*scale.window([replicates, data]), top)


def _draw_cumulative(axes: Axes, replicates: Array, data: Array) -> None:
    """Unlike a density this needs no smoothing, so it is exact for counts, ties and small samples."""
    hidden = ("credible_interval", "point_estimate", "point_estimate_text", "title", "remove_axis")
    finite = replicates[np.isfinite(replicates).all(axis=1)]
    for sets, style, width in ((finite, REPLICATED, 0.5), (data[None], OBSERVED, 2)):
        if len(sets):
            colours = [style["color"]] * len(sets)
            visuals = dict.fromkeys(hidden, False) | {"dist": {"width": width}}
            by_arviz("plot_dist", axes, sets, colours, kind="ecdf", sample_dims=["draw"], visuals=visuals)
    axes.set_ylabel("share at or below", **CAPTION)


def _draw_statistic(axes: Axes, name: str, simulated: Array, seen: float) -> None:
    simulated = simulated[~np.isnan(simulated)]
    defined = simulated.size and not np.isnan(seen)
    ties = np.isclose(simulated, seen, rtol=1e-12, atol=0)
    title(axes, name, f": p = {np.where(ties, 0.5, simulated > seen).mean():.3f}" if defined else "")
    if not nothing_to_draw(axes, np.append(simulated, seen) if np.isfinite(simulated).any() else simulated):
        Scale(axes, simulated).bars(simulated, **REPLICATED)
        axes.axvline(seen, **OBSERVED)
        axes.set_yticks([])
