"""Hitting probabilities, passage times and rewards: solutions of x = given + P x away from a boundary.

The graph decides which answers are exactly 0, 1 or infinite. Only the rest are solved for.
"""

import numpy as np

from stanchion.core.arrays import Array
from stanchion.markov import gth, solvers
from stanchion.markov.dynamics import MOST_WORK
from stanchion.markov.kernel import TransitionKernel
from stanchion.markov.matrices import DENSE_STATES, block, dense, require_dense, scale_rows
from stanchion.markov.structure import reachable


def _possible_and_sure(kernel: TransitionKernel, targets: Array, avoided: Array) -> tuple[Array, Array]:
    if len(kernel.sizes) == 1 and not avoided.any():
        return np.ones(kernel.size, dtype=bool), np.ones(kernel.size, dtype=bool)
    backwards = scale_rows(kernel.graph, 1.0 * ~(targets | avoided)).T.tocsr()
    possible = reachable(backwards, targets)
    return possible, ~reachable(backwards, ~possible)


def hitting_probabilities(kernel: TransitionKernel, targets: Array, avoided: Array) -> Array:
    """The probability of reaching the mask `targets` before the mask `avoided`, from each state."""
    possible, sure = _possible_and_sure(kernel, targets, avoided)
    result, unsure = sure.astype(float), possible & ~sure
    result[unsure] = solvers.solve(*kernel.confined(unsure), (kernel.matrix @ result)[unsure])
    return np.minimum(result, 1.0)


def hitting_times(kernel: TransitionKernel, targets: Array) -> Array:
    """The expected steps to the mask `targets`: infinite where they may never be reached."""
    inside = _possible_and_sure(kernel, targets, np.zeros_like(targets))[1] & ~targets
    result = np.where(targets, 0.0, np.inf)
    result[inside] = solvers.solve(*kernel.confined(inside), np.ones(inside.sum()))
    return result


def absorption_probabilities(kernel: TransitionKernel) -> Array:
    """The probability of ending in each recurrent class (columns) from each transient state (rows)."""
    transient, classes = ~kernel.recurrent, np.flatnonzero(kernel.closed)
    if len(classes) == 1:
        return np.ones((transient.sum(), 1))
    links = block(kernel.graph, transient, kernel.recurrent).tocoo()
    entries = np.zeros((transient.sum(), len(classes)))
    columns = np.searchsorted(classes, kernel.labels[kernel.recurrent])
    np.add.at(entries, (links.row, columns[links.col]), links.data)
    return np.minimum(solvers.solve(*kernel.confined(transient), entries), 1.0)


def expected_visits(kernel: TransitionKernel) -> Array:
    """The fundamental matrix: visits to each transient state (columns) from each (rows)."""
    moves, leak = kernel.confined(~kernel.recurrent)
    return gth.solve(dense(moves), leak, np.eye(len(leak)), left=False)


def passage_times(kernel: TransitionKernel) -> Array:
    """The expected steps from each state (rows) to each state (columns), 0 on the diagonal."""
    times = np.full((kernel.size, kernel.size), np.inf)
    for states, matrix in kernel.recurrent_blocks():
        times[np.ix_(states, states)] = _all_pairs(dense(matrix), np.zeros(len(states)), np.ones(len(states)))
    np.fill_diagonal(times, 0.0)
    transient, recurrent = ~kernel.recurrent, kernel.recurrent
    if transient.any():
        moves, leak = kernel.confined(transient)
        times[np.ix_(transient, transient)] = _all_pairs(dense(moves), leak, np.ones(len(leak)))
        onward = 1 + _mean(dense(block(kernel.matrix, transient, recurrent)), times[np.ix_(recurrent, recurrent)])
        times[np.ix_(transient, recurrent)] = _mean(expected_visits(kernel), onward)
    return times


def _mean(weights: Array, times: Array) -> Array:
    """weights @ times, in which an infinite time counts only if it has weight."""
    endless = np.isinf(times)
    if not endless.any():
        return weights @ times
    return np.where(weights @ endless.astype(float) > 0, np.inf, weights @ np.where(endless, 0.0, times))


@np.errstate(all="ignore")
def _all_pairs(moves: Array, leak: Array, holding: Array) -> Array:
    """Passage times when a step from each state takes `holding`, and a walker that leaks is lost for good.

    The times to one half of the states are those of the chain watched only on that half, whose steps take
    longer. Recursion gives all pairs in cubic time and with no subtraction.
    """
    size = len(leak)
    times = np.zeros((size, size))
    if size == 1:
        return times
    holding = np.where(leak > 0, np.inf, holding)
    halves = slice(size // 2), slice(size // 2, size)
    for kept, gone in (halves, halves[::-1]):
        visits = gth.visits(moves[gone, gone], leak[gone] + moves[gone, kept].sum(axis=1))
        if not np.isfinite(visits).all():
            raise gth.out_of_range()
        exits, delays, into = visits @ moves[gone, kept], _mean(visits, holding[gone]), moves[kept, gone]
        times[kept, kept] = _all_pairs(
            moves[kept, kept] + into @ exits,
            leak[kept] + into @ (visits @ leak[gone]),
            holding[kept] + _mean(into, delays),
        )
        times[gone, kept] = delays[:, None] + _mean(exits, times[kept, kept])
    return times


def expected_reward(kernel: TransitionKernel, rewards: Array, discount: float) -> Array:
    """The sum over t >= 0 of discount^t times the reward at t. Undiscounted, recurrent states earn 0."""
    inside = ~kernel.recurrent if discount == 1 else np.ones(kernel.size, dtype=bool)
    moves, leak = kernel.confined(inside)
    values = np.zeros(kernel.size)
    values[inside] = solvers.solve_signed(discount * moves, 1 - discount + discount * leak, rewards[inside])
    return values


def reward_within(kernel: TransitionKernel, rewards: Array, discount: float, steps: int) -> Array:
    """The same sum over t < steps."""
    values = np.zeros(kernel.size)
    if kernel.size > DENSE_STATES or steps <= kernel.size**3 // kernel.graph.nnz:
        if kernel.size > DENSE_STATES and steps > MOST_WORK // kernel.graph.nnz:
            require_dense(kernel.size, kernel.size, f"A horizon of {steps:,} steps", "Leave steps out.")
        for _ in range(steps):
            values = rewards + discount * (kernel.matrix @ values)
        return values
    power, span = dense(kernel.matrix), rewards
    while steps:  # `span` is the reward over as many steps as `power` takes.
        if steps & 1:
            values = span + discount * (power @ values)
        span, power = span + discount * (power @ span), power @ power
        power, discount, steps = power / power.sum(axis=1, keepdims=True), discount**2, steps >> 1
    return values
