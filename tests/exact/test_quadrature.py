import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as some
from numpy import exp, log
from scipy import special, stats

from stanchion.core.budget import Budget, OutOfTimeError
from stanchion.core.errors import ComputationError, InputError
from stanchion.exact.marginals import scalar_marginals
from stanchion.exact.quadrature import quadrature

pytestmark = pytest.mark.filterwarnings("error")
LEVELS = np.linspace(0.001, 0.999, 99)
NORMAL = stats.norm()


class Formula:
    def __init__(self, formula, transform=None):
        self.formula, self.transform, self.dim = formula, transform, formula.__code__.co_argcount

    def log_density(self, points):
        logs = self.formula(*points.T)
        return np.where(np.isnan(logs), -np.inf, logs)

    def constrain(self, points):
        values = np.atleast_2d(self.transform(*points.T)) if self.transform else points.T
        return dict(zip("xy", values, strict=False))


def normal(x, mean=0, sd=1):
    return -(((x - mean) / sd) ** 2) / 2 - log(sd) - log(2 * np.pi) / 2


def mixed(*logs):
    return np.logaddexp.reduce(logs) - log(len(logs))


def beta_on_logit(a, b):
    def formula(u):
        p = special.expit(u)
        jacobian = special.log_expit(u) + special.log_expit(-u)
        return (a - 1) * log(p) + (b - 1) * np.log1p(-p) - special.betaln(a, b) + jacobian

    return Formula(formula, special.expit)


def unbounded(distribution):
    return Formula(lambda x: distribution.logpdf(x)), [distribution]


NORMALISED = {
    "normal": unbounded(NORMAL),
    "far away": unbounded(stats.norm(1e9)),
    "narrow": unbounded(stats.norm(3.3, 1e-9)),
    "wide": unbounded(stats.norm(3, 1e30)),
    "heavy": unbounded(stats.t(2.2)),
    "walls": unbounded(stats.uniform(100, 1)),
    "kink": unbounded(stats.laplace(0.3)),
    "pole": unbounded(stats.gamma(0.5)),
    "noisy": (Formula(lambda x: normal(x) + 1e-6 * np.sin(1e9 * x)), [NORMAL]),
    "moments in the far tail": (Formula(lambda u: normal(u, 0, 5), exp), [stats.lognorm(5)]),
    "decreasing transform": (Formula(lambda u: u - exp(u), lambda u: -exp(u)), [stats.weibull_max(1)]),
    "folded transform": (Formula(lambda u: normal(u), np.abs), [stats.halfnorm()]),
    "u-shaped": (beta_on_logit(0.5, 0.5), [stats.beta(0.5, 0.5)]),
    "far plane": (
        Formula(lambda x, y: normal(x, 1e9) + normal(y, -5e4, 1e-4)),
        [stats.norm(1e9), stats.norm(-5e4, 1e-4)],
    ),
    "ridge": (
        Formula(lambda x, y: normal(x, 50, 10) + normal(y, 2 * x + 7, 1e-4)),
        [stats.norm(50, 10), stats.norm(107, 20)],
    ),
    "banana": (Formula(lambda x, y: normal(x, 0, 3) + normal(y, x * x, 0.05)), [stats.norm(0, 3)]),
    "funnel": (Formula(lambda x, y: normal(x, 0, 3) + normal(y, 1.3, exp(x / 2))), [stats.norm(0, 3)]),
    "triangle": (
        Formula(lambda x, y: np.where((x > 0) & (y > 0) & (x + y < 1), log(2), -np.inf)),
        [stats.beta(1, 2)] * 2,
    ),
    "ordered": (
        Formula(lambda x, u: normal(x) + normal(x + exp(u)) + u + log(2), lambda x, u: [x, x + exp(u)]),
        [stats.skewnorm(-1), stats.skewnorm(1)],
    ),
    "sum along a thin ridge": (
        Formula(lambda x, y: normal(x) + normal(y, x, 1e-3), lambda x, y: [x, x + y]),
        [NORMAL, stats.norm(0, np.sqrt(4 + 1e-6))],
    ),
}


@pytest.mark.parametrize("case", NORMALISED)
def test_answers_lie_within_their_small_stated_errors(case):
    density, truths = NORMALISED[case]
    result = quadrature(density)
    assert abs(result.log_evidence.value) <= result.log_evidence.error < 1e-4
    for marginal, truth in zip(result.marginals.values(), truths, strict=False):
        x = truth.ppf(LEVELS)
        assert abs(marginal.mean() - truth.mean()) <= marginal.mean_error < 1e-4 * truth.std()
        assert abs(marginal.std() - truth.std()) <= marginal.std_error < 1e-4 * truth.std()
        assert np.abs(marginal.cdf(x) - truth.cdf(x)).max() <= marginal.cdf_error < 2e-4
        assert truth.cdf(marginal.ppf(LEVELS)) == pytest.approx(LEVELS, abs=2e-4)
        assert marginal.pdf(x) == pytest.approx(truth.pdf(x), rel=0.01, abs=0)


