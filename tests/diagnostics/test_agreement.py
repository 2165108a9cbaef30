import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as some
from scipy import signal, stats

from stanchion.diagnostics.agreement import STATISTICS, ExactMarginal, SampledMarginal, difference

LAWS = {
    "normal": stats.norm(3, 2),
    "lognormal": stats.lognorm(1.5),
    "cauchy": stats.cauchy(),
    "poisson": stats.poisson(3),
    "far from zero": stats.norm(1e9, 1),
}


def chains(seed, law=LAWS["normal"], correlation=0.5, length=1000):
    noise = np.random.default_rng(seed).standard_normal((4, length + 50))
    latent = signal.lfilter([np.sqrt(1 - correlation**2)], [1, -correlation], noise)[:, 50:]
    return law.ppf(stats.norm.cdf(latent))


def failing(first, second, share=1.0):
    found = difference(first, second)
    return {name for name, fails in zip(STATISTICS, np.abs(found.scores) > found.limits(share), strict=True) if fails}


@pytest.mark.parametrize("name", LAWS)
def test_right_draws_have_scores_no_wider_than_a_standard_normal(name):
    law = ExactMarginal(LAWS[name])
    samples = [SampledMarginal(chains(seed, LAWS[name])) for seed in range(80)]
    for others in [law] * 40, samples[40:]:
        scores = np.array([difference(a, b).scores for a, b in zip(samples, others, strict=False)])
        assert 0.6 < np.sqrt(np.mean(scores**2)) < 1.15
        assert np.abs(scores).max() < 4.5


def test_errors_follow_autocorrelation_and_a_control_that_ignores_it_fails():
    law, draws = ExactMarginal(LAWS["normal"]), [chains(seed, correlation=0.9) for seed in range(30)]
    assert sum(bool(failing(SampledMarginal(x), law)) for x in draws) <= 1
    assert sum(bool(failing(SampledMarginal(x, lambda g: np.full(g.shape[2], 4000.0)), law)) for x in draws) > 15


def test_each_fault_fails_its_own_statistics():
    x, other = chains(1), SampledMarginal(chains(2, length=4000))
    assert "mean" in (shifted := failing(SampledMarginal(x + 0.6), other)) and not shifted & {"sd", "abs_dev"}
    assert {"sd", "abs_dev"} <= (wide := failing(SampledMarginal(3 + 1.3 * (x - 3)), other)) and "mean" not in wide
    same_moments = SampledMarginal(chains(1, stats.expon(1, 2)))
    assert {"5%", "50%"} <= (skewed := failing(same_moments, other)) and "mean" not in skewed


def test_scores_are_differences_in_standard_errors_with_the_sign_of_the_difference():
    x = chains(1, correlation=0) + 0.5
    found = difference(SampledMarginal(x), ExactMarginal(LAWS["normal"]))
    assert found.scores[0] == pytest.approx((x.mean() - 3) / (2 / np.sqrt(4000)), rel=0.1)
    assert (found.scores[3:] > 0).all()


def test_the_stated_resolution_is_caught_about_nine_times_in_ten():
    law = ExactMarginal(LAWS["normal"])
    shift, _ = difference(SampledMarginal(chains(0)), law).resolution(0.1)
    caught = [
        np.mean(["mean" in failing(SampledMarginal(chains(seed) + 2 * size), law, 0.1) for seed in range(100)])
        for size in (shift, shift / 2)
    ]
    assert 0.8 < caught[0] < 0.99 and caught[1] < 0.4


def test_two_exact_answers_may_differ_by_rounding_and_no_more():
    exact = ExactMarginal(stats.norm(174, np.sqrt(80)))
    assert not failing(ExactMarginal(stats.norm(174, 8.944)), exact)
    assert failing(ExactMarginal(stats.norm(174.5, 8.944)), exact)


def test_numerical_error_widens_the_tolerance():
    rough = stats.norm(3.3, 2)
    assert failing(SampledMarginal(chains(1)), ExactMarginal(rough))
    rough.cdf_error, rough.mean_error = 0.06, 0.3
    assert not failing(SampledMarginal(chains(1)), ExactMarginal(rough))


def test_constants_agree_only_with_themselves():
    ones = np.ones((4, 100))
    assert not failing(SampledMarginal(ones), SampledMarginal(ones - 2e-16))
    assert not failing(SampledMarginal(0 * ones), SampledMarginal(0 * ones))
    assert failing(SampledMarginal(ones), SampledMarginal(2 * ones))


@settings(max_examples=20)
@given(some.floats(-1e6, 1e6), some.integers(-100, 100))
def test_scores_do_not_depend_on_units(offset, exponent):
    a, b = chains(1, length=200), chains(2, length=200)
    moved = difference(*(SampledMarginal((x + offset) * 10.0**exponent) for x in (a, b)))
    assert moved.scores == pytest.approx(difference(SampledMarginal(a), SampledMarginal(b)).scores, abs=1e-4)
