import numpy as np
import pytest
from scipy import stats

from stanchion.samplers.mixture import StudentMixture


@pytest.mark.parametrize("seed", range(5))
def test_mixture_density_is_that_of_its_draws(seed):
    rng = np.random.default_rng(seed)
    dim, size = rng.integers(1, 4, 2)
    factors = np.eye(dim) + 0.2 * rng.standard_normal((size, dim, dim))
    mixture = StudentMixture(
        rng.dirichlet(np.full(size, 3)), rng.normal(size=(size, dim)), factors, rng.uniform(2, 30, size)
    )
    points = mixture.draw(rng, 50_000)
    weights = np.exp(stats.norm(0, 0.7).logpdf(points).sum(axis=1) - mixture.log_density(points))
    assert abs(weights.mean() - 1) < 4 * stats.sem(weights)
