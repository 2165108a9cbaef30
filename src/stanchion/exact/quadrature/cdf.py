"""Tables of the distribution function of a constrained scalar.

A rule's polynomials give the mass of many small cells. If the scalar is a monotone function of one
coordinate, their running total is the table. Otherwise each cell spreads its mass evenly over the values
that it spans, and the error is the change from using every other line of cells.
"""

import itertools
from collections.abc import Callable, Sequence

import numpy as np
from scipy import special

from stanchion.core.arrays import Array
from stanchion.exact.quadrature.batches import expanded
from stanchion.exact.quadrature.clenshaw_curtis import COARSE_WEIGHTS, NODES, WEIGHTS, interpolation
from stanchion.exact.quadrature.rule import Rule, in_plane

type Scalar = Callable[[Array], Array]  # Unconstrained points to the scalar's values.
type Table = tuple[Array, Array, float]  # Values, the distribution function at them, and its error.

_AXIS_CELLS = 3000
_PLANE_CELLS = 60_000
_GOOD_ENOUGH = 1e-4
_PROBABILITIES = special.ndtr(np.linspace(-6, 6, 301))
_SCORES = np.linspace(-5, 5, 41)


def tabulate(scalar: Scalar, rules: Sequence[Rule], error: float) -> Table:
    """Tabulate the distribution function of `scalar`, by the most accurate means that applies."""
    for rule in rules:
        if table := _along_axis(scalar, rule):
            return *table, error
    methods = [_across_lines] if rules[0].inner is None else [_across_lines, _along_quantiles]
    tables = []
    for method, rule in itertools.product(methods, rules):
        tables.append(method(scalar, rule))
        if tables[-1][2] < _GOOD_ENOUGH:
            break
    x, below, own_error = min(tables, key=lambda table: np.nan_to_num(table[2], nan=np.inf))
    return x, below, error + own_error


def _along_axis(scalar: Scalar, rule: Rule) -> tuple[Array, Array] | None:
    """The table for a monotone function of the rule's outer coordinate; None for any other scalar."""
    typical = rule.typical
    shuffled = typical[::-1].copy()
    shuffled[:, rule.axis] = typical[:, rule.axis]
    values = scalar(typical)
    if np.abs(scalar(shuffled) - values).max() > 1e-12 * np.ptp(values):
        return None
    _, low, high, mass = rule.outer.cells(rule.outer_integrand, _AXIS_CELLS)
    order = np.argsort(low, kind="stable")
    low, high, mass = low[order], high[order], mass[order]
    # A cell needs its own lower knot only after a stretch with no panels.
    knots = np.column_stack([np.r_[True, low[1:] - high[:-1] > 1e-3 * (high - low)[1:]], np.ones(len(low), bool)])
    total = np.cumsum(mass)
    below = np.column_stack([total - mass, total])[knots] / total[-1]
    held = slice(max(np.argmax(below > 1e-16) - 1, 0), np.argmax(below >= 1 - 1e-15) + 1)
    points = np.tile(typical[32], (len(below[held]), 1))
    points[:, rule.axis] = np.maximum.accumulate(np.column_stack([low, high])[knots])[held]
    x, below = scalar(points), below[held]
    if x[0] > x[-1]:
        x, below = x[::-1], 1 - below[::-1]
    return (x, below) if (x[1:] >= x[:-1]).all() else None


def _across_lines(scalar: Scalar, rule: Rule) -> Table:
    """Use cells on the rule's own lines. This suits a scalar that varies along them."""
    panel, low, high, mass = rule.finest.cells(rule.integrand, _PLANE_CELLS)
    panel, low, high, mass = (part[np.abs(mass) > 1e-15] for part in (panel, low, high, mass))
    fresh = np.r_[True, panel[1:] != panel[:-1]] | (low != np.roll(high, 1))
    at_high = scalar(rule.located(panel, high))
    at_low = np.roll(at_high, 1)
    at_low[fresh] = scalar(rule.located(panel[fresh], low[fresh]))
    coarse = mass
    if rule.inner is not None:
        coarse = mass * (COARSE_WEIGHTS / WEIGHTS)[rule.inner.line[panel] % len(NODES)]
    defined = np.isfinite(at_low + at_high)  # A unit vector has no value at the origin.
    ends = at_low[defined], at_high[defined]
    return _compared((*ends, mass[defined]), (*ends, coarse[defined]))


