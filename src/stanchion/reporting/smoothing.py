"""Densities and histograms of draws that leave an empty valley empty.

The sorted draws are cut into pieces at every gap that is wider than the mean width of the m draws on its two
sides; within one smooth density that has probability about 1.5^(-2m) at each gap. Each piece gets Abramson's
adaptive Gaussian estimate, with bandwidth 1.4 s n^(-1/5) (g / f)^(1/2) at a draw where the pilot density is f.
Here g is the geometric mean of f, and s = 1 / (g sqrt(2 pi e)) is the sd of a normal with the same entropy, which
several peaks do not inflate. Kernels are reflected at the piece's ends, so no mass passes a bound: upright
where the draws stop abruptly, and inverted where they thin out.
"""

import math

import numpy as np

from stanchion.core.arrays import Array

NEIGHBOURS, LIGHTEST_PIECE = (10, 20), 0.002
KERNELS, GRID_POINTS = 400, 200
MOST_BARS = 60
FEWEST_DISTINCT, FEWEST_TO_JUDGE_ENDS = 8, 300
# Tails are shown out to this many interquartile ranges, or one Cauchy draw would flatten the picture.
FENCE = 8


def pieces(values: Array) -> list[Array]:
    """The finite draws in order, cut at each empty valley."""
    ordered = np.sort(values[np.isfinite(values)]).astype(float)
    distinct = ordered[np.diff(ordered, prepend=-np.inf) > 0]
    m = max(int(np.clip(len(distinct) // 6, *NEIGHBOURS)), int(LIGHTEST_PIECE * len(distinct)))
    left = np.arange(m, len(distinct) - m - 1)
    sides = distinct[left] - distinct[left - m] + distinct[left + m + 1] - distinct[left + 1]
    cuts = distinct[left + 1][distinct[left + 1] - distinct[left] > sides / 2]
    return np.split(ordered, np.searchsorted(ordered, cuts)) if ordered.size else []


def extent(piece: Array) -> tuple[float, float]:
    """The range of a sorted piece that is worth showing."""
    low, high = piece[len(piece) // 4], piece[3 * len(piece) // 4]
    reach = FENCE * (high - low) or math.inf
    inside = piece[np.searchsorted(piece, low - reach) : np.searchsorted(piece, high + reach, "right")]
    return inside[0], inside[-1]


def is_discrete(values: Array) -> bool:
    """Whether bars at each value show the draws better than a curve."""
    distinct = np.unique(values[np.isfinite(values)])
    repeated = values.size >= 20 * len(distinct) or bool((distinct % 1 == 0).all())
    return len(distinct) < FEWEST_DISTINCT or (len(distinct) <= MOST_BARS and repeated)


def needs_log_scale(parts: list[Array]) -> bool:
    """Whether positive draws span so many orders of magnitude that a linear axis would hide much of them."""
    if not parts or parts[0][0] <= 0:
        return False
    if len(parts) > 1:
        return bool(parts[-1][0] > 100 * parts[0][-1])
    low, middle, high = np.quantile(parts[0], [0.25, 0.5, 0.99])
    return bool(middle > 5 * low and high > 100 * middle) or bool(high > 1000 * middle)


def density_at(piece: Array, x: Array) -> Array:
    """The estimate from one sorted piece, with unit area."""
    distinct = piece[np.diff(piece, prepend=-np.inf) > 0]
    if len(distinct) < 2:
        return np.zeros(len(x))
    starts = np.unique(np.arange(KERNELS) * len(piece) // KERNELS)
    counts = np.diff(starts, append=len(piece))
    origin, unit = piece[len(piece) // 2], piece[-1] - piece[0]
    piece, distinct, x = ((points - origin) / unit for points in (piece, distinct, x))
    centres = np.add.reduceat(piece, starts) / counts
    scatter = np.add.reduceat((piece - np.repeat(centres, counts)) ** 2, starts) / counts
    reach, ranks = math.ceil(len(distinct) ** 0.6), np.searchsorted(distinct, centres)
    before, after = np.maximum(ranks - reach, 0), np.minimum(ranks + reach, len(distinct) - 1)
    log_pilot = np.log((after - before) / len(distinct) / np.maximum(distinct[after] - distinct[before], 1e-100))
    scale = np.exp(-(log_pilot + log_pilot.mean()) / 2) / math.sqrt(2 * math.pi * math.e)
    scale = np.minimum(scale, 0.35 * np.exp(-log_pilot))  # A spike on a broad peak keeps its own width.
    widths = np.sqrt((1.4 * scale * len(distinct) ** -0.2) ** 2 + scatter)
    signs = [1.0, _reflection(distinct, reach), _reflection(distinct[::-1], reach)]
    heights, area, erf = np.zeros(len(x)), 0.0, np.vectorize(math.erf)
    for sign, image in zip(signs, (centres, 2 * piece[0] - centres, 2 * piece[-1] - centres), strict=True):
        kernels = np.exp(-0.5 * np.minimum(np.abs(x[:, None] - image) / widths, 30) ** 2)
        heights += sign * (kernels * (counts / widths)).sum(axis=1)
        area += sign * np.diff(erf((piece[[0, -1], None] - image) / widths / math.sqrt(2)), axis=0)[0] @ counts / 2
    inside = (x >= piece[0]) & (x <= piece[-1]) & (heights > 0)
    return np.where(inside, heights / (area * unit * math.sqrt(2 * math.pi)), 0)


def _reflection(inwards: Array, count: int) -> float:
    """From 1 if the outermost draws lie as densely as the next, to -1 if the density falls linearly to zero."""
    if len(inwards) < FEWEST_TO_JUDGE_ENDS:
        return 1.0
    ratio = (inwards[2 * count] - inwards[count]) / (inwards[count] - inwards[0])
    return float(np.interp(ratio, [0.45, 0.8], [-1, 1]))


def density(parts: list[Array]) -> tuple[Array, Array]:
    """The estimate from all pieces as one line (x, height), which drops to zero across each valley."""
    total = sum(map(len, parts))
    xs, heights = [], []
    for piece in parts:
        low, high = extent(piece)
        x = np.union1d(np.linspace(low, high, GRID_POINTS), piece[:: max(1, len(piece) // 50)].clip(low, high))
        xs += [x[:1], x, x[-1:]]
        heights += [np.zeros(1), density_at(piece, x) * len(piece) / total, np.zeros(1)]
    return np.concatenate(xs)[1:-1], np.concatenate(heights)[1:-1]


def histogram(parts: list[Array], bins: int | None = None) -> tuple[Array, Array]:
    """Heights of unit area, and bin edges, with `bins` in each piece. Whole numbers get whole-number bins."""
    ordered, edges = np.concatenate(parts), []
    whole = bool((ordered % 1 == 0).all()) and max(-ordered[0], ordered[-1]) < 2**50
    for piece in parts:
        low, high = extent(piece)
        count = bins or int(np.clip(2.5 * len(piece) ** (1 / 3), 5, 100))
        if whole:
            step = math.ceil((high - low + 1) / count)
            edges.append(low - 0.5 + step * np.arange(math.ceil((high - low + 1) / step) + 1.0))
        else:
            edges.append(np.linspace(low, np.nextafter(high, np.inf), count + 1))
    joined = np.unique(np.concatenate(edges))
    return np.histogram(ordered, joined)[0] / np.diff(joined) / len(ordered), joined
