import numpy as np
import pytest
from scipy import stats

from stanchion import integrate
from stanchion.core.errors import InputError
from stanchion.core.estimate import Estimate

SQUARE = [(-1, 1), (-1, 1)]


def in_circle(x):
    return np.sum(x**2, axis=-1) < 1


def test_errors_are_calibrated_on_the_area_of_a_circle():
    estimates = [integrate(in_circle, SQUARE, draws=2000, vectorized=True, seed=seed) for seed in range(300)]
    scores = np.array([(estimate.value - np.pi) / estimate.mcse for estimate in estimates])
    assert stats.kstest(scores, "norm").pvalue > 0.001


def test_scalar_and_vectorised_agree():
    assert integrate(in_circle, SQUARE, draws=500, seed=1) == integrate(
        in_circle, SQUARE, draws=500, vectorized=True, seed=1
    )


def test_fifteen_hits_of_twenty():
    estimate = integrate(lambda k: k < 15, lambda rng, n: np.arange(n), draws=20)
    assert (estimate.value, estimate.mcse) == pytest.approx((0.75, np.sqrt(0.75 * 0.25 / 19)))


def test_batches_merge_without_cancelling():
    estimate = integrate(lambda x: x, stats.norm(1e9, 2), draws=250_001, vectorized=True, seed=1)
    assert estimate.mcse == pytest.approx(2 / 500, rel=0.01) and abs(estimate.value - 1e9) < 4 * estimate.mcse


def test_an_interval():
    estimate = integrate(np.sin, (0, np.pi), vectorized=True, seed=1)
    assert abs(estimate.value - 2) < 4 * estimate.mcse


def test_repr_shows_the_digits_that_matter():
    assert repr(Estimate(0.7853981, 0.001298)) == "Estimate(value=0.7854, mcse=0.0013)"
    assert repr(Estimate(1e9 + 0.25, 0.5)) == "Estimate(value=1000000000.25, mcse=0.5)"
    assert "mcse=nan" in repr(Estimate(1.0, np.nan))


@pytest.mark.parametrize(
    ("function", "over", "message"),
    [
        (lambda x: np.nan, (0, 1), "is nan at"),
        (lambda x: x, SQUARE, "one number for each point"),
        (abs, (0, np.inf), "must be finite"),
        (abs, (0, 1, 2), "pair"),
        (abs, lambda rng, n: rng.random(), "returned shape"),
    ],
)
def test_refusals(function, over, message):
    with pytest.raises(InputError, match=message):
        integrate(function, over, draws=10, seed=1)
