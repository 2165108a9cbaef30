"""The best action in each state, by Howard's policy iteration.

A policy's values are those of its chain. Each state then switches to the action with the largest reward
plus discounted next value, and a policy that no state wants to leave is optimal.
"""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from stanchion.core.arguments import number
from stanchion.core.arrays import Array
from stanchion.core.errors import ComputationError, InputError
from stanchion.markov.chain import MarkovChain
from stanchion.markov.kernel import TransitionKernel
from stanchion.markov.matrices import SMALL_STATES, Matrix, entry_rows, scale_rows
from stanchion.markov.passage import expected_reward
from stanchion.markov.states import as_index, name_at, per_state, refuse_where
from stanchion.markov.structure import predecessors

MOST_ROUNDS = 10_000


@dataclass(frozen=True, eq=False)
class Policy:
    """The best `actions` and their `values` by state, and the `chain` that following them gives.

    `action_values` is the value of taking each action (columns) once and the best ones afterwards.
    """

    actions: pd.Series
    values: pd.Series
    action_values: pd.DataFrame
    chain: MarkovChain


def best_policy(
    transitions: Mapping[Hashable, Any],
    rewards: Mapping[Hashable, Any],
    discount: float,
    *,
    states: Iterable[Hashable] | None = None,
) -> Policy:
    """Maximise the expected discounted reward.

    Args:
        transitions: For each action, a MarkovChain or anything that makes one.
        rewards: For each action, its reward in each state. An action is not offered in a state that its
            mapping leaves out, or where its reward is -inf.
        discount: The worth of a reward one step later. With 1, the best of the policies that are sure to
            end in a state that is absorbing and earns nothing.
    """
    discount = number("discount", discount, "from 0 to 1")
    if not (isinstance(transitions, Mapping) and isinstance(rewards, Mapping) and transitions):
        raise InputError("transitions and rewards must each be a mapping with an entry for every action.")
    if set(transitions) != set(rewards):
        raise InputError(f"transitions has the actions {list(transitions)}, but rewards has {list(rewards)}.")
    matrices, earned = [], []
    for action, table in transitions.items():
        try:
            chain = MarkovChain(table, states)
            states = names = chain.states
            matrices.append(chain.matrix)
            earned.append(per_state(names, rewards[action], "The reward", missing=-np.inf))
        except InputError as error:
            raise type(error)(f"Action {action!r}: {error}") from None
    gains, size = np.array(earned), len(names)
    refuse_where(names, np.isneginf(gains).all(axis=0), "No action has a reward")
    stacked = sparse.vstack([sparse.csr_array(matrix) for matrix in matrices], format="csr")
    if size <= SMALL_STATES or all(isinstance(matrix, np.ndarray) for matrix in matrices):
        stacked = stacked.toarray()
    choice, worth, matrix = _iterate(stacked, gains, discount, names)
    actions = as_index(list(transitions))
    return Policy(
        pd.Series(actions[choice], index=names, name="action"),
        pd.Series(worth[choice, np.arange(size)], index=names, name="value"),
        pd.DataFrame(worth.T, index=names, columns=actions),
        MarkovChain(matrix, names),
    )


def _iterate(stacked: Matrix, gains: Array, discount: float, names: pd.Index) -> tuple[Array, Array, Matrix]:
    size = len(names)
    everywhere = np.arange(size)
    choice = gains.argmax(axis=0) if discount < 1 else _ending_policy(stacked, gains, names)
    for _ in range(MOST_ROUNDS):
        kernel, earned = TransitionKernel(stacked[choice * size + everywhere]), gains[choice, everywhere]
        if discount == 1 and (endless := kernel.recurrent & (earned != 0)).any():
            raise ComputationError(
                f"The total reward is unbounded: a policy can earn for ever at "
                f"{name_at(names, endless.argmax())!r}. Give a discount below 1."
            )
        values = expected_reward(kernel, earned, discount)
        worth = gains + discount * (stacked @ values).reshape(gains.shape)
        # Ties keep the present action; otherwise rounding could make two policies alternate for ever.
        margin = 1e-11 * (np.abs(earned) + kernel.matrix @ np.abs(values))
        better = worth.max(axis=0) > worth[choice, everywhere] + margin
        if not better.any():
            return choice, worth, kernel.matrix
        choice = np.where(better, worth.argmax(axis=0), choice)
    raise ComputationError(f"Policy iteration did not converge in {MOST_ROUNDS:,} rounds.")


def _ending_policy(stacked: Matrix, gains: Array, names: pd.Index) -> Array:
    """A policy with finite values to start from: each state may step towards a resting state."""
    size = len(names)
    offered = scale_rows(sparse.csr_array(stacked), 1.0 * np.isfinite(gains).ravel())
    actions, sources = np.divmod(entry_rows(offered), size)
    rests = (offered.indices == sources) & (offered.data == 1) & (gains[actions, sources] == 0)
    backwards = sparse.csr_array((offered.data, (offered.indices, sources)), shape=(size, size))
    nearer = predecessors(backwards, np.bincount(sources[rests], minlength=size) > 0)
    refuse_where(names, nearer < 0, "A discount of 1 needs an end, an absorbing state that earns 0; none is in reach")
    useful = rests | (offered.indices == nearer[sources])
    choice = np.zeros(size, dtype=np.intp)
    choice[sources[useful]] = actions[useful]
    return choice
