import numpy as np
import pytest
from markov.chains import normalised
from numpy.testing import assert_allclose
from scipy import sparse

from stanchion import MarkovChain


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
