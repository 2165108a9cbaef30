"""`compare` ranks only densities of the same data in the same units."""

from functools import cache

import numpy as np
import pytest

import stanchion as st
from stanchion.core.errors import InputError

pytestmark = [
    pytest.mark.filterwarnings("ignore::stanchion.FitWarning"),
    pytest.mark.filterwarnings("ignore:Estimated shape"),
]

RNG = np.random.default_rng(0)
DATA = {"y": np.exp(3 + RNG.normal(size=30)), "k": RNG.poisson(20, 30), "w": RNG.uniform(1, 2, 30)}
PROGRAM = """
functions {
  real of_log_lpdf(real v, real m, real s) { return normal_lpdf(log(v) | m, s); }
  real wrapped_lpdf(real v, real m, real s) { return lognormal_lpdf(v | m, s); }
  real by_hand(real v, real m, real s) { return -square((v - m) / s) / 2 - log(s) - log(2 * pi()) / 2; }
  vector shrunk(vector v) { return 0.01 * v; }
}
data { int N; vector[N] y; array[N] int k; vector[N] w; real unit; }
transformed data { %s }
parameters { real m; real<lower=0> s; }
model { %s; }
generated quantities { vector[N] log_lik; for (n in 1:N) { %s; } }
"""
PLAIN = "log_lik[n] = lognormal_lpdf(y[n] | m, s)"

# Transformed data, the start of the log likelihood, and the log Jacobian that it lacks.
RESCALED = [
    ("", "log_lik[n] = normal_lpdf(log(y[n]) | m, s)", "- log(y[n])"),
    ("", "real z = log(y[n]); log_lik[n] = normal_lpdf(z | m, s)", "- z"),
    ("vector[N] z = log(y);", "log_lik[n] = normal_lpdf(z[n] | m, s); log_lik[n] += 0", "- z[n]"),
    ("vector[N] z = y; z /= 100;", "log_lik[n] = lognormal_lpdf(z[n] | m - log(100), s)", "- log(100)"),
    ("vector[N] z = shrunk(y);", "log_lik[n] = lognormal_lpdf(z[n] | m - log(100), s)", "+ log(0.01)"),
    ("", "log_lik[n] = lognormal_lpdf(y[n] / unit | m - log(unit), s)", "- log(unit)"),
    ("", "log_lik[n] = lognormal_lpdf(y[n] + y[n] | m + log(2), s)", "+ log(2)"),
    ("real c = sd(y);", "log_lik[n] = lognormal_lpdf(y[n] / c | m - log(c), s)", "- log(c)"),
    ("", "log_lik[n] = std_normal_lpdf((log(y[n]) - m) / s) - log(y[n])", "- log(s)"),
    ("", "log_lik[n] = normal_lpdf(log10(y[n]) | m / log(10), s / log(10)) - log(y[n])", "- log(log(10))"),
    ("", "log_lik[n] = normal_lpdf(m | log(y[n]), s)", "- log(y[n])"),
    ("", "log_lik[n] = of_log_lpdf(y[n] | m, s)", "- log(y[n])"),
    ("", "log_lik[n] = by_hand(log(y[n]), m, s)", "- log(y[n])"),
    ("", "log_lik[n] = lognormal_lpdf(y[n] | m, s) + log(y[n])", "- log(y[n])"),
    ("", "real p = normal_lpdf(log(y[n]) | m, s); log_lik[n] = log_mix(0.3, p, p)", "- log(y[n])"),
]


@cache
def fitted(score, data="", model="y ~ lognormal(m, s)", unit=100, engine="embedded"):
    model = st.Model.from_code(PROGRAM % (data, model, score), engine)
    return model.sample(DATA | {"unit": unit}, seed=1, chains=2, warmup=100, draws=100, survey=False)


def gap(one, other):
    return np.ptp(st.compare({"a": one, "b": other})["elpd"])


@pytest.mark.parametrize(("data", "score", "jacobian"), RESCALED)
def test_other_units_are_refused_until_the_jacobian_is_added(data, score, jacobian):
    with pytest.raises(InputError, match=r"log_lik of 'b', from `.*` \(program, line \d+\).*Jacobian"):
        gap(fitted(PLAIN), fitted(score, data))
    assert gap(fitted(PLAIN), fitted(f"{score} {jacobian}", data)) < 1e-6


def test_a_saved_fit_of_cmdstan(tmp_path):
    score = "log_lik[n] = normal_lpdf(log(y[n]) | m, s) - unit * log(y[n])"
    wrong, right = (st.load(fitted(score, unit=u, engine="cmdstan").save(tmp_path / f"{u}.nc")) for u in (0, 1))
    assert gap(fitted(PLAIN), right) < 1.5
    with pytest.raises(InputError, match="Jacobian"):
        gap(right, wrong)


@pytest.mark.parametrize(
    "score",
    [
        "log_lik[n] = wrapped_lpdf(y[n] | m, s)",
        "log_lik[n] = log_mix(inv_logit(m), lognormal_lpdf(y[n] | m, s), normal_lpdf(y[n] | m, 40))",
        "log_lik[n] = normal_lpdf(y[n] - exp(m) | 0, 40)",
        "log_lik[n] = normal_lpdf(y[n] | exp(m), 40) - normal_lccdf(0 | exp(m), 40)",
        "log_lik[n] = w[n] > 1.5 ? lognormal_lccdf(y[n] | m, s) : lognormal_lpdf(y[n] | m, s)",
        "log_lik[n] = normal_lpdf(y[n] - (n > 1 ? s * y[n - 1] / 9 : 0) | m, 40)",
        "log_lik[n] = by_hand(y[n], m, 40)",
        "real e = y[n] / 50; log_lik[n] = gamma_lpdf(e | s / 2, 1) - log(50)",
    ],
)
def test_other_densities_of_the_same_data_are_ranked(score):
    assert gap(fitted(PLAIN), fitted(score)) >= 0


