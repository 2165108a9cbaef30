import numpy as np
import pytest
from markov.chains import FIVE, OZ, WEATHER, ruin
from numpy.testing import assert_allclose
from scipy import sparse

from stanchion import MarkovChain, StanchionError, pagerank


@pytest.fixture(params=["dense", "sparse"])
def make(request):
    storage = np.array if request.param == "dense" else sparse.csr_array
    return lambda rows, states=None: MarkovChain(storage(np.array(rows)), states=states)


def test_two_brands(make):
    assert_allclose(make([[0.4, 0.6], [0.9, 0.1]]).stationary, [0.6, 0.4])


def test_sun_and_rain(make):
    chain = make(WEATHER, ["sun", "rain"])
    assert_allclose([chain.distribution("sun", steps=t)["sun"] for t in (1, 2, 3, 4)], [0.8, 0.72, 0.688, 0.6752])
    assert_allclose([chain.distribution("rain", steps=t)["sun"] for t in (1, 2, 3)], [0.4, 0.56, 0.624])
    assert_allclose(chain.stationary[["sun", "rain"]], [2 / 3, 1 / 3])
    assert chain.spectral_gap == pytest.approx(0.6)


def test_sun_cloud_and_rain(make):
    chain = make([[0.4, 0.4, 0.2], [0.3, 0.4, 0.3], [0.3, 0.5, 0.2]])
    assert_allclose(chain.distribution(0), [0.4, 0.4, 0.2])
    assert_allclose(chain.distribution(0, steps=2), [0.34, 0.42, 0.24])
    assert_allclose(chain.stationary, np.array([11, 14, 8]) / 33)


def test_flip(make):
    chain = make([[0, 1], [1, 0]])
    assert (chain.period, chain.is_ergodic, chain.spectral_gap) == (2, False, 0)
    assert_allclose(chain.stationary, 0.5)
    with pytest.raises(StanchionError, match=r"no limit.*period 2"):
        chain.limit(0)
    with pytest.raises(StanchionError, match=r"no mixing time.*period 2"):
        chain.mixing_time()


def test_land_of_oz(make):
    chain = make(OZ)
    assert_allclose(chain.stationary, [0.4, 0.2, 0.4])
    assert_allclose(chain.passage_times().loc[0], [0, 4, 10 / 3])
    assert chain.return_times()[0] == pytest.approx(2.5)


def test_fair_walk(make):
    chain = make(ruin(5).toarray())
    assert chain.absorbing_states == [0, 4]
    assert_allclose(chain.absorption_times(), [3, 4, 3])
    assert_allclose(chain.absorption_probabilities()[0], [0.75, 0.5, 0.25])
    assert_allclose(chain.expected_visits().loc[1], [1.5, 1, 0.5])


def test_five_states(make):
    chain = make(FIVE, list("abcde"))
    assert chain.transient_states == ["a", "b"]
    assert chain.recurrent_classes == [["c", "d"], ["e"]]
    assert_allclose(chain.stationary_distributions, [[0, 0, 0.5, 0.5, 0], [0, 0, 0, 0, 1]])
    assert_allclose(chain.limit("a"), [0, 0, 0.4, 0.4, 0.2])
    with pytest.raises(StanchionError, match="2 recurrent classes"):
        _ = chain.stationary


def test_eugene_onegin():
    chain = MarkovChain.from_counts([[1104, 8638 - 1104], [11362 - 3827, 3827]], ["vowel", "consonant"])
    assert_allclose(chain.step_matrix()["vowel"], [0.128, 0.663], atol=5e-4)


def test_six_pages():
    links = [(1, 2), (1, 3), (3, 1), (3, 2), (3, 5), (4, 5), (4, 6), (5, 4), (5, 6), (6, 4)]
    expected = [0.037212, 0.053957, 0.041506, 0.375081, 0.205998, 0.286246]
    assert_allclose(pagerank(links, damping=0.9).sort_index(), expected, atol=5e-7)
