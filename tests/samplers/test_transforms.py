import numpy as np
import pytest
from scipy import stats

from stanchion.samplers.transforms import fit_marginal_transform, fit_shears


def test_shears_straighten_a_banana_and_can_be_undone():
    straight = np.random.default_rng(1).standard_normal((4000, 4))
    points = straight + np.outer(straight[:, 2] ** 2, [3, 0, 0, -2])
    shears = fit_shears(points, 4000)
    assert np.linalg.det(np.cov(shears.straighten(points).T)) == pytest.approx(1, abs=0.2)
    np.testing.assert_allclose(shears.restore(shears.straighten(points)), points, atol=1e-10)


def test_heavy_tails_are_not_taken_for_a_curve():
    assert not fit_shears(stats.multivariate_t(np.zeros(5), df=3).rvs(4000, random_state=1), 4000).rows


def test_margins_normalise_only_what_needs_it():
    rng = np.random.default_rng(1)
    points = np.column_stack([rng.standard_t(4, 5000), rng.normal(size=5000), np.log(rng.gamma(1, size=5000))])
    margins = fit_marginal_transform(points, 5000)
    normal, _ = margins.normalise(points)
    assert margins.table[0].tolist() == [0, 2]
    assert np.all(np.abs(stats.skew(normal)) < 0.3)
    assert np.all(np.abs(stats.kurtosis(normal[:, ::2])) < stats.kurtosis(points[:, ::2]) / 4)
    np.testing.assert_allclose(margins.restore(normal), points, atol=1e-10)
