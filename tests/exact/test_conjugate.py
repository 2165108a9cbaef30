import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as some
from scipy import integrate, optimize, special, stats

from stanchion.core.errors import ComputationError, InputError
from stanchion.exact.conjugate import (
    BetaBinomial,
    DirichletMultinomial,
    GammaExponential,
    GammaPoisson,
    LinearRegression,
    Mixture,
    NormalInverseGamma,
    NormalNormal,
)

approx = pytest.approx
RNG = np.random.default_rng(1)
X = np.column_stack([np.ones(12), RNG.normal(size=(12, 2))])
Y = X @ [1, 2, -1] + RNG.normal(size=12)
PRECISION = np.array([[2, 0.5, 0], [0.5, 1, 0], [0, 0, 0.3]])
COUNTS = RNG.poisson(3, 12)
TWO_PEAKS = Mixture([NormalNormal(165, 1, 7), NormalNormal(178, 1, 7)])

CASES = {
    "binomial": (BetaBinomial(2, 3), (COUNTS, COUNTS + 4)),
    "poisson": (GammaPoisson(3, 4), (COUNTS, np.abs(Y))),
    "exponential": (GammaExponential(3, 4), (np.abs(Y),)),
    "normal": (NormalNormal(1, 2, 3), (Y,)),
    "variance": (NormalInverseGamma(1, 2, 3, 4), (Y,)),
    "dirichlet": (DirichletMultinomial([1, 2, 3]), (RNG.poisson(2, (12, 3)),)),
    "regression": (LinearRegression([0, 1, 0], PRECISION, 3, 4), (X, Y)),
    "mixture": (TWO_PEAKS, (Y + 171,)),
    "joint mixture": (Mixture([LinearRegression([k, 1, 0], 1, 3, 4) for k in (0, 2)]), (X, Y)),
}


def flat(summary):
    parts = summary.values() if isinstance(summary, dict) else [summary]
    return np.concatenate([np.ravel(part) for part in parts])


def test_coin_examples():
    assert BetaBinomial(2, 2).update(successes=9, trials=10).distribution.args == (11, 3)
    heads = BetaBinomial(2, 2).update(3, 3)
    assert (heads.alpha, heads.beta, heads.mode(), heads.mle()) == (5, 2, 0.8, 1)
    assert np.exp(heads.log_evidence) == approx(1 / 5)
    book = BetaBinomial(3, 13).update(5, 10)
    assert (book.mean(), book.mode(), book.std()) == approx((0.3076923, 0.2916667, 0.08882312))


def test_normal_examples():
    height = NormalNormal(190, 20, known_sd=10).update(170).distribution
    assert (height.mean(), height.std()) == approx((174, 8.944), abs=5e-4)
    book = NormalNormal(3.8, 1.12, known_sd=5.8).update(mean=3.35, n=8)
    assert (book.mean(), book.std()) == approx((3.696604, 0.9829435))


def test_poisson_example():
    for book in GammaPoisson(3, 4).update(7, exposure=12), GammaPoisson(3, 4).update([1] * 7 + [0] * 5):
        assert (book.shape, book.rate, book.mean(), book.std()) == approx((10, 16, 0.625, 0.1976424))


def test_ab_example():
    a, b = (BetaBinomial(2, 18).update(wins, 1000).distribution for wins in (120, 145))
    assert b.expect(a.cdf) == approx(0.9494, abs=5e-5)


@pytest.mark.parametrize("case", CASES)
@settings(max_examples=8, deadline=None, derandomize=True)
@given(cuts=some.lists(some.integers(0, 12), max_size=4))
def test_sequential_updates_equal_one_batch(case, cuts):
    prior, data = CASES[case]
    batch, stepwise = prior.update(*data), prior
    for rows in np.split(np.arange(12), sorted(cuts)):
        stepwise = stepwise.update(*(column[rows] for column in data))
    assert stepwise.log_evidence == approx(batch.log_evidence, rel=1e-12)
    for summary in ("mean", "std", "mle"):
        assert flat(getattr(stepwise, summary)()) == approx(flat(getattr(batch, summary)()), rel=1e-10)
    assert stepwise.prior is prior
    assert prior.log_evidence == approx(0)


