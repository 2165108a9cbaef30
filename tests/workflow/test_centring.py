"""Whatever a fit computed from its rows keeps its value in a prediction, or the prediction is refused."""

import json
import re

import numpy as np
import pytest
from scipy.special import logsumexp
from support import SHARED, needs_shared

import stanchion as st
from stanchion.core.errors import InputError
from stanchion.language.rows import axes
from stanchion.workflow import prediction as workflow

pytestmark = pytest.mark.filterwarnings("ignore::stanchion.FitWarning")

RNG = np.random.default_rng(1)
N = 12
x, X, y = RNG.uniform(1, 4, N), RNG.normal(size=(N, 2)), RNG.normal(size=N)
g = np.resize([1, 2, 3], N)
ROWS = {"x": x, "X": X, "g": g, "y": y}
u, U, h = RNG.uniform(5, 9, 4), RNG.normal(5, 2, (4, 2)), np.array([2, 1, 1, 2])
NEW = {"x": u, "X": U, "g": h}
m, sd = x.mean(), x.std(ddof=1)
GROUP_MEANS = np.array([x[g == j].mean() for j in (1, 2, 3)])
R = np.linalg.cholesky(X.T @ X).T

FUNCTIONS = """
  vector standardised(vector v) { return (v - mean(v)) / sd(v); }
  vector wrapped(vector v) { return standardised(log(v)); }
  vector by_hand(vector v) { real s = 0; for (i in 1:rows(v)) s += v[i]; return v - s / rows(v); }
  vector by_sum(vector v) { real t = sum(v); int n = rows(v); return v - t / n; }
  vector since(vector v) { return v - v[1]; }
  real middle(vector v) { vector[rows(v)] s = sort_asc(v); return s[rows(v) %/% 2]; }
  real average(vector v) { real s = 0; for (e in v) s += e; return s / size(v); }
  vector line(vector v, real b) { return b * (v - min(v)); }
  real one(real e, vector v) { return e - mean(v); }
  matrix centred(matrix M) {
    matrix[rows(M), cols(M)] C;
    for (k in 1:cols(M)) C[, k] = M[, k] - mean(M[, k]);
    return C;
  }
  vector row_means(matrix M) { vector[rows(M)] r; for (i in 1:rows(M)) r[i] = mean(M[i]); return r; }
"""