def test_the_same_transformation_needs_no_jacobian_but_another_does():
    inline = fitted("log_lik[n] = normal_lpdf(log(y[n]) | m, s)")
    assert gap(inline, fitted("log_lik[n] = student_t_lpdf(z[n] | 4, m, s)", "vector[N] z = log(y);")) > 0
    assert gap(*(fitted(f"log_lik[n] = w[n] * {kind}_lpdf(y[n] | m, 9)") for kind in ("lognormal", "cauchy"))) > 0
    scaled, switched = RESCALED[5][1], "log_lik[n] = normal_lpdf(unit > 50 ? log(y[n]) : y[n] | m, 9)"
    signs = [fitted(f"log_lik[n] = normal_lpdf(log(y[n]) | m, s) + ({sign}log(y[n]))") for sign in ("", "-")]
    for pair in ([fitted(score, unit=unit) for unit in (100, 10)] for score in (scaled, switched)):
        with pytest.raises(InputError, match="other units"):
            gap(*pair)
    with pytest.raises(InputError, match="other units"):
        gap(*signs)


def test_counts():
    def counted(score):
        return fitted(f"log_lik[n] = {score}", model="k ~ poisson_log(m); s ~ normal(0.3, 0.01)")

    poisson = counted("poisson_log_lpmf(k[n] | m)")
    assert gap(poisson, counted("k[n] * m - exp(m) - lgamma(k[n] + 1)")) < 1e-6
    assert gap(poisson, counted("normal_lpdf(k[n] | exp(m), 4)")) > 0
    assert gap(poisson, counted("normal_lpdf(log(k[n]) | m, s) - log(k[n])")) > 0
    for score in ("normal_lpdf(log(k[n]) | m, s)", "bernoulli_logit_lpmf(k[n] > 20 | m - 3)"):
        with pytest.raises(InputError, match="other units"):
            gap(poisson, counted(score))


@pytest.mark.parametrize(
    ("data", "score"),
    [
        ("int logs = %d; vector[N] z = logs ? log(y) : y;", "normal_lpdf(z[n] | m, 9)"),
        ("vector[N] z = y; if (%d) z = log(y);", "normal_lpdf(z[n] | m, 9)"),
        ("vector[N] z = append_col(y, log(y))[, %d + 1];", "normal_lpdf(z[n] | m, 9)"),
    ],
)
def test_a_switch_in_the_program_may_choose_the_units(data, score):
    plain, logs = (fitted(f"log_lik[n] = {score}", data % switch) for switch in (0, 1))
    assert gap(logs, logs) == 0
    with pytest.raises(InputError, match="other units"):
        gap(plain, logs)


def test_a_threshold_of_the_data_is_not_the_data():
    with pytest.raises(InputError, match="different observations"):
        gap(fitted(PLAIN), fitted("log_lik[n] = bernoulli_logit_lpmf(y[n] > 20 ? 1 : 0 | m)"))


def test_a_mixture_with_a_fixed_weight_keeps_the_units():
    part = "normal_lpdf(log(y[n]) | m, s)"
    assert gap(fitted(f"log_lik[n] = {part}"), fitted(f"log_lik[n] = log_mix(0.9, {part}, {part})")) < 1e-6


def small(data, model, generated, **values):
    code = f"""data {{ int N; {data} }} parameters {{ real m; }} model {{ {model} }}
    generated quantities {{ {generated} }}"""
    return st.Model.from_code(code, "embedded").sample(values, seed=1, chains=2, warmup=100, draws=100, survey=False)


def test_binary_outcomes_without_declared_bounds():
    def binary(score):
        generated = f"vector[N] log_lik; for (n in 1:N) log_lik[n] = {score};"
        return small("array[N] int c;", "c ~ bernoulli_logit(m);", generated, c=DATA["k"] % 2)

    plain = binary("bernoulli_logit_lpmf(c[n] | m)")
    for score in ("c[n] * m - log1p_exp(m)", "log_inv_logit(c[n] ? m : -m)"):
        assert gap(plain, binary(score)) < 1e-6
    with pytest.raises(InputError, match="does not integrate"):
        gap(plain, binary("c[n] * m"))


def test_an_autoregression_scores_all_but_its_first_row():
    def lagged(score, last="N"):
        generated = f"vector[{last} - 1] log_lik; for (n in 2:{last}) log_lik[n - 1] = {score};"
        return small("vector[N] y;", "y ~ lognormal(m, 1);", generated, y=DATA["y"])

    plain, logs = "lognormal_lpdf(y[n] | m + y[n - 1] / 99, 1)", "normal_lpdf(log(y[n]) | m + y[n - 1] / 99, 1)"
    assert gap(lagged(plain), lagged(f"{logs} - log(y[n])")) < 1e-6
    with pytest.raises(InputError, match="does not integrate"):
        gap(lagged(plain), lagged(logs))
    with pytest.raises(InputError, match="cannot be checked"):
        gap(lagged(plain, "5"), lagged(f"{logs} - log(y[n])", "5"))