@pytest.mark.parametrize("case", CASES)
def test_a_posterior_serves_as_a_prior_and_survives_pickling(case):
    prior, data = CASES[case]
    posterior = pickle.loads(pickle.dumps(prior.update(*data)))
    fresh = posterior.as_prior()
    assert fresh.log_evidence == approx(0)
    assert flat(fresh.update(*data).std()) == approx(flat(posterior.update(*data).std()))
    assert flat(posterior.interval(0.5)).size == flat(posterior.hdi(0.1)).size == 2 * flat(posterior.mode()).size
    assert repr(posterior).startswith(f"<{type(prior).__name__}")


@pytest.mark.parametrize(
    ("posterior", "likelihood", "limits", "new", "sampling"),
    [
        (BetaBinomial(2, 3).update(4, 9), lambda p: stats.binom.pmf(4, 9, p), (0, 1), 1, lambda p: p),
        (
            GammaPoisson(3, 4).update([2, 5], exposure=[1, 3]),
            lambda r: stats.poisson.pmf([2, 5], [r, 3 * r]).prod(),
            (0, 15),
            2,
            lambda r: stats.poisson.pmf(2, r),
        ),
        (
            GammaExponential(3, 4).update([0.5, 2], censored=[1]),
            lambda r: r**2 * np.exp(-3.5 * r),
            (0, 15),
            0.7,
            lambda r: r * np.exp(-0.7 * r),
        ),
        (
            NormalNormal(1, 2, 3).update([0, 4]),
            lambda m: stats.norm.pdf([0, 4], m, 3).prod(),
            (-15, 15),
            2,
            lambda m: stats.norm.pdf(2, m, 3),
        ),
        (
            Mixture([BetaBinomial(20, 2), BetaBinomial(3, 9)], [3, 1]).update(4, 9),
            lambda p: stats.binom.pmf(4, 9, p),
            (0, 1),
            1,
            lambda p: p,
        ),
    ],
)
def test_scalar_families_obey_bayes_rule(posterior, likelihood, limits, new, sampling):
    x = np.linspace(*limits, 1001)
    joint = posterior.prior.distribution.pdf(x) * [likelihood(value) for value in x]
    evidence = integrate.simpson(joint, x=x)
    assert posterior.log_evidence == approx(np.log(evidence), abs=1e-7)
    assert posterior.distribution.pdf(x) == approx(joint / evidence, abs=1e-6)
    assert posterior.mode() == approx(x[joint.argmax()], abs=x[1] - x[0])
    best = optimize.minimize_scalar(lambda value: -np.log(likelihood(value)), bounds=limits).x
    assert posterior.mle() == approx(best, abs=1e-4)
    predictive = posterior.predictive()
    chance = predictive.pmf(new) if isinstance(new, int) and limits[0] == 0 else predictive.pdf(new)
    assert chance == approx(integrate.simpson(joint * sampling(x), x=x) / evidence)


def test_regression_matches_the_normal_equations():
    mean = np.array([0, 1, 0])
    fit = LinearRegression(mean, PRECISION, 3, 4).update(pd.DataFrame(X), pd.Series(Y))
    precision = PRECISION + X.T @ X
    centre = np.linalg.solve(precision, PRECISION @ mean + X.T @ Y)
    scale = 4 + (Y @ Y + mean @ PRECISION @ mean - centre @ precision @ centre) / 2
    assert fit.relative_precision == approx(precision)
    assert fit.mean()["coefficients"] == approx(centre)
    assert fit.mean()["variance"] == approx(scale / 8)
    assert fit.mode()["variance"] == approx(scale / 11.5)
    assert fit.std()["coefficients"] ** 2 == approx(np.diag(np.linalg.inv(precision)) * scale / 8)
    assert fit.distribution.shape == approx(np.linalg.inv(precision) * scale / 9)
    marginal = stats.multivariate_t(X @ mean, 4 / 3 * (np.eye(12) + X @ np.linalg.inv(PRECISION) @ X.T), df=6)
    assert fit.log_evidence == approx(marginal.logpdf(Y))
    best, squares, *_ = np.linalg.lstsq(X, Y)
    assert flat(fit.mle()) == approx([*best, np.sqrt(squares[0] / 12), squares[0] / 12])
    row = [1, 0.3, 2]
    assert fit.predictive(row).logpdf(0.4) == approx(fit.update(row, 0.4).log_evidence - fit.log_evidence)


