import pytest
from markov.chains import FIVE, OZ, birth_death
from numpy.testing import assert_allclose

from stanchion import MarkovChain, StanchionError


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
