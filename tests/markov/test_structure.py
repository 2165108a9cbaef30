import math

import numpy as np
import pytest
from markov.chains import FIVE, OZ, birth_death, normalised, small_chain
from numpy.testing import assert_allclose
from scipy import sparse

from stanchion import MarkovChain, StanchionError


def test_classes_and_periods_match_their_definitions():
    for seed in range(150):
        matrix = small_chain(seed)
        chain = MarkovChain(sparse.csr_array(matrix) if seed % 2 else matrix)
        possible = np.array([np.linalg.matrix_power(matrix, t) > 0 for t in range(25)])
        reaches = possible.any(axis=0)
        classes = sorted({tuple(np.flatnonzero(row)) for row in reaches & reaches.T})
        assert chain.communicating_classes == [list(members) for members in classes]
        assert chain.transient_states == np.flatnonzero((reaches & ~reaches.T).any(axis=1)).tolist()
        assert chain.periods.tolist() == [math.gcd(*np.flatnonzero(possible[:, i, i])) for i in chain.states]
        rows = chain.stationary_distributions.to_numpy()
        assert_allclose(rows @ matrix, rows, atol=1e-14)
        flows = rows.sum(axis=0)[:, None] * matrix
        assert chain.is_reversible == np.allclose(flows, flows.T, atol=1e-12)


def test_a_tiny_link_is_still_a_link():
    assert MarkovChain([[1, 1e-200, 0], [0, 1, 1e-200], [1e-200, 0, 1]]).is_ergodic


def test_the_pair_that_most_breaks_balance_and_the_reversed_chain():
    chain = MarkovChain([[0.1, 0.8, 0.1, 0], [0.1, 0.1, 0.4, 0.4], [0.5, 0.1, 0.4, 0], [1, 0, 0, 0]], list("abcd"))
    flows = chain.stationary.to_numpy()[:, None] * chain.matrix
    balance = chain.detailed_balance()
    assert not balance
    assert balance.pair == ("a", "b")
    assert balance.forward - balance.backward == pytest.approx((flows - flows.T).max())
    assert_allclose(chain.stationary.to_numpy()[:, None] * chain.reversed().matrix, flows.T)
    assert MarkovChain(OZ).detailed_balance()
    with pytest.raises(StanchionError, match="transient"):
        MarkovChain(FIVE).reversed()


def test_reversibility_survives_underflow():
    assert MarkovChain(birth_death(5000, 0.1, 0.8)).reversed().is_reversible


def test_metropolis_hastings_is_in_balance_with_its_target_and_the_proposal_is_not():
    rng = np.random.default_rng(0)
    target = dict(zip("abcdef", [1, 5, 1e-40, 2, 0, 3], strict=True))
    proposal = MarkovChain(normalised(rng.random((6, 6)) * (rng.random((6, 6)) < 0.9)), list(target))
    assert not proposal.detailed_balance(target)
    for moves in (proposal, sparse.csr_array(proposal.matrix), None):
        chain = MarkovChain.metropolis_hastings(target, moves)
        assert chain.detailed_balance(target)
        assert chain.is_reversible
        assert_allclose(chain.stationary, np.array(list(target.values())) / 11, rtol=1e-12)


def test_metropolis_hastings_takes_logarithms_and_adds_no_false_loop():
    chain = MarkovChain.metropolis_hastings([-5000, -5001], log=True)
    assert chain.stationary[0] == pytest.approx(1 / (1 + np.exp(-1)))
    assert MarkovChain.metropolis_hastings([1, 1], [[0, 1], [1, 0]]).period == 2
