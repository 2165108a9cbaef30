import numpy as np
import pytest
from markov.chains import birth_death, grid, normalised, random_links
from scipy import sparse

from stanchion import MarkovChain


def test_sparse_gaps():
    size = 20_000
    exact = 2 * 0.25 * 2 * np.sin(np.pi / size / 2) ** 2
    assert MarkovChain(birth_death(size, 0.25, 0.25)).spectral_gap == pytest.approx(exact, rel=1e-8, abs=0)
    links = random_links(1600, 3)
    for matrix in (links, normalised(links + links.T), (grid(40) + sparse.eye_array(1600)) / 2):
        exact = 1 - np.sort(np.abs(np.linalg.eigvals(matrix.toarray())))[-2]
        assert MarkovChain(matrix).spectral_gap == pytest.approx(exact, rel=1e-6)
