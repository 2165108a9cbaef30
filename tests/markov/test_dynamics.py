import math

import numpy as np
import pytest
from markov.chains import WEATHER, random_links, small_chain
from numpy.testing import assert_allclose
from scipy import sparse

from stanchion import MarkovChain
from stanchion.core.errors import ComputationError, LimitError


def sticky(rate):
    return MarkovChain([[1 - rate, rate], [rate, 1 - rate]])


def test_powers_limits_gaps_and_mixing_times_match_brute_force():
    for seed in range(120):
        matrix = small_chain(seed)
        chain = MarkovChain(sparse.csr_array(matrix) if seed % 2 else matrix)
        for steps in (0, 1, 37):
            assert_allclose(chain.step_matrix(steps), np.linalg.matrix_power(matrix, steps), atol=1e-13)
        late = chain.distribution(0, 10**15).to_numpy()
        if np.allclose(late @ matrix, late, atol=1e-9):
            assert_allclose(chain.limit(0), late, atol=1e-12)
        else:
            with pytest.raises(ComputationError, match="period"):
                chain.limit(0)
        moduli = np.sort(np.abs([0, *np.linalg.eigvals(matrix)]))
        assert chain.spectral_gap == pytest.approx(1 - moduli[-2], abs=1e-4)
        if chain.spectral_gap > 0:
            time = chain.mixing_time(0.01)
            powers = [np.linalg.matrix_power(matrix, t) for t in range(time + 1)]
            distances = np.abs(np.array(powers) - late).sum(axis=2).max(axis=1) / 2
            assert distances[-1] <= 0.01 < distances[:-1].min(initial=1)
            assert_allclose(chain.distance(time), distances, atol=1e-12)


@pytest.mark.parametrize("rate", [0.1, 3e-7, 1e-12])
def test_slow_mixing_is_exact(rate):
    assert sticky(rate).mixing_time(0.25) == math.ceil(math.log(0.5) / math.log1p(-2 * rate))
    assert sticky(rate).spectral_gap == pytest.approx(2 * rate, rel=1e-8, abs=0)


def test_distances_at_wide_intervals():
    times = np.arange(0, 10**7, 10**6)
    assert_allclose(sticky(1e-7).distance(times), np.exp(times * np.log1p(-2e-7)) / 2, rtol=1e-10)


def test_huge_powers_stay_stochastic_and_notice_a_slow_leak():
    assert_allclose(MarkovChain(WEATHER).step_matrix(10**100), [[2 / 3, 1 / 3]] * 2)
    assert_allclose(sticky(1e-18).distribution(0, 10**18)[1], -np.expm1(-2) / 2)
    assert MarkovChain([[0, 1], [1, 0]]).distribution(0, 10**30 + 1).tolist() == [0, 1]


def test_a_periodic_class_has_a_limit_when_its_phases_fill_evenly():
    even = MarkovChain([[0, 0.5, 0.5, 0], [0, 0, 1, 0], [0, 0, 0, 1], [0, 0, 1, 0]])
    assert_allclose(even.limit(0), [0, 0, 0.5, 0.5])
    assert_allclose(even.limit({2: 0.5, 3: 0.5}), [0, 0, 0.5, 0.5])
    with pytest.raises(ComputationError, match="period 2"):
        even.limit(1)


def test_large_sparse_chains_never_turn_dense():
    links = random_links(6000)
    chain = MarkovChain(sparse.block_array([[None, links], [links, None]]))
    assert_allclose(chain.distribution(0, 10**18 + 1), chain.distribution(0, 61), rtol=1e-9, atol=1e-200)
    for ask in (chain.passage_times, chain.step_matrix, chain.mixing_time):
        with pytest.raises(LimitError, match="10,000"):
            ask()
    chain = MarkovChain(random_links(12_000))
    time = chain.mixing_time(start=0)
    assert chain.distance(time, 0).iloc[-1] <= 0.25 < chain.distance(time, 0).iloc[-2]