# Each sets `z`, and gives its values for the new rows.
SPELLINGS = {
    "z = x - mean(x);": u - m,
    "z = (x - mean(x)) / sd(x);": (u - m) / sd,
    "z = (x - mean(x)) / (2 * sqrt(variance(x)));": (u - m) / (2 * sd),
    "z = (x - min(x)) / (max(x) - min(x));": (u - x.min()) / np.ptp(x),
    "z = x / max(abs(x));": u / x.max(),
    "z = x - sum(x) / N;": u - m,
    "z = x / sum(x);": u / x.sum(),
    "z = x / sqrt(dot_self(x) / (N - 1));": u / np.sqrt(x @ x / (N - 1)),
    "z = x / sqrt(x' * x);": u / np.linalg.norm(x),
    "z = x - rep_row_vector(1.0 / N, N) * x;": u - m,
    "z = x - rep_vector(mean(x), N);": u - m,
    "z = x - dot_product(x, X[, 1]) / sum(X[, 1]);": u - x @ X[:, 0] / X[:, 0].sum(),
    "z = log(x) - mean(log(x));": np.log(u) - np.log(x).mean(),
    "z = log(x); z -= mean(z); z /= sd(z);": (np.log(u) - np.log(x).mean()) / np.log(x).std(ddof=1),
    "z = square(x - mean(x)); z = z - mean(z);": (u - m) ** 2 - x.var(),
    "z = x - x[1];": u - x[0],
    "z = x[1] - x;": x[0] - u,
    "z = x; z -= x[1];": u - x[0],
    "z = x / x[N];": u / x[-1],
    "z = x - x[num_elements(x)];": u - x[-1],
    "z = log(x) - log(x[1]);": np.log(u / x[0]),
    "z = x - mean(head(x, 3));": u - x[:3].mean(),
    "z = x - mean(x[2:6]);": u - x[1:6].mean(),
    "z = x / N;": u / N,
    "z = x / sqrt(rows(x));": u / np.sqrt(N),
    "z = softmax(x);": np.exp(u - logsumexp(x)),
    "z = x - log_sum_exp(x);": u - logsumexp(x),
    "real c = mean(x); real s = sd(x); z = (x - c) / s;": (u - m) / sd,
    "vector[N] s = sort_asc(x); z = x - s[N %/% 2];": u - np.sort(x)[N // 2 - 1],
    "vector[N] s = sort_asc(x); z = x - (N % 2 ? s[N %/% 2 + 1] : (s[N %/% 2] + s[N %/% 2 + 1]) / 2);": u
    - np.median(x),
    "for (n in 1:N) z[n] = x[n] - max(x);": u - x.max(),
    "for (n in 1:N) z[n] = x[n] > mean(x);": 1.0 * (u > m),
    "for (n in 1:N) { if (x[n] > 2 * mean(x)) z[n] = 1; else z[n] = 0; }": 1.0 * (u > 2 * m),
    "real c = 0; for (n in 1:N) c += x[n]; c /= N; z = x - c;": u - m,
    "real c = 0; for (n in 1:N) c = c + x[n] / N; for (n in 1:N) z[n] = x[n] - c;": u - m,
    "real c = 0; for (e in x) if (e > c) c = e; z = x / c;": u / x.max(),
    "real c = x[1]; for (n in 2:N) c = fmin(c, x[n]); z = x - c;": u - x.min(),
    "real c = 0; for (n in 1:N) c += (x[n] - c) / n; z = x - c;": u - m,
    "real c = 0; int i = 1; while (i <= N) { c += x[i]; i += 1; } z = x - c / N;": u - m,
    "int c = 0; for (n in 1:N) c += x[n] > 2; z = x / c;": u / (x > 2).sum(),
    "real c = 0; real s = 0; for (n in 1:N) c += x[n] / N; for (n in 1:N) s += square(x[n] - c);"
    "z = (x - c) / sqrt(s / (N - 1));": (u - m) / sd,
    "vector[3] t = rep_vector(0, 3); vector[3] c = t; for (n in 1:N) { t[g[n]] += x[n]; c[g[n]] += 1; }"
    "z = x - t[g] ./ c[g];": u - GROUP_MEANS[h - 1],
    "vector[3] c; for (j in 1:3) { real t = 0; int k = 0; for (n in 1:N) if (g[n] == j) { t += x[n]; k += 1; }"
    "c[j] = t / k; } z = x - c[g];": u - GROUP_MEANS[h - 1],
    "matrix[N, 2] Z; vector[2] c; for (k in 1:2) { c[k] = mean(X[, k]); Z[, k] = X[, k] - c[k]; } z = Z[, 2];": U[:, 1]
    - X[:, 1].mean(),
    "matrix[N, 2] Z = X; for (k in 1:2) { vector[N] c = col(Z, k); Z[, k] = c / sd(c); } z = Z * [1, 2]';": U
    / X.std(0, ddof=1)
    @ [1, 2],
    "for (k in 1:2) { real c = 0; for (n in 1:N) c += X[n, k]; z = X[:, k] - c; }": U[:, 1] - X[:, 1].sum(),
    "z = (X - rep_matrix(rep_row_vector(1, N) * X / N, N))[, 1];": U[:, 0] - X[:, 0].mean(),
    "z = X[, 1] / sd(to_vector(X));": U[:, 0] / X.std(ddof=1),
    "z = X[, 1] - mean(X);": U[:, 0] - X.mean(),
    "z = x - X * ((X' * X) \\ (X' * x));": u - U @ np.linalg.lstsq(X, x)[0],
    "z = to_vector(g) - mean(to_vector(g));": h - g.mean(),
    "array[N] real r = to_array_1d(x); for (n in 1:N) z[n] = (r[n] - mean(r)) / sd(r);": (u - m) / sd,
    "z = standardised(x);": (u - m) / sd,
    "z = standardised(x) + standardised(X[, 1]);": (u - m) / sd + (U[:, 0] - X[:, 0].mean()) / X[:, 0].std(ddof=1),
    "z = wrapped(x);": (np.log(u) - np.log(x).mean()) / np.log(x).std(ddof=1),
    "z = by_hand(x);": u - m,
    "z = by_sum(x);": u - m,
    "z = since(x);": u - x[0],
    "z = x - middle(x);": u - np.sort(x)[N // 2 - 1],
    "z = x - average(x);": u - m,
    "z = line(x, 2);": 2 * (u - x.min()),
    "for (n in 1:N) z[n] = one(x[n], x);": u - m,
    "z = centred(X)[, 2];": U[:, 1] - X[:, 1].mean(),
    "z = x * sd(y) + mean(y);": u * y.std(ddof=1) + y.mean(),
}
ONLY_ON_CMDSTAN = {
    "z = x / norm2(x);": u / np.linalg.norm(x),
    "z = x - quantile(x, 0.5);": u - np.median(x),
    "z = (qr_thin_Q(X) * sqrt(N - 1))[, 2];": (U @ np.linalg.inv(R))[:, 1] * np.sqrt(N - 1),
}
PLACES = ["transformed data", "transformed parameters", "model and generated quantities"]


def regression(spellings, place="transformed data", engine="embedded", more=""):
    """`Z[i]` is the `z` of each spelling, and both `mu` and `y_rep` are made from it."""
    count = len(spellings)
    code = f"array[{count}] vector[N] Z_;\n"
    code += "\n".join(f"{{ vector[N] z; {text} Z_[{i}] = z; }}" for i, text in enumerate(spellings, 1))
    data, parameters, both = (code if place == other else "" for other in PLACES)
    program = f"""functions {{ {FUNCTIONS} }}
    data {{ int N; vector[N] x; matrix[N, 2] X; array[N] int<lower=1, upper=3> g; vector[N] y; }}
    transformed data {{ {data} }}
    parameters {{ real a; real b; }}
    transformed parameters {{ {parameters} }}
    model {{ {both} a ~ normal(mean(y), 5); b ~ normal(1, 0.1); for (z_ in Z_) y ~ normal(a + b * z_, 50); }}
    generated quantities {{
      {both} array[{count}] vector[N] mu; for (i_ in 1:{count}) mu[i_] = a + b * Z_[i_];
      array[N] real y_rep = normal_rng(a + b * Z_[1], 1e-9); {more}
    }}"""
    return st.Model.from_code(program, engine).sample(ROWS, seed=1, chains=2, warmup=20, draws=5, survey=False)


def predicted_z(fit, new=NEW):
    prediction, a, b = fit.predict(new), fit["a"][..., None], fit["b"][..., None]
    np.testing.assert_allclose(prediction["y_rep"], prediction["mu"][:, :, 0], atol=1e-7)
    return (prediction["mu"] - a[..., None]) / b[..., None]


def assert_all_draws(found, expected):
    np.testing.assert_allclose(found, np.broadcast_to(expected, found.shape), atol=1e-9)


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_summary_keeps_the_fits_value(spelling):
    assert_all_draws(predicted_z(regression([spelling])), SPELLINGS[spelling])


@pytest.mark.parametrize("place", PLACES)
def test_in_any_block_for_any_number_of_rows_and_after_saving(place, tmp_path):
    fit = st.load(regression(SPELLINGS, place).save(tmp_path / "fit.nc"))
    expected = np.array([*SPELLINGS.values()])
    for rows in ([0, 1, 2, 3], [2], [3, 2, 1] * 4, [0, 1] * 20):
        assert_all_draws(predicted_z(fit, {name: values[rows] for name, values in NEW.items()}), expected[:, rows])


def test_on_cmdstan(tmp_path):
    spellings = dict([*SPELLINGS.items()][1::6]) | ONLY_ON_CMDSTAN  # All of them take a minute to build.
    fit = st.load(regression(spellings, engine="cmdstan").save(tmp_path / "fit.nc"))
    assert_all_draws(predicted_z(fit), [*spellings.values()])


def test_the_same_rows_with_one_predictor_changed():
    fit = regression(["z = (x - mean(x)) / sd(x) + X[, 1] - mean(X[, 1]);"])
    assert_all_draws(predicted_z(fit, {"x": x + 1}), (x + 1 - m) / sd + X[:, 0] - X[:, 0].mean())


@pytest.mark.parametrize("spelling", ["z = x - mean(x);", "z = x - x[1];", "z = by_hand(x);", "z = x / N;"])
def test_the_check_refuses_what_is_not_frozen_and_without_both_the_values_are_wrong(spelling, monkeypatch):
    fit = regression([spelling])
    monkeypatch.setattr(workflow, "frozen", lambda summaries: summaries.program)
    with pytest.raises(InputError, match="own rows do not get the fit's values"):
        fit.predict(NEW)
    monkeypatch.setattr(workflow.Verification, "fault", lambda *_: None)
    with pytest.raises(AssertionError):
        assert_all_draws(predicted_z(fit), SPELLINGS[spelling])


def simple(data="", term="z", parameters="", local="", generated="vector[N] mu = a + b * (%s);"):
    program = f"""functions {{ {FUNCTIONS} }}
    data {{ int N; vector[N] x; matrix[N, 2] X; array[N] int g; vector[N] y; }}
    transformed data {{ {data} }}
    parameters {{ real a; real b; }}
    transformed parameters {{ {parameters} }}
    model {{ {local} a ~ normal(0, 5); b ~ normal(1, 0.1); y ~ normal(a + b * ({term}), 9); }}
    generated quantities {{ {local} {generated.replace("%s", term)} }}"""
    return st.Model.from_code(program, "embedded").sample(ROWS, seed=1, chains=2, warmup=20, draws=5, survey=False)


NOISY = "array[N] real mu = normal_rng(a + b * (%s), 1e-12);"
SOME = {name: values[3:7] for name, values in ROWS.items() if name != "y"}


def test_the_check_sees_transformed_data_behind_random_predictions(monkeypatch):
    fit = simple("vector[N] z = x - mean(x);", generated=NOISY)
    np.testing.assert_allclose(fit.predict(SOME)["mu"], fit["mu"][..., 3:7], atol=1e-9)
    monkeypatch.setattr(axes, "ELEMENTWISE", axes.ELEMENTWISE | {"mean"})
    with pytest.raises(InputError, match="own rows do not get the fit's values"):
        fit.predict(NEW)


@pytest.mark.parametrize("generated", ["vector[N] mu = a + b * (%s);", NOISY])
@pytest.mark.parametrize(
    "program",
    [
        {"term": "x - mean(x)"},
        {"term": "line(x, a)"},
        {"term": "x / s", "local": "real s = sd(x);"},
        {"parameters": "vector[N] w = b * x; vector[N] z = w - mean(w);"},
        {"data": "int J = max(g); vector[J] c = linspaced_vector(J, 0, 1);", "term": "c[g]"},
        {"data": "array[N] int<lower=0, upper=1> fold; for (n in 1:N) fold[n] = bernoulli_rng(0.8);"
         "real w = normal_rng(1, 1);", "term": "w * x"},
        {"data": "real w = normal_rng(mean(x), 1); real v = uniform_rng(1, 2);", "term": "v * (x - w)"},
        {"data": "array[N] real e = normal_rng(x, 1); real c = mean(e);", "term": "x - c"},
        {"data": "int pick = categorical_rng(rep_vector(1.0 / N, N));", "term": "x - x[pick]"},
    ],
    ids=lambda program: " ".join(program.values()),
)  # fmt: skip
def test_the_fits_own_rows_get_its_values(program, generated):
    fit = simple(**program, generated=generated)
    for rows in ([3, 4, 6, 7], [9]):
        new = fit.predict({name: ROWS[name][rows] for name in NEW})
        np.testing.assert_allclose(new["mu"], fit["mu"][..., rows], atol=1e-9)


@pytest.mark.parametrize("generated", ["vector[N] mu = a + b * (%s);", NOISY])
@pytest.mark.parametrize(
    ("program", "cause"),
    [
        ({"term": "cumulative_sum(x)"}, "`cumulative_sum(x)` (program, line"),
        ({"data": "vector[N] z = cumulative_sum(x);"}, "`cumulative_sum(x)` (program, line"),
        ({"data": "vector[N] z = sort_asc(x);"}, "`sort_asc(x)`"),
        ({"data": "vector[N] z; for (n in 1:N) z[n] = rank(x, n);"}, "`rank(x, n)`"),
        ({"data": "vector[N] z; for (n in 1:N) z[n] = n - (N + 1) / 2.0;"}, "`for (n in 1:N)"),
        ({"data": "vector[N] z = linspaced_vector(N, 0, 1);"}, "`linspaced_vector(N, 0, 1)`"),
        ({"data": "vector[N] z = x; for (n in 2:N) z[n] -= x[n - 1];"}, "`x[n - 1]`"),
        ({"local": "vector[N] z = x; for (n in 2:N) z[n] = 0;"}, "`z[n] = 0;`"),
        ({"local": "vector[N] z = x; for (n in 1:N) for (k in 1:N) z[n] += x[k] < x[n];"}, "`z[n] += x[k] < x[n];`"),
        ({"data": "vector[N] z; for (n in 1:N) z[n] = normal_rng(x[n], 1);"}, "normal_rng"),
    ],
    ids=str,
)
def test_what_goes_by_the_order_of_the_rows_is_refused_with_its_cause(program, cause, generated):
    fit = simple(**program, generated=generated)
    with pytest.raises(InputError, match=re.escape(cause)):
        fit.predict(SOME)


def test_a_series_may_be_continued_or_changed_in_place():
    fit = simple("vector[N] z = cumulative_sum(x - mean(x)); for (n in 1:N) z[n] += 1.0 * n / N;")
    for new in ({name: np.concatenate([ROWS[name], NEW[name]]) for name in NEW}, {"x": x + 1}):
        z = np.cumsum(new["x"] - m) + np.arange(1, len(new["x"]) + 1) / N
        np.testing.assert_allclose(fit.predict(new)["mu"], fit["a"][..., None] + fit["b"][..., None] * z)


def test_summaries_of_predictions_are_over_the_new_rows_and_those_of_the_fit_stay():
    fit = simple(
        "real c = mean(x);",
        "x - c",
        generated="""vector[N] mu = a + b * (%s); real at_zero = a - b * mean(x); real average = sum(mu) / N;
        real total = 0; for (n in 1:N) total += mu[n]; real last = mu[N]; real spread = sd(y);""",
    )
    new = fit.predict(NEW | {"y": u})
    mu = fit["a"][..., None] + fit["b"][..., None] * (u - m)
    exact = {"at_zero": fit["at_zero"], "average": mu.mean(-1), "total": mu.sum(-1), "last": mu[..., -1]}
    for name, values in (exact | {"spread": u.std(ddof=1)}).items():
        np.testing.assert_allclose(new[name], values, err_msg=name)


def test_a_summary_that_could_be_either_is_refused():
    fit = simple(term="x - mean(x)", generated="real at_zero = a - b * sum(x) / N; vector[N] mu = a + b * (%s);")
    with pytest.raises(InputError, match=r"at_zero cannot be predicted.*whether `sum\(x\)`"):
        fit.predict(NEW)


MU = "vector[N] mu = a + b * (%s); "


@pytest.mark.parametrize(
    ("data", "result", "exact"),
    [
        ("vector[N] p = X[, 1] / sum(X[, 1]);", "dot_product(p, mu)", lambda mu: mu @ U[:, 0] / U[:, 0].sum()),
        ("vector[N] p = rep_vector(1.0 / N, N);", "dot_product(p, mu)", lambda mu: mu.mean(-1)),
        ("vector[N] c = y - mean(y);", "dot_self(y - mu) / dot_self(c)", lambda mu: ((u - mu) ** 2).mean(-1) / u.var()),
    ],
)
def test_weights_that_the_posterior_had_no_use_for_suit_the_rows_that_they_sum(data, result, exact):
    new = simple(data, "x", generated=f"{MU} real r = {result};").predict(NEW | {"y": u})
    np.testing.assert_allclose(new["r"], exact(new["mu"]))


def test_the_spread_of_centred_values_is_that_of_the_data():
    fit = simple("vector[N] z = x - mean(x); z /= sd(z);", generated="real slope = b / sd(x);")
    np.testing.assert_allclose(fit.predict(NEW)["slope"], fit["b"] / sd)


def test_a_number_of_rows_that_gives_a_shape_is_the_new_one():
    fit = simple("matrix[N, 2] Z = to_matrix(to_vector(X), N, 2); vector[N] z = identity_matrix(N) * Z[, 2];")
    np.testing.assert_allclose(fit.predict(NEW)["mu"], fit["a"][..., None] + fit["b"][..., None] * U[:, 1])


def test_a_summary_of_centred_values_is_not_the_centre_again():
    fit = simple("vector[N] z = x - mean(x);", generated="real shift = mean(z); real centre = mean(to_array_1d(x));")
    new = fit.predict(NEW)
    assert_all_draws(new["shift"], u.mean() - m)
    assert_all_draws(new["centre"], m)


@pytest.mark.parametrize(
    ("program", "cause"),
    [
        ({"data": "vector[N] z = x - mean(x);", "generated": "real r = a + b * mean(z);"}, "mean(z)"),
        ({"parameters": "vector[N] z = b * x - mean(b * x);", "generated": "real r = mean(exp(z));"}, "mean(exp(z))"),
        ({"term": "softmax(b * x)"}, "softmax(b * x)"),
        ({"parameters": "vector[N] z = exp(b * x) / sum(exp(b * x));"}, "sum(exp(b * x))"),
        ({"term": "x", "generated": MU + "vector[N] part = mu / N; real r = sum(part);"}, "N"),
        ({"data": "real W = sum(x);", "term": "x / W", "generated": MU + "real r = x' * mu / W;"}, "sum(x)"),
    ],
    ids=str,
)
def test_averages_and_shares_that_could_be_either_are_refused(program, cause):
    with pytest.raises(InputError, match=re.escape(f"whether `{cause}`")):
        simple(**program).predict(NEW)


def test_changed_data_without_rows_do_not_move_a_centre():
    code = """data { int N; vector[N] x; vector[N] y; array[N] int g; real dose; vector[3] q; } parameters { real b; }
    transformed parameters { vector[N] z = dose * x - mean(dose * x) + q[g] - mean(q); }
    model { y ~ normal(b * z, 1); } generated quantities { array[N] real mu = normal_rng(z, 1e-12); }"""
    data = {"x": x, "y": y, "g": g, "dose": 1, "q": GROUP_MEANS}
    fit = st.Model.from_code(code, "embedded").sample(data, seed=1, draws=5, survey=False)
    assert_all_draws(fit.predict({"dose": 2})["mu"], fit["z"] + x)
    with pytest.raises(InputError, match=r"whether `mean\(q\)`"):
        fit.predict({"q": GROUP_MEANS + 1})


def test_the_first_row_may_be_an_origin_while_the_last_starts_a_forecast():
    fit = simple(term="x - x[1]", generated="real next = a + b * (x[N] + 1 - x[1]);")
    np.testing.assert_allclose(fit.predict(NEW)["next"], fit["a"] + fit["b"] * (u[-1] + 1 - x[0]))


def test_rows_along_a_second_axis_with_the_likelihood_in_a_function():
    code = """functions { void fit_lp(vector y, row_vector v, real b) { y ~ normal(b * (v - mean(v)), 1); } }
    data { int N; matrix[2, N] B; vector[N] y; } parameters { real b; } model { fit_lp(y, B[1], b); }
    generated quantities { array[N] real mu = normal_rng(b * (B[1] - mean(B[1])), 1e-12); }"""
    fit = st.Model.from_code(code, "embedded").sample({"B": X.T, "y": y}, seed=1, draws=5, survey=False)
    for new in (U, X + 1):
        np.testing.assert_allclose(fit.predict({"B": new.T})["mu"], fit["b"][..., None] * (new - X.mean(0))[:, 0])


def test_a_simulated_series_starts_from_the_new_first_row():
    generated = "vector[N] s; s[1] = x[1]; for (n in 2:N) s[n] = normal_rng(s[n - 1] + %s[n], 1e-12);"
    fit = simple("vector[N] z = x - mean(x);", generated=generated)
    assert_all_draws(fit.predict(NEW)["s"], np.cumsum(u - m) + m)


@needs_shared
@pytest.mark.parametrize("name", ["beta", "censored_lognormal", "gaussian_slopes", "horseshoe", "negbinomial"])
def test_the_centring_that_brms_writes(name):
    folder = SHARED / "corpus" / f"brms_{name}"
    code = (folder / "model.stan").read_text().rstrip().removesuffix("}") + "vector[N] eta = Intercept + Xc * b; }"
    data = {key: np.array(value) for key, value in json.loads((folder / "data.json").read_text()).items()}
    fit = st.Model.from_code(code, "embedded").sample(data, seed=1, chains=1, warmup=10, draws=4, survey=False)
    new = {key: value[:5] for key, value in data.items() if value.shape[:1] == (data["N"],) and key != "Y"}
    prediction = fit.predict(new | {"X": new["X"] * 2})
    np.testing.assert_allclose(prediction["b_Intercept"], fit["b_Intercept"])
    np.testing.assert_allclose(prediction["eta"], fit["b_Intercept"][..., None] + fit["b"] @ (2 * new["X"][:, 1:].T))


def test_transformed_data_keep_a_centre_that_the_posterior_does_not_use():
    fit = simple("real c = mean(x); vector[N] z = x - c;", "X[, 1]", generated="real at_zero = a - b * c;")
    np.testing.assert_allclose(fit.predict(NEW)["at_zero"], fit["at_zero"])
