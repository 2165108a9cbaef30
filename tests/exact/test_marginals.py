import numpy as np
import pytest
from scipy import stats

from stanchion.core.errors import InputError
from stanchion.exact import conjugate
from stanchion.exact.marginals import scalar_marginals

NORMAL = conjugate.NormalInverseGamma(1, 2, 3, 4)
SHARES = [conjugate.DirichletMultinomial(counts) for counts in ([1, 3], [3, 1])]


@pytest.mark.parametrize(
    ("exact", "means"),
    [
        (conjugate.BetaBinomial(1, 3), {"x": 0.25}),
        (NORMAL.marginal("variance"), {"x": 2}),
        (stats.gamma(2, scale=3), {"x": 6}),
        (stats.norm([1, 2], scale=3), {"x[1]": 1, "x[2]": 2}),
        (stats.norm(5, [1, 2]), {"x[1]": 5, "x[2]": 5}),
        (stats.norm([[1, 2], [3, 4]]), {"x[1,1]": 1, "x[1,2]": 2, "x[2,1]": 3, "x[2,2]": 4}),
        (stats.dirichlet([1, 3]), {"x[1]": 0.25, "x[2]": 0.75}),
        (stats.multivariate_normal([1, 2], [[4, 1], [1, 9]]), {"x[1]": 1, "x[2]": 2}),
        (stats.multivariate_t([1, 2], [[4, 1], [1, 9]], df=9), {"x[1]": 1, "x[2]": 2}),
        (stats.Normal(mu=[1, 2], sigma=3), {"x[1]": 1, "x[2]": 2}),
        (stats.Normal(mu=1, sigma=3), {"x": 1}),
        ([stats.norm(1), conjugate.GammaPoisson(4, 2)], {"x[1]": 1, "x[2]": 2}),
        (conjugate.Mixture(SHARES, [1, 3]), {"x[1]": 0.625, "x[2]": 0.375}),
    ],
)
def test_every_kind_of_answer_gives_consistent_scalars(exact, means):
    marginals = scalar_marginals("x", exact)
    assert {name: part.mean() for name, part in marginals.items()} == pytest.approx(means)
    for part in marginals.values():
        x, step = part.ppf(np.array([0.2, 0.7])), 1e-6 * part.std()
        assert part.cdf(x) == pytest.approx([0.2, 0.7])
        assert part.pdf(x) == pytest.approx((part.cdf(x + step) - part.cdf(x)) / step, rel=1e-4)


def test_shapes_and_names():
    assert list(scalar_marginals("x", stats.norm(), (2,))) == ["x[1]", "x[2]"]
    assert list(scalar_marginals("x", stats.norm([3]), ())) == ["x"]
    assert scalar_marginals("variance", NORMAL)["variance"].mean() == 2
    assert scalar_marginals("x", stats.multivariate_normal([1, 2], [[4, 1], [1, 9]]))["x[2]"].std() == 3


@pytest.mark.parametrize(
    ("exact", "message"),
    [
        (0.5, "must be a conjugate family"),
        (np.zeros(3), "must be a conjugate family"),
        (conjugate.BetaBinomial, "must be a conjugate family"),
        (stats.beta, "needs its parameters"),
        (stats.beta(-1, 2), "invalid parameters"),
        (stats.poisson(2), "discrete"),
        (NORMAL, "several parameters"),
        (stats.norm([1, 2]), r"shape \(3,\)"),
    ],
)
def test_other_things_are_refused(exact, message):
    with pytest.raises(InputError, match=message):
        scalar_marginals("x", exact, (3,))
