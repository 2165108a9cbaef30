import numpy as np
import pytest
from markov.chains import birth_death, exact_stationary, grid, normalised, random_links, ruin
from numpy.testing import assert_allclose
from scipy import sparse

from stanchion import MarkovChain
from stanchion.core.errors import ComputationError
from stanchion.markov import solvers, state_reduction
from stanchion.markov.iterative import certified


def weakly_coupled(size, coupling):
    parts = sparse.block_diag([random_links(size, seed=1), random_links(size, seed=2)])
    return normalised(sparse.csr_array(parts + coupling * random_links(2 * size, 1)))


def drifting(size):
    return normalised(sparse.diags_array([0.5, 0.1, 0.4], offsets=[-2, 0, 1], shape=(size, size)).tocsr())


@pytest.mark.parametrize("seed", range(20))
def test_entries_of_any_size_match_rational_arithmetic(seed):
    matrix = normalised(10.0 ** np.random.default_rng(seed).uniform(-70, 0, (7, 7)))
    assert_allclose(MarkovChain(matrix).stationary, exact_stationary(matrix), rtol=1e-12)


def test_nearly_decomposable_chain_is_right_where_a_plain_solve_is_not():
    matrix = weakly_coupled(5, 1e-12).toarray()
    exact = exact_stationary(matrix)
    assert_allclose(MarkovChain(matrix).stationary, exact, rtol=1e-12)
    plain = np.linalg.solve(np.eye(10) - matrix.T + 1, np.ones(10))
    assert np.abs(plain / exact - 1).max() > 1e-7


@pytest.mark.parametrize("ratio", [0.7, 1e-3, 1e3])
@pytest.mark.parametrize("shuffled", [False, True])
def test_dense_geometric_weights_across_blocks_and_past_underflow(ratio, shuffled):
    size = 450
    order = np.random.default_rng(0).permutation(size) if shuffled else np.arange(size)
    matrix = birth_death(size, 0.5 * min(ratio, 1), 0.5 * min(1 / ratio, 1)).toarray()[np.ix_(order, order)]
    logs = order * np.log(ratio)
    exact = np.exp(logs - np.logaddexp.reduce(logs))
    assert_allclose(MarkovChain(matrix).stationary, exact, rtol=1e-9, atol=1e-250)


@pytest.mark.parametrize("storage", [sparse.csr_array, sparse.csr_array.toarray])
def test_two_wells_behind_a_barrier_past_underflow_share_equally(storage):
    up = np.repeat([5e-3, 0.5], 200)
    stationary = MarkovChain(storage(birth_death(401, up, up[::-1]))).stationary
    assert_allclose(stationary.iloc[[0, -1]], 0.495, rtol=1e-9)


SPARSE = {
    "random": lambda: random_links(1500),
    "skewed": lambda: random_links(1500, 4, skew=12),
    "two links": lambda: random_links(2000, 2),
    "grid": lambda: grid(40),
    "cube": lambda: grid(11, 3),
    "drift": lambda: drifting(1500),
    "weak": lambda: weakly_coupled(700, 1e-12),
    "periodic": lambda: sparse.block_array([[None, random_links(700)], [random_links(700, seed=1), None]]),
}


@pytest.mark.parametrize("name", SPARSE)
def test_sparse_answers_match_dense_ones_in_every_entry(name):
    matrix = SPARSE[name]()
    thin, full = MarkovChain(matrix), MarkovChain(matrix.toarray())
    assert_allclose(thin.stationary, full.stationary, rtol=1e-6, atol=1e-250)
    first, second = full.stationary.nlargest(2).index
    for ask in (
        lambda chain: chain.hitting_times(first),
        lambda chain: chain.hitting_probabilities(first, avoid=second),
        lambda chain: chain.expected_reward({second: 1}, discount=0.5),
    ):
        assert_allclose(ask(thin), ask(full), rtol=1e-6, atol=1e-250)


def test_long_birth_death_chain():
    rng = np.random.default_rng(0)
    up, down = rng.uniform(0.3, 0.4, (2, 99_999))
    exact = np.append(1, np.cumprod(up / down))
    assert_allclose(MarkovChain(birth_death(100_000, up, down)).stationary, exact / exact.sum(), rtol=1e-9)


def test_long_ruin():
    size = 50_001
    chain, stakes = MarkovChain(ruin(size)), np.arange(1, size - 1)
    assert_allclose(chain.absorption_times(), stakes * (size - 1 - stakes), rtol=1e-10)
    assert_allclose(chain.absorption_probabilities()[size - 1], stakes / (size - 1), rtol=1e-10)


def test_times_past_floating_point_are_refused():
    with pytest.raises(ComputationError, match="beyond the range"):
        MarkovChain(birth_death(2000, 0.1, 0.8)).hitting_times(1999)


def test_an_unproven_iterate_is_never_returned(monkeypatch):
    assert certified(0.999 * grid(30), np.arange(900.0), 3) is None
    monkeypatch.setattr(solvers, "DENSE_STATES", 300)
    monkeypatch.setattr(state_reduction, "MOST_ENTRIES", 20_000)
    with pytest.raises(ComputationError, match="did not converge"):
        _ = MarkovChain(weakly_coupled(700, 1e-13)).stationary
