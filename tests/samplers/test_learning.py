import numpy as np
import pytest
from scipy import stats

from stanchion.samplers.bends import Bends, fit_bends
from stanchion.samplers.kernels import State
from stanchion.samplers.learning import Shape, learn, refit
from stanchion.samplers.margins import fit_margins
from stanchion.samplers.mixing import autocorrelation_times, longest_stay
from stanchion.samplers.mixture import Mixture


def unit(dim):
    return Mixture(np.ones(1), np.zeros((1, dim)), np.eye(dim)[None], np.array([30.0]))


@pytest.mark.parametrize("seed", range(5))
def test_mixture_density_is_that_of_its_draws(seed):
    rng = np.random.default_rng(seed)
    dim, size = rng.integers(1, 4, 2)
    factors = np.eye(dim) + 0.2 * rng.standard_normal((size, dim, dim))
    mixture = Mixture(rng.dirichlet(np.full(size, 3)), rng.normal(size=(size, dim)), factors, rng.uniform(2, 30, size))
    points = mixture.draw(rng, 50_000)
    weights = np.exp(stats.norm(0, 0.7).logpdf(points).sum(axis=1) - mixture.log_density(points))
    assert abs(weights.mean() - 1) < 4 * stats.sem(weights)


def test_em_finds_the_centre_scale_and_tails():
    shape = np.array([[4, 1.5], [1.5, 1]])
    points = stats.multivariate_t([1, -2], shape, df=3).rvs(20_000, random_state=1)
    fitted = refit(refit(unit(2), points, 1, iterations=6), points, 1, iterations=6)
    assert fitted.dofs[0] == 3
    np.testing.assert_allclose(fitted.means[0], [1, -2], atol=0.06)
    np.testing.assert_allclose(fitted.factors[0] @ fitted.factors[0].T, shape, rtol=0.08)


def test_bends_straighten_a_banana_and_can_be_undone():
    straight = np.random.default_rng(1).standard_normal((4000, 4))
    points = straight + np.outer(straight[:, 2] ** 2, [3, 0, 0, -2])
    bends = fit_bends(points, 4000)
    assert np.linalg.det(np.cov(bends.straighten(points).T)) == pytest.approx(1, abs=0.2)
    np.testing.assert_allclose(bends.restore(bends.straighten(points)), points, atol=1e-10)


def test_heavy_tails_are_not_taken_for_a_bend():
    assert not fit_bends(stats.multivariate_t(np.zeros(5), df=3).rvs(4000, random_state=1), 4000).rows


def test_margins_normalise_only_what_needs_it():
    rng = np.random.default_rng(1)
    points = np.column_stack([rng.standard_t(4, 5000), rng.normal(size=5000), np.log(rng.gamma(1, size=5000))])
    margins = fit_margins(points, 5000)
    normal, _ = margins.normalise(points)
    assert margins.table[0].tolist() == [0, 2]
    assert np.all(np.abs(stats.skew(normal)) < 0.3)
    assert np.all(np.abs(stats.kurtosis(normal[:, ::2])) < stats.kurtosis(points[:, ::2]) / 4)
    np.testing.assert_allclose(margins.restore(normal), points, atol=1e-10)


def test_longest_stay_does_not_run_across_chains():
    assert longest_stay(np.array([[1, 2, 2, 2], [2, 2, 3, 4]])[..., None]) == 3


def test_a_mode_that_no_chain_visited_stays_in_the_proposal():
    two = Mixture(np.full(2, 0.5), np.array([[0.0], [50]]), np.ones((2, 1, 1)), np.full(2, 30.0))
    points = np.random.default_rng(1).standard_normal((2000, 1))
    shape, gain = learn(Shape(Bends(), two), points, 2000, State(two.means, np.array([0, -7])), struggling=True)
    assert gain > 0.5
    assert shape.log_density(two.means)[1] > -6


@pytest.mark.parametrize("correlation", [0, 0.9])
def test_gauge_follows_the_autocorrelation_time(correlation):
    points = np.random.default_rng(1).standard_normal((32, 4000, 1))
    for draw in range(1, 4000):
        points[:, draw] = correlation * points[:, draw - 1] + np.sqrt(1 - correlation**2) * points[:, draw]
    (time,) = autocorrelation_times(points, (16,))
    assert time == pytest.approx((1 + correlation) / (1 - correlation), rel=0.4)