@pytest.mark.parametrize(
    "formula",
    [
        lambda x: mixed(stats.t.logpdf(x, 2), normal(x, 997.3), normal(x, -811, 0.5)),
        lambda x: mixed(*(normal(x, 1e6 + k, 0.01) for k in range(7))),
        lambda x: mixed(*(normal(x, 5.0 * k, 0.05) for k in range(-40, 40))),
        lambda x, y: normal(np.hypot(x - 100, y - 40), 5, 0.05) - log(10 * np.pi),
        lambda x, y: mixed(normal(x) + normal(y), normal(x, 900, 0.3) + normal(y, -700, 0.3)),
        lambda x, y: sum(mixed(*(normal(z, 4 * k, 0.2) for k in range(5))) for z in (x, y)),
        lambda x, y: mixed(*(normal(x, 1e4 + a, 0.01) + normal(y, 1e4 + b, 0.01) for a, b in np.ndindex(2, 3))),
        # The last mode is hidden in both marginals.
        lambda x, y: mixed(
            *(normal(x, a, sd) + normal(y, b, sd) for a, b, sd in [(0, 50, 1), (50, 0, 1), (50.3, 49, 0.1)])
        ),
    ],
)
def test_every_mode_is_found(formula):
    assert quadrature(Formula(formula)).log_evidence.value == pytest.approx(0, abs=1e-5)


@settings(max_examples=30, deadline=None, derandomize=True)
@given(some.lists(some.tuples(some.floats(-1e3, 1e3), some.floats(0.1, 10)), min_size=1, max_size=6))
def test_random_mixtures(peaks):
    means, sds = np.transpose(peaks)
    marginal = quadrature(Formula(lambda x: mixed(*(normal(x, *peak) for peak in peaks)))).marginal("x")
    assert marginal.cdf(means) == pytest.approx(NORMAL.cdf((means[:, None] - means) / sds).mean(axis=1), abs=1e-6)
    assert marginal.var() == pytest.approx(means.var() + np.mean(sds**2))


def test_hints_and_magnitudes_reveal_what_the_search_cannot_see():
    line = Formula(lambda x: mixed(stats.cauchy.logpdf(x), normal(x, 3e6, 800)))
    plane = Formula(lambda x, y: mixed(normal(x) + normal(y), normal(x, 7, 1e-5) + normal(y, 3, 1e-5)))
    for density, help in (
        (line, {"magnitudes": [2e6]}),
        (line, {"hints": 3.001e6}),
        (plane, {"hints": [7, 3]}),
    ):
        assert quadrature(density).log_evidence.value == pytest.approx(log(0.5), abs=1e-3)
        assert quadrature(density, **help).log_evidence.value == pytest.approx(0, abs=1e-5)


def test_a_faint_far_mode_counts_in_the_variance():
    density = Formula(lambda x: np.logaddexp(normal(x), normal(x, 1e9) + log(3e-18)))
    assert quadrature(density).marginal("x").var() == pytest.approx(4)


@pytest.mark.parametrize(
    ("density", "message"),
    [
        (Formula(lambda x: 0 * x), "improper"),
        (Formula(lambda x: -np.log1p(abs(x))), "improper"),
        (Formula(lambda x: special.log_expit(x)), "improper"),
        (Formula(lambda x: np.logaddexp(normal(x), -100)), "improper"),
        (Formula(lambda x: normal(x) - log(abs(x))), "improper"),
        (Formula(lambda u: u - log(exp(u)), exp), "improper"),
        (beta_on_logit(0.05, 0.05), "rounds onto"),
        (Formula(lambda x: normal(x, 1e9, 1e-9)), "too narrow"),
        (Formula(lambda x: normal(x) + np.sin(1e9 * x)), "did not converge"),
        (Formula(lambda x: x * np.nan), "no region"),
        (Formula(lambda x, y: x * np.nan), "no region"),
        (Formula(lambda x, y: normal(x)), "improper"),
        (Formula(lambda x, y: normal(y)), "improper"),
        (Formula(lambda x, y: normal(0.37 * x + y, 3)), "improper"),
        (Formula(lambda x, y: normal(x * y, 3)), "improper"),
        (Formula(lambda x, u: normal(x, 1, exp(u)), lambda x, u: [x, exp(u)]), "improper"),
    ],
)
def test_what_cannot_be_integrated_is_refused(density, message):
    with pytest.raises(ComputationError, match=message):
        quadrature(density, max_evaluations=1_000_000)