def _along_quantiles(scalar: Scalar, rule: Rule) -> Table:
    """Use cells on curves that join the same quantile of every line. This suits a thin ridge."""
    assert rule.inner is not None
    panel, low, high, mass = rule.inner.cells(rule.integrand, _PLANE_CELLS)
    order = np.lexsort((low, rule.inner.line[panel]))
    line, low, high, mass = (part[order] for part in (rule.inner.line[panel], low, high, np.abs(mass) + 1e-300))
    lines, rank = np.unique(line, return_inverse=True)
    shares = mass / np.bincount(rank, mass)[rank]
    totals = np.cumsum(shares)  # Each line adds 1, so one interpolation serves them all.
    ranks = np.minimum(np.searchsorted(lines, np.arange(rule.outer.log_densities.size)), len(lines) - 1)
    cumulative, edges = np.c_[totals - shares, totals].ravel(), np.c_[low, high].ravel()
    across = np.interp(ranks + special.ndtr(_SCORES)[:, None], cumulative, edges)
    points = in_plane(rule.axis, np.tile(rule.outer.points.ravel(), len(_SCORES)), across.ravel())
    values = np.nan_to_num(scalar(points)).reshape(len(_SCORES), -1, len(NODES))
    panel, low, high, mass = rule.outer.cells(rule.outer_integrand, _PLANE_CELLS // len(_SCORES))

    def cells(stride: int) -> tuple[Array, Array, Array]:
        coefficients = np.tensordot(interpolation(NODES[::stride]), values[::stride, :, ::stride], (1, 2))
        at_low, at_high = (rule.outer.polynomials(coefficients, panel, x).ravel() for x in (low, high))
        return at_low, at_high, np.outer(np.exp(-(_SCORES[::stride] ** 2) / 2), mass).ravel()

    return _compared(cells(1), cells(2))


def _compared(fine: tuple[Array, Array, Array], coarse: tuple[Array, Array, Array]) -> Table:
    """Tabulate cells, given as (value at one end, value at the other, mass), with coarser ones as a check."""
    first, second, mass = fine
    quantiles = np.quantile((first + second) / 2, _PROBABILITIES, weights=np.abs(mass), method="inverted_cdf")
    x = np.unique(np.r_[min(first.min(), second.min()), quantiles, max(first.max(), second.max())])
    below = _spread(x, *fine)
    # Joining neighbouring cells in pairs shows the error of spreading mass evenly.
    left = 2 * np.flatnonzero(second[:-1:2] == first[1::2])
    joined_second, joined_mass = second.copy(), mass.copy()
    joined_second[left] = second[left + 1]
    joined_mass[left], joined_mass[left + 1] = mass[left] + mass[left + 1], 0
    checks = _spread(x, *coarse), _spread(x, first, joined_second, joined_mass)
    return x, below, float(2 * sum(np.abs(check - below).max() for check in checks))


def _spread(x: Array, first: Array, second: Array, mass: Array) -> Array:
    low, high = np.minimum(first, second), np.maximum(first, second)
    start, after = np.searchsorted(x, low, side="right"), np.searchsorted(x, high)
    cell, offset = expanded(np.maximum(after - start, 0))
    knot = start[cell] + offset
    partial = np.bincount(knot, mass[cell] * (x[knot] - low[cell]) / (high - low)[cell], len(x))
    return (np.cumsum(np.bincount(after, mass, len(x)))[: len(x)] + partial) / mass.sum()
