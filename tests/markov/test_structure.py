import math

import numpy as np
from markov.chains import small_chain
from numpy.testing import assert_allclose
from scipy import sparse

from stanchion import MarkovChain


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
