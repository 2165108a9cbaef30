import itertools

import numpy as np
import pytest
from markov.chains import WEATHER, birth_death, normalised, small_chain
from numpy.testing import assert_allclose
from scipy import sparse

from stanchion import MarkovChain, StanchionError
from stanchion.markov import best_policy


def test_passage_matches_the_chain_stopped_at_each_target():
    for seed in range(80):
        matrix = small_chain(seed)
        chain = MarkovChain(sparse.csr_array(matrix) if seed % 2 else matrix)
        for target in chain.states:
            stopped = matrix.copy()
            stopped[target] = chain.states == target
            hit = np.linalg.matrix_power(stopped, 2**24)[:, target]
            assert_allclose(chain.hitting_probabilities(target), hit, atol=1e-7)
            sure = (hit > 1 - 1e-7) & (chain.states != target)
            times = np.where(chain.states == target, 0, np.inf)
            times[sure] = np.linalg.inv(np.eye(sure.sum()) - matrix[np.ix_(sure, sure)]).sum(axis=1)
            assert_allclose(chain.hitting_times(target), times)
            assert_allclose(chain.passage_times()[target], times)


def test_short_passages_keep_their_digits_beside_astronomical_ones():
    size, up, down = 100, 0.1, 0.4
    times = MarkovChain(birth_death(size, up, down)).passage_times().to_numpy()
    assert_allclose(np.diag(times, 1), np.cumsum(4.0 ** np.arange(size - 1)) / up, rtol=1e-11)
    assert_allclose(np.diag(times, -1), np.cumsum(0.25 ** np.arange(size - 1))[::-1] / down, rtol=1e-11)


def test_rewards():
    churn = MarkovChain({"paying": {"paying": 0.9, "gone": 0.1}, "gone": {"gone": 1}})
    assert_allclose(churn.expected_reward({"paying": 10}), [100, 0])
    chain, rewards = MarkovChain(WEATHER), np.array([3, -7])
    assert_allclose(chain.expected_reward(rewards, 0.9), np.linalg.solve(np.eye(2) - 0.9 * chain.matrix, rewards))
    for steps in (0, 2, 77):
        total = sum((np.linalg.matrix_power(0.99 * chain.matrix, t) @ rewards for t in range(steps)), np.zeros(2))
        assert_allclose(chain.expected_reward(rewards, 0.99, steps), total)
    with pytest.raises(StanchionError, match="earns for ever"):
        chain.expected_reward(rewards)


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
