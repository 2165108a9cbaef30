import numpy as np
import pytest
from markov.chains import WEATHER
from numpy.testing import assert_allclose

from stanchion import MarkovChain, StanchionError

NAMES = ["sun", "rain"]

NAMES = ["sun", "rain"]


def test_bad_arguments_name_the_cause():
    chain = MarkovChain(WEATHER, NAMES)
    for ask, cause in [
        (lambda: MarkovChain(WEATHER, ["a", "a"]), "named twice"),
        (lambda: chain.distribution("Sun"), "Did you mean 'sun'"),
        (lambda: chain.distribution([0.5, 0.2]), "sum to 0.7"),
        (lambda: chain.distribution("sun", -1), "steps"),
        (lambda: chain.mixing_time(0), "epsilon"),
        (lambda: chain.expected_reward([1, np.nan], 0.5), "'rain'"),
    ]:
        with pytest.raises(StanchionError, match=cause):
            ask()


def test_a_chain_shares_nothing_with_its_input_or_its_results():
    matrix = np.array(WEATHER)
    chain = MarkovChain(matrix)
    matrix[0] = 0
    result = chain.stationary
    result.iloc[0] = 5
    assert_allclose(chain.stationary, [2 / 3, 1 / 3])
