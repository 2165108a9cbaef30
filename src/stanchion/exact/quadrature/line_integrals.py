"""From probes to integrals along many lines at once.

The probes divide each line into slopes, on which the density only rises or only falls. Each slope gets
its own sinh map, centred on its top and scaled to its width, so peaks of any size sit side by side.
"""

from dataclasses import dataclass

import numpy as np

from stanchion.core.arrays import Array
from stanchion.exact.quadrature.batches import group_max
from stanchion.exact.quadrature.clenshaw_curtis import LineDensity, Panels, refine
from stanchion.exact.quadrature.peaks import FARTHEST, Probes

_CUTS = np.array([1.1, 2.2, 4.5, 9, 18, 36, 72, 144])  # The first panel edges, in t.


@dataclass(frozen=True)
class LineIntegrals:
    """For each line: its log mass, the relative error, and the shares of the mass that cannot be trusted."""

    panels: Panels
    log_mass: Array
    error: Array
    escaping: Array  # In tails that have not decayed.
    unresolved: Array  # In peaks that floating point cannot resolve.


def integrate(
    density: LineDensity,
    probes: Probes,
    tolerance: float | Array,
    depth: float,
    floor: float = -np.inf,
    stride: int = 0,
) -> LineIntegrals:
    """Integrate each line down to `depth` below its peaks; with `stride`, cut a panel at every such probe."""
    outside = np.where(np.abs(probes.x[probes.ends]) >= FARTHEST, probes.beyond(probes.ends), -np.inf)
    escaping, unresolved = (
        np.minimum(np.nan_to_num(np.exp(log_mass - probes.log_mass)), 1)
        for log_mass in (outside.max(axis=1), probes.unresolved())
    )
    wanted = (probes.highest > floor) & (escaping < 0.01) & (unresolved < 0.5)
    panels, log_mass, error = refine(density, _layout(probes, wanted, depth, stride), probes.lines, tolerance)
    rough = np.maximum(probes.log_mass, probes.unresolved())
    error = np.where(wanted, error + escaping + unresolved, 1)
    return LineIntegrals(panels, np.where(wanted, log_mass, rough), error, escaping, unresolved)


def _layout(probes: Probes, wanted: Array, depth: float, stride: int) -> Panels:
    """The first panels, on the part of each slope that may hold mass."""
    x, y, rising, line = probes.x, probes.log_densities, probes.rising, probes.line[1:]
    begins = np.r_[True, (rising[1:] != rising[:-1]) | ~probes.is_gap[1:] | ~probes.is_gap[:-1]]
    slope, first = np.cumsum(begins) - 1, np.flatnonzero(begins)
    last, count = np.r_[first[1:], len(rising)], len(first)
    top, bottom = np.where(rising[first], last, first), np.where(rising[first], first, last)
    sign = np.where(rising[first], -1.0, 1.0)
    upper, lower = np.arange(len(rising)) + rising, np.arange(len(rising)) + ~rising
    near, far = np.abs(x[upper] - x[top][slope]), np.abs(x[lower] - x[top][slope])

    # Faint peaks are kept whole: far away, they can still dominate a moment.
    own_mass = group_max(slope, probes.least_masses, count)[slope]
    reference = np.where(own_mass > probes.log_mass[line] - 3 * depth, own_mass, probes.log_mass[line])
    live = (y[upper] + probes.log_gaps > reference - depth) & wanted[line]
    length = group_max(slope[live], far[live], count)

    # The scale is the distance at which the log density has fallen by 2.
    drop = y[top][slope] - y[lower]
    fallen = (drop > 2) & probes.is_gap
    guess = np.where(drop < np.inf, np.maximum(near, far * np.sqrt(2 / drop)), far)
    scale = np.minimum(-group_max(slope[fallen], -guess[fallen], count), length)
    scale = np.maximum(scale, 1e-120 * length)

    kept = np.flatnonzero(length > 0)
    end = np.arcsinh(length / scale)
    row, cut = np.nonzero(end[kept, None] > 1.4 * _CUTS)
    extra = np.flatnonzero(live & (far < length[slope]))[::stride] if stride else kept[:0]
    owner = np.concatenate([kept, kept, kept[row], slope[extra]])
    t = np.concatenate([np.zeros(len(kept)), end[kept], _CUTS[cut], np.arcsinh(far[extra] / scale[slope[extra]])])
    t *= sign[owner]
    order = np.lexsort((t, owner))
    owner, t = owner[order], t[order]
    pairs = np.flatnonzero((owner[1:] == owner[:-1]) & (t[1:] > t[:-1]))
    owner = owner[pairs]
    # A slope that ends in a valley is continued by the next one, so nothing is cut off there.
    in_valley = (length == np.abs(x[bottom] - x[top])) & ~np.isin(bottom, probes.ends)
    # Nor is anything where it ends at a step, in gaps that were dropped for being narrow.
    at_end = -group_max(slope[live], -y[lower][live], count)
    at_step = (at_end + np.log(length) > reference[first] - depth / 2) & (length < FARTHEST / 2)
    cut_off = np.where(in_valley | at_step, np.nan, sign * end)
    return Panels(line[first][owner], x[top][owner], scale[owner], t[pairs], t[pairs + 1], cut_off[owner], t[pairs])
