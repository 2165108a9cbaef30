"""Adaptive Clenshaw-Curtis integration along many lines at once.

A panel covers x = centre + scale * sinh(t) for t in [start, stop]. The map is linear near a peak and
logarithmic far from it, so a few panels span a heavy tail. On each, the integrand is the polynomial
through 17 Chebyshev points. Its last coefficients estimate the error of any partial integral, and since
the points include both ends, no step can hide at a panel's edge.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.polynomial import chebyshev

from stanchion.core.arrays import Array
from stanchion.exact.quadrature.batches import ArrayRecord, expanded, group_max

type LineDensity = Callable[[Array, Array], Array]  # (line numbers, positions) -> log densities

ORDER = 16
NODES = -np.cos(np.pi * np.arange(ORDER + 1) / ORDER)
EPSILON = np.finfo(float).eps
_ROUNDS = 60


def interpolation(nodes: Array) -> Array:
    """The matrix from values at `nodes` to Chebyshev coefficients."""
    return np.linalg.inv(chebyshev.chebvander(nodes, len(nodes) - 1))


def _antiderivatives(nodes: Array) -> Array:
    """The matrix from values at `nodes` to the Chebyshev coefficients of their integral from -1."""
    return chebyshev.chebint(interpolation(nodes), lbnd=-1)


_ANTIDERIVATIVE = _antiderivatives(NODES)
_LAST_COEFFICIENTS = interpolation(NODES)[-3:].T
WEIGHTS = _ANTIDERIVATIVE.sum(axis=0)
COARSE_WEIGHTS = np.zeros_like(WEIGHTS)  # The rule that uses every other node.
COARSE_WEIGHTS[::2] = _antiderivatives(NODES[::2]).sum(axis=0)


@dataclass(frozen=True)
class Panels(ArrayRecord):
    """One entry for each panel, in every array."""

    line: Array
    centre: Array
    scale: Array
    start: Array
    stop: Array
    cut_off: Array  # The t past which this panel's slope was dropped as negligible, or NaN.
    log_densities: Array  # (panels, 17), at the nodes.

    @cached_property
    def t(self) -> Array:
        return self.start[:, None] * ((1 - NODES) / 2) + self.stop[:, None] * ((1 + NODES) / 2)

    @cached_property
    def points(self) -> Array:
        return self.centre[:, None] + self.scale[:, None] * np.sinh(self.t)

    @cached_property
    def log_integrand(self) -> Array:
        """The log integrand on [-1, 1]."""
        return self.log_densities + np.log((self.scale * (self.stop - self.start) / 2)[:, None] * np.cosh(self.t))

    def evaluated(self, density: LineDensity) -> "Panels":
        log_densities = density(np.repeat(self.line, len(NODES)), self.points.ravel())
        return replace(self, log_densities=log_densities.reshape(self.points.shape))

    def tails(self, integrand: Array) -> Array:
        """The integral dropped beyond each panel, if the integrand decays as slowly as exp(-t / 10)."""
        at_cut_off = np.column_stack([self.start, self.stop]) == self.cut_off[:, None]
        return (np.abs(integrand[:, [0, -1]]) * at_cut_off).sum(axis=1) * 20 / (self.stop - self.start)

    def polynomials(self, coefficients: Array, panel: Array, x: Array) -> Array:
        """Evaluate at `x` the Chebyshev series, (degree, ..., panels), of the given panels."""
        t = np.arcsinh((x - self.centre[panel]) / self.scale[panel])
        fraction = np.clip((t - self.start[panel]) / (self.stop - self.start)[panel], 0, 1)
        return chebyshev.chebval(2 * fraction - 1, coefficients[..., panel], tensor=False)

    def cells(self, integrand: Array, count: int) -> tuple[Array, Array, Array, Array]:
        """Divide into about `count` cells, finer where the mass is: (panel, low, high, mass) of each."""
        importance = np.cbrt(integrand @ WEIGHTS)
        counts = 4 + (count * importance / importance.sum()).astype(int)
        panel, step = expanded(counts + 1)
        fraction = step / counts[panel]
        t = self.start[panel] * (1 - fraction) + self.stop[panel] * fraction
        x = self.centre[panel] + self.scale[panel] * np.sinh(t)
        below = self.polynomials(_ANTIDERIVATIVE @ integrand.T, panel, x)
        inner = step[1:] > 0
        return panel[1:][inner], x[:-1][inner], x[1:][inner], np.diff(below)[inner]


def refine(density: LineDensity, panels: Panels, lines: int, tolerance: float | Array) -> tuple[Panels, Array, Array]:
    """Split panels until each errs by under `tolerance` of its line: (panels, log masses, errors)."""
    panels = panels.evaluated(density)
    parent_roughness = np.full(len(panels), np.inf)
    for rounds_left in reversed(range(_ROUNDS)):
        shift = group_max(panels.line, panels.log_integrand.max(axis=1), lines)
        shift[shift == -np.inf] = 0
        integrand = np.exp(panels.log_integrand - shift[panels.line, None])
        masses, errors = integrand @ WEIGHTS, interpolation_errors(integrand)
        totals = np.bincount(panels.line, masses, lines)
        roughness = errors / masses
        # Splitting cannot remove rounding error in the density or the nodes, nor noise from a solver.
        width = panels.points[:, -1] - panels.points[:, 0]
        rounding = 4 * EPSILON * (np.abs(shift[panels.line]) + np.abs(panels.points[:, 0]) / width)
        noisy = (roughness < rounding) | ((roughness < 1e-4) & (roughness > 0.7 * parent_roughness))
        split = (errors > (tolerance * totals)[panels.line]) & ~noisy & (panels.stop - panels.start > 1e-13)
        if not split.any() or not rounds_left:
            break
        parents, children = _split(panels[split], integrand[split])
        panels = Panels.joined([panels[~split], children.evaluated(density)])
        parent_roughness = np.concatenate([parent_roughness[~split], roughness[split][parents]])
    errors = np.bincount(panels.line, errors + panels.tails(integrand), lines)
    return panels, shift + np.log(totals), np.nan_to_num(errors / totals) + EPSILON * np.abs(shift)


def interpolation_errors(integrand: Array) -> Array:
    return np.abs(integrand @ _LAST_COEFFICIENTS).sum(axis=1)


def _split(panels: Panels, integrand: Array) -> tuple[Array, Panels]:
    """Halve each panel; or, where it holds a step, cut on both sides of that, which closes in faster."""
    rows, steps = np.arange(len(panels)), np.abs(np.diff(integrand))
    walls = np.diff(np.isfinite(panels.log_densities)) & (steps > 0.01 * steps.max(axis=1, keepdims=True))
    gap = np.where(walls.any(axis=1), walls.argmax(axis=1), steps.argmax(axis=1))
    padded = np.pad(steps, ((0, 0), (1, 1)))
    stepped = walls.any(axis=1) | (steps[rows, gap] > 3 * (padded[rows, gap] + padded[rows, gap + 2]))
    low, high = (panels.t[rows, np.where(stepped, node, ORDER // 2)] for node in (gap, gap + 1))
    edges = np.column_stack([panels.start, low, high, panels.stop])
    parents, piece = np.nonzero(np.diff(edges) > 0)
    return parents, replace(panels[parents], start=edges[parents, piece], stop=edges[parents, piece + 1])
