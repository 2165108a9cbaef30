"""A quick gauge of mixing, by which the driver chooses lengths. Verdicts come from `diagnostics`.

Means of batches of b draws vary about tau / b times as much as single draws, where tau is the
autocorrelation time. The gauge is taken on indicators of quantiles, so heavy tails do not upset it.
"""

import numpy as np

from stanchion.core.arrays import Array

QUANTILES = (0.07, 0.5, 0.93)
# Ranks mix a little more slowly than the median's indicator, and the tails need less precision.
EMPHASIS = np.array([[0.65], [1.25], [0.65]])


def autocorrelation_times(points: Array, batches: tuple[int, ...]) -> list[float]:
    """The worst time in (chain, draw, dim) points, for each number of batches to cut a chain into."""
    chains, length, dim = points.shape
    finest = max(batches)
    if length < 2 * finest:
        return [float(length)] * len(batches)
    points = points[:, length % finest :]
    sample = np.sort(points[:, :: 1 + chains * length // 500].reshape(-1, dim), axis=0)
    cuts = sample[(np.array(QUANTILES) * len(sample)).astype(int)]
    below = np.stack([points <= cut for cut in cuts]).reshape(len(cuts), chains * finest, -1, dim)
    shares = np.ones(below.shape[2], dtype=np.float32) @ below.astype(np.float32) / below.shape[2]
    times = []
    for count in batches:
        means = shares.reshape(len(cuts), chains * count, -1, dim).mean(axis=2)
        between, within = means.var(axis=1, ddof=1), np.mean(means * (1 - means), axis=1)
        size = length // count
        times.append(max(1.0, float(np.max(EMPHASIS * size * between / (within + between / size + 1e-30)))))
    return times


def longest_stay(points: Array) -> int:
    """The most draws in a row that any chain spent at one point."""
    moved = np.ones(points.shape[:2], dtype=bool)
    moved[:, 1:] = (points[:, 1:] != points[:, :-1]).any(axis=2)
    return int(np.diff(np.flatnonzero(moved), append=moved.size).max())
