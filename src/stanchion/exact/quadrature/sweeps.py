"""Integration over the line, and over the plane as an integral of integrals.

Each line across the plane finds its own peaks and widths, so ridges, bananas and funnels cost little
more than a round hill. Either axis can be the outer one, and the two sweeps share no nodes.
"""

from dataclasses import replace

import numpy as np

from stanchion.core.arrays import Array
from stanchion.core.errors import ComputationError
from stanchion.exact.quadrature.batches import expanded
from stanchion.exact.quadrature.clenshaw_curtis import WEIGHTS, Panels
from stanchion.exact.quadrature.domain import Axis, LogDensity
from stanchion.exact.quadrature.line_integrals import LineIntegrals, integrate
from stanchion.exact.quadrature.modes import PlaneModes, covariances
from stanchion.exact.quadrature.peaks import HOPELESS, Probes, search
from stanchion.exact.quadrature.rule import Rule, in_plane

type Batch = tuple[Array, LineIntegrals]  # Positions along the outer axis, and the integrals across it there.

WORST_ERROR = 1e-3  # A result less sure than this is refused.
NOTHING_FINITE = (
    "Quadrature found no region where the density is positive. "
    "Declare the parameters' bounds, or give a point inside the support as a hint."
)

_LINE_TOLERANCE, _LINE_DEPTH = 1e-10, 36.0
_PLANE_TOLERANCE, _PLANE_DEPTH = 1e-5, 22.0
_WORST_ESCAPE = 1e-6
_NEIGHBOURS = np.arange(-4, 4)
_NEAREST_MODES, _FLANKED_MODES = 32, 8
_MODE_RANGE = 10  # In sds.
_NEARBY = np.geomspace(1e-7, 10, 50)
_LADDER = 0.6 * 3.5 ** np.arange(6)


class DivergentError(ComputationError):
    """The integral appears to be infinite."""