@pytest.mark.parametrize(
    ("density", "mean"),
    [
        (Formula(lambda x: stats.cauchy.logpdf(x)), np.nan),
        (Formula(lambda x: stats.t.logpdf(x, 2, 5)), 5),
        (Formula(lambda u: u - np.log1p(exp(u) ** 2), exp), np.nan),
        (Formula(lambda x, y: -1.5 * np.log1p(x * x + y * y)), np.nan),
    ],
)
def test_missing_moments_are_reported(density, mean):
    for marginal in quadrature(density).marginals.values():
        assert marginal.mean() == pytest.approx(mean, nan_ok=True)
        assert np.isnan(marginal.std())
        assert marginal.std_error == np.inf
        assert "does not exist" in marginal.notes[0]
        assert marginal.cdf_error < 1e-4


def test_expectations():
    line, plane = (
        quadrature(Formula(lambda x: normal(x))),
        quadrature(Formula(lambda x, y: normal(x) + normal(y, 1))),
    )
    for result, function, truth in [
        (line, lambda p: p["x"] > 1.234, NORMAL.sf(1.234)),
        (line, lambda p: exp(9 * p["x"]), exp(40.5)),
        (line, lambda p: log(abs(p["x"] - 0)), -(np.euler_gamma + log(2)) / 2),
        (plane, lambda p: p["y"] > p["x"], NORMAL.cdf(0.5**0.5)),
        (plane, lambda p: (p["x"] * p["y"]) ** 2, 2),
    ]:
        value, error = result.expect(function)
        assert abs(value - truth) <= error < 1e-3 * abs(truth)
    for function in (lambda p: exp(p["x"] ** 2)), (lambda p: 1 / p["x"]):
        with pytest.raises(ComputationError, match="not exist"):
            line.expect(function)
    with pytest.raises(InputError, match="NaN"):
        line.expect(lambda p: log(p["x"]))
    with pytest.raises(InputError, match="one number for each"):
        line.expect(lambda p: 1.0)


def test_summaries():
    result = quadrature(Formula(lambda x: mixed(normal(x, -9), normal(x, 9))))
    assert scalar_marginals("x", result) == {"x": result.marginal("x")}
    assert np.ravel(result.marginal("x").hdi()) == pytest.approx([-10.96, -7.04, 7.04, 10.96], abs=1e-3)
    assert result.summary(0.5).loc["x", ["sd", "lower", "upper"]].tolist() == pytest.approx([82**0.5, -9, 9])
    with pytest.raises(InputError, match="no parameter 'z'"):
        result.marginal("z")


def test_constant_elements_are_left_out_of_the_summary():
    assert list(quadrature(Formula(lambda u: normal(u), lambda u: [1 + 0 * u, u])).summary().index) == ["y"]


def test_a_budget_is_charged_for_every_integral_and_changes_no_answer():
    density, budget = Formula(lambda x: normal(x)), Budget.lasting(1e6)
    plain, result = quadrature(density), quadrature(density, budget=budget)
    assert result.log_evidence == plain.log_evidence
    assert budget.spent == result.evaluations == plain.evaluations
    assert result.expect(lambda p: p["x"] > 1) == plain.expect(lambda p: p["x"] > 1)
    assert budget.spent > result.evaluations


@pytest.mark.parametrize(
    "limits", [{"max_evaluations": 50}, {"budget": Budget(80, spent=30)}, {"max_evaluations": 50, "budget": Budget(80)}]
)
def test_the_tighter_limit_on_evaluations_holds(limits):
    with pytest.raises(ComputationError, match="in 50 evaluations"):
        quadrature(Formula(lambda x: normal(x)), **limits)


def test_a_deadline_stops_a_large_batch_and_later_expectations():
    budget, batches = Budget.lasting(1e6), []

    def slow(x):
        budget.deadline = 0
        batches.append(len(x))
        return normal(x)

    result = quadrature(Formula(lambda x: normal(x)), budget=budget)
    with pytest.raises(OutOfTimeError):
        quadrature(Formula(slow), budget=budget)
    assert batches == [128]
    with pytest.raises(OutOfTimeError):
        result.expect(lambda p: p["x"] > 1)


def test_bad_arguments():
    with pytest.raises(InputError, match="has 3"):
        quadrature(Formula(lambda x, y, z: x))
    with pytest.raises(InputError, match="hints must have shape"):
        quadrature(Formula(lambda x, y: x), hints=[1, 2, 3])
    with pytest.raises(InputError, match="has shape"):
        quadrature(Formula(lambda x: 1.0))
