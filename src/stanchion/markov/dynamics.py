"""Distributions after t steps, and how soon they settle.

The total-variation distance between distributions is half the sum of their absolute differences. From any
start, the distance to the stationary distribution never grows, so the first time that it is at most
epsilon can be bracketed by squaring the matrix and then bisected.
"""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from stanchion.core.arrays import Array
from stanchion.core.errors import ComputationError, LimitError
from stanchion.core.limits import memory_bytes
from stanchion.markov.kernel import TransitionKernel
from stanchion.markov.matrices import DENSE_STATES, dense

# Work is counted in sparse multiplications. One in a dense matrix product is this much cheaper.
DENSE_DISCOUNT = 40
WORK_PER_CALL = 5_000
MOST_WORK = 50_000_000_000
TRIAL_WORK = 1_000_000_000
# Products of smaller entries are subnormal, which is slow.
NEGLIGIBLE = 1e-300


def _normalised(rows: Array) -> Array:
    # Otherwise an error of 1e-16 in a row's sum would be raised to the power t.
    rows /= rows.sum(axis=1, keepdims=True)
    rows[rows < NEGLIGIBLE] = 0.0
    return rows


def _work(kernel: TransitionKernel, rows: int) -> tuple[float, float]:
    """The work of one step for `rows` distributions, and of one squaring (infinite if too large)."""
    if isinstance(kernel.matrix, np.ndarray):
        step = kernel.size**2 * max(rows / DENSE_DISCOUNT, 0.3)
    else:
        step = rows * (kernel.matrix.nnz + 3 * kernel.size)
    squaring = kernel.size**3 / DENSE_DISCOUNT if kernel.size <= DENSE_STATES else np.inf
    return step + WORK_PER_CALL, squaring + WORK_PER_CALL


def _too_slow(kernel: TransitionKernel, steps: int) -> LimitError:
    return LimitError(
        f"The distribution has not settled after {steps:,} steps. Going further needs dense powers of the "
        f"matrix, and {kernel.size:,} states are past the limit of {DENSE_STATES:,}."
    )


def advance(kernel: TransitionKernel, rows: Array, steps: int) -> Array:
    """Each row's distribution `steps` later."""
    step, squaring = _work(kernel, len(rows))
    if np.isfinite(squaring):
        by_squares = squaring * (steps.bit_length() - 1) + step
        # A short trial may show that the distribution has settled, which saves the squaring.
        allowed = steps if steps <= by_squares / step else int(squaring / step)
    else:
        allowed = steps if steps <= MOST_WORK / step else max(int(TRIAL_WORK / step), 200)
    done, earlier = 0, rows
    while done < min(allowed, steps):
        rows, done = _normalised(rows @ kernel.matrix), done + 1
        if steps - done > 64 and len(rows) == 1 and done % (16 * kernel.period) == 0:
            if _has_settled(kernel, earlier, rows):
                steps = allowed = done + (steps - done) % kernel.period
            earlier = rows
    if done < steps and not np.isfinite(squaring):
        raise _too_slow(kernel, done)
    return _by_squaring(dense(kernel.matrix), rows, steps - done) if done < steps else rows


def step_matrix(kernel: TransitionKernel, steps: int) -> Array:
    return advance(kernel, np.array(dense(kernel.matrix)), steps - 1) if steps else np.eye(kernel.size)


def _has_settled(kernel: TransitionKernel, earlier: Array, row: Array) -> bool:
    if not np.allclose(row, earlier, rtol=1e-13, atol=0):
        return False
    # Standing still is not enough: mass may be leaking between weakly coupled parts.
    total = row.copy()
    for _ in range(kernel.period - 1):
        row = row @ kernel.matrix
        total += row
    return np.allclose(total[0] / kernel.period, kernel.long_run(row[0]), rtol=1e-8, atol=1e-280)


def _by_squaring(power: Array, rows: Array, steps: int) -> Array:
    while True:
        if steps & 1:
            rows = _normalised(rows @ power)
        if not (steps := steps >> 1):
            return rows
        square = _normalised(power @ power)
        if np.allclose(square, power, rtol=1e-14, atol=0):
            steps = 1
        power = square


def distances(rows: Array, target: Array) -> Array:
    return 0.5 * np.abs(rows - target).sum(axis=1)


def distances_over_time(kernel: TransitionKernel, rows: Array, times: Array) -> Iterator[Array]:
    """Each row's distance from the stationary distribution, at each of the increasing `times`."""
    gaps = np.diff(times, prepend=0).tolist()
    usual, repeats = Counter(gaps).most_common(1)[0] if gaps else (0, 0)
    step, squaring = _work(kernel, len(rows))
    leap = None
    if usual > 1 and repeats > 1 and repeats * usual * step > 2 * squaring * usual.bit_length():
        leap = step_matrix(kernel, usual)
    for gap in gaps:
        rows = _normalised(rows @ leap) if leap is not None and gap == usual else advance(kernel, rows, gap)
        yield distances(rows, kernel.stationary)


def mixing_time(kernel: TransitionKernel, rows: Array, epsilon: float) -> int:
    """The first time at which every row is within `epsilon` of the stationary distribution."""

    def unmixed(rows: Array) -> Array:
        # The allowance keeps a distance of exactly epsilon from being decided by rounding.
        return rows[distances(rows, kernel.stationary) > epsilon * (1 + 1e-14)]

    step, squaring = _work(kernel, len(rows))
    allowed = int(3 * squaring / step) if np.isfinite(squaring) else max(int(2 * TRIAL_WORK / step), 200)
    time, rows = 0, unmixed(rows)
    while len(rows) and time < allowed:
        time, rows = time + 1, unmixed(_normalised(rows @ kernel.matrix))
    if not len(rows):
        return time
    if not np.isfinite(squaring):
        raise _too_slow(kernel, time)

    powers = [dense(kernel.matrix)]
    while len(later := unmixed(_normalised(rows @ powers[-1]))):
        time, rows = time + (1 << len(powers) - 1), later
        if (len(powers) + 4) * powers[0].nbytes > memory_bytes() / 2:
            raise LimitError(f"The mixing time is above {time:,}, and more powers would not fit in memory.")
        powers.append(_normalised(powers[-1] @ powers[-1]))
        if np.allclose(powers[-1], powers[-2], rtol=1e-14, atol=0) and len(unmixed(rows @ powers[-1])):
            raise ComputationError(f"A distance of {epsilon:g} is below what rounding lets this chain reach.")
    powers.pop()
    while powers:
        if len(later := unmixed(_normalised(rows @ powers.pop()))):
            time, rows = time + (1 << len(powers)), later
    return time + 1
