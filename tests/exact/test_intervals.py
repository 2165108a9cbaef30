import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as some
from scipy import stats

from stanchion.exact.distributions import MixtureDistribution
from stanchion.exact.intervals import highest_density


@settings(max_examples=25, deadline=None, derandomize=True)
@given(some.floats(1.5, 1e5), some.floats(1.5, 1e5), some.floats(0.05, 0.999))
def test_region_has_its_probability_and_equal_heights(a, b, probability):
    beta = stats.beta(a, b)
    [(low, high)] = highest_density(beta, probability)
    assert beta.cdf(high) - beta.cdf(low) == pytest.approx(probability, abs=1e-6)
    assert beta.pdf(low) == pytest.approx(beta.pdf(high), rel=1e-4)


@pytest.mark.parametrize(
    ("marginal", "expected"),
    [
        (stats.expon(), [(0, np.log(10))]),
        (stats.beta(3, 1), [(0.1 ** (1 / 3), 1)]),
        (stats.beta(1, 1), [(0.05, 0.95)]),
        (stats.beta(0.5, 0.5), [(0, np.sin(0.225 * np.pi) ** 2), (np.cos(0.225 * np.pi) ** 2, 1)]),
        (stats.gamma(0.01), [(0, stats.gamma(0.01).ppf(0.9))]),
        (
            MixtureDistribution([stats.norm(0, 1e-3), stats.norm(1e3, 1e-3)], np.array([0.5, 0.5])),
            [stats.norm(centre, 1e-3).interval(0.9) for centre in (0, 1e3)],
        ),
    ],
)
def test_edges_flats_and_several_peaks(marginal, expected):
    assert np.array(highest_density(marginal, 0.9)) == pytest.approx(np.array(expected), rel=1e-6)
