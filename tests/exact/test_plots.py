import io

import numpy as np
import pytest

from stanchion.core.errors import InputError, LimitError
from stanchion.exact import conjugate


def test_curves_are_the_prior_the_likelihood_and_the_posterior():
    fit = conjugate.BetaBinomial(2, 2).update(9, 10)
    prior, likelihood, posterior = (line.get_data() for line in fit.plot().axes[0].lines)
    assert prior[1] == pytest.approx(6 * prior[0] * (1 - prior[0]))
    assert likelihood[1] == pytest.approx(110 * likelihood[0] ** 9 * (1 - likelihood[0]))
    assert posterior[1] == pytest.approx(fit.distribution.pdf(posterior[0]))


def test_profile_likelihoods():
    y = np.array([1.0, 2, 4, 7])
    (mean, height), (sd, sd_height) = (
        axes.lines[1].get_data() for axes in conjugate.NormalInverseGamma(0, 1, 2, 2).update(y).plot().axes
    )
    assert np.ptp(np.log(height) + 2 * np.log(((y - mean[:, None]) ** 2).sum(axis=1))) < 1e-9
    seen = sd_height > 1e-100
    assert np.ptp(np.log(sd_height[seen]) + 4 * np.log(sd[seen]) + 10.5 / sd[seen] ** 2) < 1e-9


@pytest.mark.parametrize(
    ("family", "curves"),
    [
        (conjugate.BetaBinomial(0.5, 0.5), [1]),
        (conjugate.GammaPoisson(0.001, 0.001).update([0, 0]), [3]),
        (conjugate.NormalInverseGamma(0, 0.01, 0.001, 0.001), [1, 1]),
        (conjugate.NormalInverseGamma(0, 1, 2, 2).update(3), [2, 2]),
        (conjugate.DirichletMultinomial([1, 1, 1]).update([3, 0, 10**9]), [3, 3, 3]),
    ],
)
def test_awkward_cases_draw(family, curves):
    figure = family.plot()
    figure.savefig(io.BytesIO(), dpi=30)
    assert [len(axes.lines) for axes in figure.axes] == curves


def test_many_elements_are_chosen_by_name():
    family = conjugate.DirichletMultinomial(np.ones(61))
    assert [axes.get_xlabel() for axes in family.plot("probability[7]").axes] == ["probability[7]"]
    with pytest.raises(LimitError, match="61 panels"):
        family.plot()
    with pytest.raises(InputError, match="no parameter"):
        family.plot("p")
