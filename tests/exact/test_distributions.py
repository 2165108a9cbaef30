import numpy as np
import pytest
from scipy import stats

from stanchion.exact.distributions import MixtureDistribution

WEIGHTS = np.array([0.3, 0.7])


def test_quantiles_invert_the_cdf_at_any_scale():
    mixture = MixtureDistribution([stats.norm(-1e-9, 1e-12), stats.norm(1e6, 1)], WEIGHTS)
    q = np.array([[1e-9, 0.1], [0.5, 0.999]])
    assert mixture.cdf(mixture.ppf(q)) == pytest.approx(q)
    np.testing.assert_equal(mixture.ppf([0, 1, 2, np.nan]), [-np.inf, np.inf, np.nan, np.nan])


def test_discrete_quantiles_are_whole():
    mixture = MixtureDistribution([stats.poisson(2), stats.poisson(30)], WEIGHTS)
    q = [0.01, 0.2, 0.5, 0.99]
    assert mixture.ppf(q).tolist() == np.searchsorted(mixture.pmf(np.arange(99)).cumsum(), q).tolist()


def test_draws_follow_the_weights():
    parts = [stats.norm(-2, 1), stats.gamma(3)]
    mixture = MixtureDistribution(parts, WEIGHTS)
    draws = mixture.rvs(5000, random_state=1)
    assert stats.kstest(draws, mixture.cdf).pvalue > 0.001
    assert stats.kstest(draws, MixtureDistribution(parts, WEIGHTS[::-1]).cdf).pvalue < 1e-9
    assert mixture.var() == pytest.approx(0.3 * 1 + 0.7 * 3 + 0.21 * 25)
    assert np.ndim(mixture.rvs(random_state=1)) == 0


def test_joint_draws_keep_their_component():
    pairs = [stats.normal_inverse_gamma(mean, 1e6, 1e4, 1e4 * mean) for mean in (1, 50)]
    mean, variance = MixtureDistribution(pairs, WEIGHTS).rvs(50, random_state=1)
    assert variance == pytest.approx(mean, rel=0.1)
    shares = MixtureDistribution([stats.dirichlet([1, 2, 3]), stats.dirichlet([9, 1, 1])], WEIGHTS)
    assert shares.rvs(50, random_state=1).sum(axis=1) == pytest.approx(np.ones(50))