def sweep_line(density: LogDensity, axis: Axis, hints: Array) -> Rule:
    """Integrate a density of one parameter."""

    def along(_: Array, x: Array) -> Array:
        return density(x[:, None])

    tiny = np.geomspace(1e-12, 1e-2, 100) * axis.nearest
    x = np.r_[axis.probes(0.0025, 0.03), tiny, -tiny, hints.ravel()]
    probes, surrounded = Probes.none(1), np.empty(0)
    while len(x):
        probes = search(along, probes, np.zeros(len(x), dtype=int), x, -np.inf, _LINE_DEPTH)
        # Close neighbours of a narrow peak look like one peak from afar, so look again around each.
        summits, centres = probes.summits(), probes.x[probes.peaks]
        widths = summits[:, 1] - summits[:, 0]
        left, right = np.searchsorted(surrounded, summits.T)
        heavy = probes.log_densities[probes.peaks] + np.log(widths) > probes.log_mass[0] - _LINE_DEPTH
        new = heavy & (left == right) & (widths < 4e-3 * (axis.nearest + np.abs(centres)))
        count = np.clip(1500 // max(new.sum(), 1), 60, 750)
        offsets = np.geomspace(widths[new], axis.nearest + np.abs(centres[new]), count)
        x = np.r_[centres[new] + offsets, centres[new] - offsets].ravel()
        surrounded = np.union1d(surrounded, centres[new])
    found = integrate(along, probes, _LINE_TOLERANCE, _LINE_DEPTH, stride=16)
    return _outer_rule(0, found)


class Plane:
    """A density of two parameters, and the points on its crests that have been found so far."""

    def __init__(self, density: LogDensity, axes: list[Axis], modes: PlaneModes, crests: Array) -> None:
        if not len(modes):
            raise ComputationError(NOTHING_FINITE)
        self._density, self._axes, self._modes = density, axes, modes
        self._covariances = covariances(density, modes)
        self._floor = modes.log_densities.max() - HOPELESS
        self._heaviest = [-np.inf, -np.inf]
        self.crests = np.r_[modes.points, crests]

    def sweep(self, axis: int) -> Rule:
        """Integrate with `axis` outermost."""
        scouted: list[Batch] = []
        batches: list[Batch] = []

        def marginal(x: Array, tolerance: float, record: list[Batch]) -> Array:
            x, inverse = np.unique(x, return_inverse=True)
            if not len(x):
                return x
            record.append((x, self._across(axis, x, tolerance)))
            _require_no_endless_ridge(*record[-1], scouted[0][1])
            return record[-1][1].log_mass[inverse]

        centres, sds = self._modes.points[:, [axis]], np.sqrt(self._covariances[:, axis, [axis]])
        rungs = _LADDER[: max(16 // len(centres), 1) if len(centres) <= _NEAREST_MODES else 0]
        x = np.r_[(centres + sds * np.r_[-rungs, 0, rungs]).ravel(), self._axes[axis].probes(1.0, 5.0)]
        line = np.zeros(len(x), dtype=int)
        probes = search(lambda _, x: marginal(x, 1e-2, scouted), Probes.none(1), line, x, -np.inf, _PLANE_DEPTH)
        _require_sound_lines(probes, scouted)
        found = integrate(lambda _, x: marginal(x, _PLANE_TOLERANCE, batches), probes, _PLANE_TOLERANCE, _PLANE_DEPTH)
        return _checked(_with_inner(_outer_rule(axis, found), batches))

    def _expected_peaks(self, axis: int, x: Array) -> tuple[Array, Array]:
        """Where the normals fitted to the nearest modes peak on the line at each `x`, and their sds there."""
        along, across = self._covariances[:, axis, axis], self._covariances[:, 1 - axis, 1 - axis]
        slopes = self._covariances[:, 0, 1] / along
        widths = np.sqrt(np.maximum(across - slopes**2 * along, 1e-16 * across))
        offsets = x[:, None] - self._modes.points[:, axis]
        distances = np.abs(offsets) / np.sqrt(along)
        rows, nearest = np.arange(len(x))[:, None], distances.argsort(axis=1)[:, :_NEAREST_MODES]
        nearest = np.where(distances[rows, nearest] < _MODE_RANGE, nearest, nearest[:, :1])
        reach = _MODE_RANGE * np.sqrt(along)
        peaks = self._modes.points[:, 1 - axis] + slopes * np.clip(offsets, -reach, reach)
        return peaks[rows, nearest], widths[nearest]

    def _across(self, axis: int, x: Array, tolerance: float) -> LineIntegrals:
        """Integrate across the plane at each `x`, starting from the nearest modes and crests."""

        def across(line: Array, position: Array) -> Array:
            return self._density(in_plane(axis, x[line], position))

        crests = self.crests[self.crests[:, axis].argsort(kind="stable")]
        beside = np.clip(np.searchsorted(crests[:, axis], x)[:, None] + _NEIGHBOURS, 0, len(crests) - 1)
        expected, widths = self._expected_peaks(axis, x)
        likely = np.sort(np.hstack([crests[beside, 1 - axis], expected]))
        wide = self._axes[1 - axis].probes(0.9, 7.0)
        # Midpoints keep neighbouring peaks apart.
        midpoints = (likely[:, 1:] + likely[:, :-1]) / 2
        flanks = [(expected + side * widths)[:, :_FLANKED_MODES] for side in (-0.5, 0.5)]
        starts = np.hstack([likely, midpoints, *flanks, np.tile(wide, (len(x), 1))])
        starts.sort()
        line, column = np.nonzero(np.diff(starts, prepend=-np.inf) > 1e-13 * np.abs(starts))
        probes = search(across, Probes.none(len(x)), line, starts[line, column], self._floor, _PLANE_DEPTH)
        if len(empty := np.flatnonzero(probes.highest == -np.inf)):
            # Near a corner, the support is a sliver beside the last crest.
            closest = np.abs(crests[beside[empty], axis] - x[empty, None]).argmin(axis=1)
            offsets = widths[empty, :1] * np.r_[-_NEARBY, _NEARBY]
            slivers = (crests[beside[empty, closest], 1 - axis, None] + offsets).ravel()
            probes = search(across, probes, np.repeat(empty, offsets.shape[1]), slivers, self._floor, _PLANE_DEPTH)
        line, log_densities = probes.line[probes.peaks], probes.log_densities[probes.peaks]
        notable = log_densities > np.maximum(self._floor, probes.highest[line] - 3 * _PLANE_DEPTH)
        self.crests = np.r_[self.crests, in_plane(axis, x[line], probes.x[probes.peaks])[notable]]
        # Light lines need fewer digits, and far out in a tail the density often has no more to give.
        self._heaviest[axis] = max(self._heaviest[axis], probes.log_mass.max())
        tolerances = np.fmin(tolerance * np.exp((self._heaviest[axis] - probes.log_mass) / 2), 0.03)
        return integrate(across, probes, tolerances, _PLANE_DEPTH, self._floor)


def _matching(nodes: Array, batches: list[Batch]) -> Array:
    """For each node, the last of all the batches' lines that lies at it."""
    x = np.concatenate([x for x, _ in batches])
    order = x.argsort(kind="stable")
    return order[np.searchsorted(x[order], nodes, side="right") - 1]


def _require_sound_lines(probes: Probes, batches: list[Batch]) -> None:
    """Give up early if the lines that hold the mass cannot be integrated."""
    if probes.log_mass[0] == -np.inf:
        return
    lines = _matching(probes.x, batches)
    shares = np.exp(np.r_[probes.least_masses, -np.inf] - probes.log_mass[0])
    escaping = np.concatenate([found.escaping for _, found in batches])[lines]
    unresolved = np.concatenate([found.unresolved for _, found in batches])[lines]
    _require_sound(shares @ escaping / shares.sum(), shares @ unresolved / shares.sum())


def _require_no_endless_ridge(x: Array, found: LineIntegrals, first: LineIntegrals) -> None:
    """Give up on a ridge that is still at full height where floating point no longer resolves it."""
    full_height = first.log_mass[first.error < 0.5].max(initial=-np.inf) - 2
    _require_sound(0, found.unresolved[(np.abs(x) > 1e6) & (found.log_mass > full_height)].max(initial=0))


def _with_inner(rule: Rule, batches: list[Batch]) -> Rule:
    """Attach to each outer node the panels of its line, and count their errors."""
    lines = _matching(rule.outer.points.ravel(), batches)
    offsets = np.cumsum([0] + [len(x) for x, _ in batches])
    parts = zip((found.panels for _, found in batches), offsets, strict=False)
    panels = Panels.joined([replace(part, line=part.line + offset) for part, offset in parts])
    order = panels.line.argsort(kind="stable")
    first, after = (np.searchsorted(panels.line[order], lines + step) for step in (0, 1))
    node, position = expanded(np.where(rule.outer_integrand.ravel() > 0, after - first, 0))
    errors = np.concatenate([found.error for _, found in batches])[lines]
    error = rule.error + (rule.outer_integrand * WEIGHTS).ravel() @ errors
    return replace(rule, error=error, inner=replace(panels[order[first[node] + position]], line=node))


def _require_sound(escaping: float, unresolved: float) -> None:
    if escaping > _WORST_ESCAPE:
        raise DivergentError("The density looks improper: its tails do not decay. Does every parameter have a prior?")
    if unresolved > WORST_ERROR:
        raise ComputationError(
            "The density looks improper, or has a peak or ridge too narrow for floating point to resolve. "
            "Check that the parameters are identified, and centre and scale them."
        )


def _outer_rule(axis: int, found: LineIntegrals) -> Rule:
    _require_sound(found.escaping[0], found.unresolved[0])
    return _checked(Rule(axis, found.log_mass[0], found.error[0], found.panels))


def _checked(rule: Rule) -> Rule:
    if rule.log_mass == -np.inf:
        raise ComputationError(NOTHING_FINITE)
    if not rule.error < WORST_ERROR:
        raise ComputationError(
            f"Quadrature did not converge: its relative error may be {rule.error:.1g}. "
            "The density may be improper, noisy, or too narrow for floating point."
        )
    return rule
