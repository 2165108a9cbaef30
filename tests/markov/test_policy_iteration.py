import itertools

import numpy as np
import pytest
from markov.chains import birth_death, normalised
from numpy.testing import assert_allclose
from scipy import sparse

from stanchion import StanchionError
from stanchion.markov import best_policy


@pytest.mark.parametrize("seed", range(5))
def test_policy_iteration_beats_every_policy(seed):
    rng = np.random.default_rng(seed)
    moves, rewards = (
        np.array([normalised(rng.random((4, 4)) ** 4) for _ in range(3)]),
        rng.normal(size=(3, 4)),
    )
    states = np.arange(4)
    values = [
        np.linalg.solve(np.eye(4) - 0.95 * moves[choice, states], rewards[choice, states])
        for choice in itertools.product(range(3), repeat=4)
    ]
    policy = best_policy(dict(enumerate(moves)), dict(enumerate(rewards)), 0.95)
    assert_allclose(policy.values, np.max(values, axis=0))
    assert_allclose(policy.chain.matrix, moves[policy.actions, states])


def test_undiscounted_policy_finds_the_exit_and_respects_what_is_offered():
    size = 400
    moves = {"wait": sparse.eye_array(size), "walk": birth_death(size, 0.5, 0)}
    rewards = {"wait": np.append(np.full(size - 1, -0.1), 0), "walk": dict.fromkeys(range(size - 1), -1)}
    policy = best_policy(moves, rewards, 1)
    assert policy.actions.tolist() == ["walk"] * (size - 1) + ["wait"]
    assert_allclose(policy.values, -2 * np.arange(size)[::-1])
    rewards["wait"][0] = 1
    with pytest.raises(StanchionError, match="unbounded"):
        best_policy(moves, rewards, 1)
