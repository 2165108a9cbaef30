"""Plain Monte Carlo integration.

The mean of f over n independent points estimates E f, with standard error sd(f) / sqrt(n). Over a box,
the points are uniform and both numbers are multiplied by its volume.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.random import Generator

from stanchion.core.arguments import whole_number
from stanchion.core.arrays import Array
from stanchion.core.errors import InputError
from stanchion.core.estimate import Estimate
from stanchion.core.streams import stream
from stanchion.samplers.variables import real_array

MOST_DRAWS = 10_000_000_000
BATCH = 50_000

type Source = Callable[[Generator, int], Array]


def integrate(
    function: Callable[[Any], Any],
    over: Sequence[Any] | Source,
    *,
    draws: int = 100_000,
    vectorized: bool = False,
    seed: int | None = None,
) -> Estimate:
    """Integrate `function` over a box, or average it over a distribution.

    Args:
        function: Maps a point to a number or, if `vectorized`, n points to n numbers.
        over: One (lower, upper) pair, a pair for each dimension, a frozen scipy distribution, or a function
            (rng, n) that returns n independent points.
    """
    draws = whole_number("draws", draws, 2, MOST_DRAWS)
    source, volume = _source(over)
    rng = stream(seed)
    done, mean, squares = 0, 0.0, 0.0
    batches = math.ceil(draws / BATCH)
    for batch in range(batches):
        count = (draws - done) // (batches - batch)
        points = np.asarray(source(rng, count))
        if points.shape[:1] != (count,):
            raise InputError(f"Asked for {count:,} points, `over` returned shape {points.shape}.")
        values = real_array(function(points) if vectorized else [function(p) for p in points], "The function's value")
        if values.shape[:1] != (count,) or values.size != count:
            raise InputError(
                f"The function must return one number for each point: {count:,} gave shape {values.shape}."
            )
        values = values.astype(float).ravel()
        if not (finite := np.isfinite(values)).all():
            raise InputError(f"The function is {values[finite.argmin()]} at {points[finite.argmin()]}.")
        # Batches are merged through their means, since a raw sum of squares would cancel.
        shift = values.mean() - mean
        squares += count * values.var() + shift**2 * done * count / (done + count)
        done += count
        mean += shift * count / done
    return Estimate(float(volume * mean), volume * math.sqrt(squares / (draws - 1) / draws))


def _source(over: Any) -> tuple[Source, float]:
    if hasattr(over, "rvs"):
        return lambda rng, count: over.rvs(size=count, random_state=rng), 1.0
    if callable(over):
        return over, 1.0
    box = real_array(over, "The box").astype(float)
    if box.ndim not in (1, 2) or box.shape[-1] != 2 or not box.size:
        raise InputError("The box must be one (lower, upper) pair, or a pair for each dimension.")
    lower, upper = box.T
    if not (np.isfinite(box).all() and np.all(lower < upper)):
        raise InputError("Each side of the box must be finite, with lower < upper. Otherwise pass a distribution.")
    return lambda rng, count: rng.uniform(lower, upper, (count, *lower.shape)), float(np.prod(upper - lower))
