"""Draws as DataFrames: the summary, the modes and one row for each draw."""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from stanchion.core.arguments import number
from stanchion.core.arrays import Array, Names
from stanchion.data.labels import Labels
from stanchion.data.selection import width
from stanchion.diagnostics.convergence import Columns
from stanchion.diagnostics.mixtures import weight_errors
from stanchion.nuts.posterior import Posterior
from stanchion.reporting.smoothing import pieces
from stanchion.reporting.variables import elements_of, selected

DIAGNOSTIC_FORMATS = {"mcse_mean": "{:.2g}", "ess_bulk": "{:.0f}", "ess_tail": "{:.0f}", "r_hat": "{:.3f}"}
MOST_ROWS_SHOWN = 400
USUAL_PROBABILITY = 0.9


class Summary(pd.DataFrame):
    """A DataFrame at full precision, which is shown to about a hundredth of each row's sd."""

    def formatted(self) -> pd.DataFrame:
        """The same table as text."""
        spreads = self["sd"] if "sd" in self else np.zeros(len(self))
        cells = {
            name: [_cell(name, x, sd) for x, sd in zip(column, spreads, strict=True)] for name, column in self.items()
        }
        return pd.DataFrame(cells, index=self.index)

    def __repr__(self) -> str:
        return self.formatted().to_string(max_rows=MOST_ROWS_SHOWN)

    def _repr_html_(self) -> str:
        return self.formatted().to_html(max_rows=MOST_ROWS_SHOWN, classes="tex2jax_ignore mathjax_ignore", border=0)


def _cell(column: Any, value: Any, spread: float) -> str:
    if not isinstance(value, Real):
        return str(value)
    if math.isnan(value):
        return "-"
    return DIAGNOSTIC_FORMATS[column].format(value) if column in DIAGNOSTIC_FORMATS else rounded(float(value), spread)


def rounded(value: float, spread: float) -> str:
    """Write a number to the third digit of `spread`."""
    if not (0 < spread < math.inf and math.isfinite(value)):
        return f"{value:.6g}"
    decimals = 2 - math.floor(math.log10(spread))
    if -7 < decimals < 8:
        return f"{value:z.{max(decimals, 0)}f}"
    return f"{value:.{min(max(decimals + math.floor(math.log10(abs(value) or spread)), 0), 16)}e}"


def _levels(probability: float) -> Array:
    number("probability", probability, "between 0 and 1")
    return np.array([(1 - probability) / 2, 0.5, (1 + probability) / 2])


def summarise(columns: Columns, probability: float, interpolate: bool = True) -> Summary:
    """Mean, sd and quantiles of each column."""
    with np.errstate(all="ignore"):
        ordered = np.sort(np.ascontiguousarray(columns.pooled.T))
        table = {"mean": ordered.mean(axis=1), "sd": ordered.std(axis=1, ddof=min(1, ordered.shape[1] - 1))}
        for level in _levels(probability):
            position = level * (ordered.shape[1] - 1)
            low, high = (math.floor(position), math.ceil(position)) if interpolate else (round(position),) * 2
            between = ordered[:, low] + (position - low) * (ordered[:, high] - ordered[:, low])
            quantile = np.where(ordered[:, low] == ordered[:, high], ordered[:, low], between)
            table[f"{100 * level:.4g}%"] = np.where(np.isnan(ordered[:, -1]), np.nan, quantile)
    return Summary(table, index=columns.names)


def summary_of(posterior: Posterior, names: Names, probability: float) -> Summary:
    """With the error and convergence of each row and, if there are several modes, its intervals."""
    chosen = selected(posterior, names)
    diagnosed = list(chosen) == list(posterior.columns.spans)
    columns = posterior.columns if diagnosed else Columns(chosen, posterior.labels.element_names)
    # Between modes, interpolation could put a quantile where there are no draws.
    summary = summarise(columns, probability, interpolate=not posterior.modes)
    with np.errstate(all="ignore"):
        summary["mcse_mean"] = summary["sd"] / np.sqrt(posterior.ess_mean(columns.values))
        measured = posterior.convergence if diagnosed else posterior.convergence_of(columns)
    summary["ess_bulk"], summary["ess_tail"], summary["r_hat"] = measured.ess_bulk, measured.ess_tail, measured.r_hat
    if posterior.modes:
        spans = [intervals(posterior, values, probability) for values in np.moveaxis(columns.values, 2, 0)]
        summary["intervals"] = [" or ".join(_written(*ends) for ends in row) for row in spans]
    return summary


def first_rows(posterior: Posterior, names: list[str], most: int) -> tuple[Summary, int]:
    """The usual summary of some variables, cut to `most` rows, and how many more there are."""
    if more := max(0, width(selected(posterior, names)) - most):
        names = [element.name for element in elements_of(posterior, names, most)]
    return summary_of(posterior, names, USUAL_PROBABILITY), more


def _written(low: float, high: float) -> str:
    return f"[{rounded(low, (high - low) / 3)}, {rounded(high, (high - low) / 3)}]"


def intervals(posterior: Posterior, values: Array, probability: float) -> list[tuple[float, float]]:
    """Intervals that together hold `probability` of a (chain, draw) scalar: the central part of each mode."""
    levels = _levels(probability)[::2]
    if not np.isfinite(values).all():
        groups = [values]
    elif posterior.modes:
        groups = [values[posterior.stats["mode"] == mode] for mode in np.unique(posterior.stats["mode"])]
    else:  # Metropolis crosses between modes, and does not record them.
        groups = pieces(values)
    merged: list[list[float]] = []
    for low, high in sorted(np.quantile(group, levels).tolist() for group in groups):
        if merged and low <= merged[-1][1]:
            merged[-1][1] = max(merged[-1][1], high)
        else:
            merged.append([low, high])
    if len(merged) == 1:  # The modes overlap in this variable, so it has no valley to avoid.
        merged = [np.quantile(values, levels).tolist()]
    return [(low, high) for low, high in merged]


def modes_of(posterior: Posterior) -> pd.DataFrame:
    """Weight, its error and the parameters at each mode; medians where the density has no finite maximum."""
    weights, errors = np.ones(1), np.zeros(1)
    if strata := posterior.strata:
        weights, errors = strata.weights, weight_errors(strata.weights, strata.relative_errors)
    draws = posterior.parameter_draws
    locations = posterior.history.locations or [{name: np.median(x, axis=(0, 1)) for name, x in draws.items()}]
    stacked = {name: np.array([[at[name] for at in locations]]) for name in draws}
    places = Columns(stacked, posterior.labels.element_names)
    table = {"weight": weights, "weight_error": errors}
    table |= {f"{name}_" if name in table else name: x for name, x in zip(places.names, places.pooled.T, strict=False)}
    return pd.DataFrame(table, index=pd.RangeIndex(1, len(weights) + 1, name="mode"))


def draws_frame(draws: Mapping[str, Array], labels: Labels) -> pd.DataFrame:
    """A row for each draw and a column for each element, after `chain` and `draw`, which count from 1."""
    chains, length = next(iter(draws.values())).shape[:2]
    count = {"chain": np.repeat(np.arange(1, chains + 1), length), "draw": np.tile(np.arange(1, length + 1), chains)}
    blocks = [
        pd.DataFrame(
            values.reshape(chains * length, -1),
            columns=[f"{n}_" if n in count else n for n in labels.element_names(name, values.shape[2:])],
        )
        for name, values in draws.items()
        if values.size
    ]
    return pd.concat([pd.DataFrame(count), *blocks], axis=1)
