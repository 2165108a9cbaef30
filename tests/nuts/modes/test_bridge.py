import numpy as np
import pytest
from scipy import stats

from stanchion.nuts.modes.bridge import fit_student, log_mass
from stanchion.nuts.modes.laplace import Peak


@pytest.mark.parametrize("target", [stats.t(3), stats.gumbel_r(), stats.laplace()])
def test_bridge_sampling_recovers_a_known_mass(target):
    rng = np.random.default_rng(3)
    draws = target.rvs((3000, 4), random_state=rng)

    def density(points):
        return 7 + target.logpdf(points).sum(axis=1)

    proposal = fit_student(draws[:1000], Peak(np.zeros(4), 0.0, np.eye(4)))
    estimate, error = log_mass(density, draws[1000:], density(draws[1000:]), proposal, rng)
    assert abs(estimate - 7) < 4 * error < 0.1
    narrow = 0.5 * draws
    proposal = fit_student(narrow, proposal.shape)
    assert abs(log_mass(density, narrow, density(narrow), proposal, rng)[0] - 7) > 4 * error
