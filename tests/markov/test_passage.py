import numpy as np
import pytest
from markov.chains import WEATHER, birth_death, small_chain
from numpy.testing import assert_allclose
from scipy import sparse

from stanchion import MarkovChain, StanchionError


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