def test_unknown_variance_obeys_bayes_rule():
    prior = NormalInverseGamma(1, 2, 3, 4)
    fit = prior.update(Y)
    joint = prior.distribution.logpdf(0.5, 2) + stats.norm.logpdf(Y, 0.5, np.sqrt(2)).sum()
    assert fit.distribution.logpdf(0.5, 2) == approx(joint - fit.log_evidence)
    assert prior.update(mean=Y.mean(), sd=Y.std(ddof=1), n=12).log_evidence == approx(fit.log_evidence)
    assert fit.predictive().logpdf(3) == approx(fit.update(3).log_evidence - fit.log_evidence)
    assert fit.marginal("sd").cdf(2) == approx(fit.marginal("variance").cdf(4))
    assert fit.mean()["sd"] == approx(fit.marginal("variance").expect(np.sqrt))
    assert NormalInverseGamma(0, 1, 0.3, 1).mean()["sd"] == np.inf
    assert not np.isfinite(NormalInverseGamma(0, 1, 0.8, 1).std()["sd"])


def test_dirichlet():
    fit = DirichletMultinomial([1, 2, 3]).update([4, 0, 2])
    assert fit.log_evidence == approx(stats.dirichlet_multinomial([1, 2, 3], 6).logpmf([4, 0, 2]))
    assert fit.mean() == approx(fit.distribution.mean())
    assert fit.std() ** 2 == approx(fit.distribution.var())
    assert fit.mode() == approx(np.array([4, 1, 4]) / 9)
    assert fit.predictive(12).mean() == approx([5, 2, 5])
    assert fit.interval(0.9)[1] == approx(stats.beta(2, 10).interval(0.9))


