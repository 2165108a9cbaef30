import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as some
from scipy import stats

from stanchion.exact.distributions import MixtureDistribution
from stanchion.reporting.smoothing import density, histogram, pieces


def mixture(*parts):
    return MixtureDistribution(parts, np.full(len(parts), 1 / len(parts)))


SHAPES = {
    "normal": stats.norm(1e9, 1),
    "bounded": stats.beta(11, 3),
    "abrupt": stats.expon(),
    "flat": stats.uniform(),
    "heavy": stats.cauchy(),
    "far": mixture(stats.norm(0, 1), stats.norm(1000, 1)),
    "spike": mixture(stats.norm(0, 0.05), stats.norm(1, 2)),
}


def distance(x, heights, exact):
    """The mean relative error under the exact density, which is their L1 distance."""
    points = exact.ppf(np.linspace(0.0005, 0.9995, 1000))
    return np.abs(np.interp(points, x, heights, 0, 0) / exact.pdf(points) - 1).mean()


@pytest.mark.parametrize("exact", SHAPES.values(), ids=SHAPES)
def test_the_density_is_close_to_the_exact_one(exact):
    assert distance(*density(pieces(exact.rvs(4000, random_state=1))), exact) < (
        0.15 if exact in (SHAPES["heavy"], SHAPES["spike"]) else 0.1
    )


@pytest.mark.parametrize("name", ["far", "spike"])
def test_one_bandwidth_for_all_draws_would_not_be(name):
    draws = SHAPES[name].rvs(4000, random_state=1)
    x = np.linspace(draws.min(), draws.max(), 3000)
    assert distance(x, stats.gaussian_kde(draws)(x), SHAPES[name]) > 0.3


def test_only_an_empty_valley_cuts():
    for seed in range(20):
        counts = {name: len(pieces(exact.rvs(4000, random_state=seed))) for name, exact in SHAPES.items()}
        assert counts == dict.fromkeys(SHAPES, 1) | {"far": 2}


def test_whole_numbers_get_bins_of_equal_count():
    heights, edges = histogram(pieces(np.tile(np.arange(100), 50)), bins=25)
    np.testing.assert_allclose(heights, 0.01)
    assert edges[0] == -0.5


@given(some.lists(some.floats(-1e100, 1e100).filter(lambda x: abs(x) > 1e-100), min_size=1, max_size=80))
def test_any_draws_give_finite_heights(values):
    parts = pieces(np.array(values))
    assert sum(map(len, parts)) == len(values)
    heights, edges = histogram(parts)
    assert 0.49 < heights @ np.diff(edges) < 1.001
    assert (density(parts)[1] >= 0).all()
