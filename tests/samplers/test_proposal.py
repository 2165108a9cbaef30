import numpy as np
from scipy import stats

from stanchion.samplers.kernels import State
from stanchion.samplers.mixture import StudentMixture
from stanchion.samplers.proposal import FittedProposal, improved, refit
from stanchion.samplers.transforms import Shears


def unit(dim):
    return StudentMixture(np.ones(1), np.zeros((1, dim)), np.eye(dim)[None], np.array([30.0]))


def test_em_finds_the_centre_scale_and_tails():
    shape = np.array([[4, 1.5], [1.5, 1]])
    points = stats.multivariate_t([1, -2], shape, df=3).rvs(20_000, random_state=1)
    fitted = refit(refit(unit(2), points, 1, iterations=6), points, 1, iterations=6)
    assert fitted.dofs[0] == 3
    np.testing.assert_allclose(fitted.means[0], [1, -2], atol=0.06)
    np.testing.assert_allclose(fitted.factors[0] @ fitted.factors[0].T, shape, rtol=0.08)


def test_a_mode_that_no_chain_visited_stays_in_the_proposal():
    two = StudentMixture(np.full(2, 0.5), np.array([[0.0], [50]]), np.ones((2, 1, 1)), np.full(2, 30.0))
    points = np.random.default_rng(1).standard_normal((2000, 1))
    shape, gain = improved(
        FittedProposal(Shears(), two), points, 2000, State(two.means, np.array([0, -7])), struggling=True
    )
    assert gain > 0.5
    assert shape.log_density(two.means)[1] > -6