def test_huge_counts_and_offsets_keep_their_precision():
    for trials in 10**9, 10**15:
        assert BetaBinomial(1, 1).update(trials // 3, trials).log_evidence == approx(-np.log(trials + 1), abs=1e-9)
    mixed = Mixture([BetaBinomial(2, 8), BetaBinomial(8, 2)]).update(4 * 10**8, 10**9)
    assert mixed.weights == approx(special.softmax(stats.beta.logpdf(0.4, [2, 8], [8, 2])))
    assert (mixed.hdi()[0] - np.float64(0.4)) / mixed.std() == approx([-1.96, 1.96], abs=1e-3)
    assert GammaPoisson(1, 1e-9).update(10**9).log_evidence == approx(np.log(1e-9) - 1, abs=1e-4)
    for family in (lambda at: NormalNormal(at, 2, 3)), (lambda at: NormalInverseGamma(at, 2, 3, 4)):
        near, far = (family(at).update(Y[:5] + at).update(Y[5:] + at) for at in (0, 1e9))
        assert far.log_evidence == approx(near.log_evidence, abs=1e-5)


def test_two_peaked_prior():
    fit = TWO_PEAKS.update([168, 171, 174.5])
    assert fit.distribution.cdf(171.5) == approx(0.5622, abs=5e-5)
    assert fit.mode() == approx(fit.components[0].mean())
    assert len(fit.hdi()) == 2
    assert TWO_PEAKS.update(mean=170, n=10**7).update(mean=173.1, n=10**7).weights[1] > 0.5


def test_mixtures_nest_and_take_posteriors_as_components():
    history = BetaBinomial(1, 1).update(30, 100)
    nested = Mixture([Mixture([history, BetaBinomial(1, 1)], [3, 1]), BetaBinomial(5, 1)]).update(4, 9)
    plain = Mixture([BetaBinomial(31, 71), BetaBinomial(1, 1), BetaBinomial(5, 1)], [3, 1, 4]).update(4, 9)
    assert nested.weights == approx(plain.weights)
    assert nested.log_evidence == approx(plain.log_evidence)


def test_joint_mode_of_a_mixture():
    normal = Mixture([NormalInverseGamma(0, 2, 5, 4), NormalInverseGamma(0.8, 3, 4, 5)])
    best = optimize.fmin(lambda p: -normal.distribution.logpdf(*p), [0.3, 0.8], xtol=1e-8, disp=False)
    assert [normal.mode()["mean"], normal.mode()["variance"]] == approx(best, abs=1e-5)
    shares = Mixture([DirichletMultinomial([4, 5, 6]), DirichletMultinomial([6, 4, 4])])
    best = optimize.fmin(lambda p: -shares.distribution.logpdf(p), [0.3, 0.3], xtol=1e-8, disp=False)
    assert shares.mode()[:2] == approx(best, abs=1e-5)


def test_modes_on_the_edge():
    assert [BetaBinomial(*prior).mode() for prior in [(0.5, 3), (1, 3), (3, 0.5), (1, 0.5)]] == [0, 0, 1, 1]
    assert GammaPoisson(0.5, 1).mode() == 0
    assert Mixture([BetaBinomial(0.5, 3), BetaBinomial(9, 2)]).mode() == approx(0, abs=1e-20)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: BetaBinomial(0, 1), "prior_alpha must be positive"),
        (lambda: BetaBinomial("2", 1), "prior_alpha must be numeric"),
        (lambda: BetaBinomial(1, 1).update(11, 10), "11 successes cannot come from 10"),
        (lambda: BetaBinomial(1, 1).update([1, 2], [3, 4, 5]), "trials has 3 values"),
        (lambda: BetaBinomial(1, 1).interval(95), "between 0 and 1"),
        (lambda: GammaPoisson(1, 1).update([1, 1.5]), "a count, but is 1.5 at position 2"),
        (lambda: GammaExponential(1, 1).update([-1]), "non-negative"),
        (lambda: NormalNormal(0, 1, 1).update([1, None]), "finite, but is nan at position 2"),
        (lambda: NormalNormal(0, 1, 1).update(pd.Series([1, pd.NA], dtype=object)), "nothing missing"),
        (lambda: NormalNormal(0, 1, 1).update(mean=3), "either the values"),
        (lambda: NormalInverseGamma(0, 1, 1, 1).marginal("sigma"), "no parameter 'sigma'"),
        (lambda: DirichletMultinomial([1, 1]).update([1, 2, 3]), "each of 2 categories"),
        (lambda: LinearRegression([0, 0], [[1, 2], [2, 1]], 1, 1), "positive definite"),
        (lambda: LinearRegression([0, 0], [[1, 0.2], [0, 1]], 1, 1), "symmetric"),
        (lambda: LinearRegression([0, 0], 1, 1, 1).update(X, Y), "each of 2 coefficients"),
        (lambda: Mixture([BetaBinomial(1, 1), GammaPoisson(1, 1)]), "same model"),
        (lambda: Mixture([NormalNormal(0, 1, 1), NormalNormal(0, 1, 2)]), "known_sd"),
        (lambda: Mixture([BetaBinomial(1, 1)], [1, 1]), "each of 1 components"),
    ],
)
def test_bad_input_names_the_cause(call, message):
    with pytest.raises(InputError, match=message):
        call()


@pytest.mark.parametrize(
    "call",
    [
        BetaBinomial(1, 1).mle,
        BetaBinomial(1, 1).mode,
        BetaBinomial(0.5, 0.5).mode,
        GammaExponential(1, 1).update([0]).mle,
        LinearRegression([0, 0], 1, 1, 1).update(np.ones((12, 2)), Y).mle,
    ],
)
def test_what_does_not_exist_is_refused(call):
    with pytest.raises(ComputationError, match=r"no (single )?m"):
        call()
