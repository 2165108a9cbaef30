import numpy as np
import pandas as pd
import pytest
from support import COIN, COUNTY_LEVELS, COUNTY_MODEL, county_table, errors_off

import stanchion as st
from stanchion.core.errors import ComputationError, InputError, UnsupportedError

pytestmark = pytest.mark.filterwarnings("ignore::stanchion.FitWarning")

NEW = pd.DataFrame({"county": ["LAKE", "WRIGHT"], "x": [1.0, -1.0]}, index=["first", "second"])
RNG = np.random.default_rng(1)
ROWS = {"x": RNG.normal(size=12), "y": RNG.normal(size=12), "X": RNG.normal(size=(12, 2))}
NEW_ROWS = {"x": RNG.normal(5, 2, 4), "X": RNG.normal(5, 2, (4, 2))}


def fitted(code, data, engine="embedded", **options):
    return st.Model.from_code(code, engine).sample(data, seed=1, chains=2, warmup=30, draws=10, survey=False, **options)


@pytest.fixture(scope="module")
def county():
    return fitted(COUNTY_MODEL, county_table())


def test_new_rows_use_the_fits_labels_and_fresh_random_numbers(engine):
    fit = st.Model.from_code(COUNTY_MODEL, engine).sample(county_table(), seed=1)
    new = fit.predict(NEW)
    assert new.variables == ["expected", "y_rep"]
    exact = fit["level[LAKE]"] + fit["slope"]
    np.testing.assert_allclose(new["expected[first]"], exact)
    assert new["y_rep"].mean(axis=(0, 1)) == pytest.approx([COUNTY_LEVELS["LAKE"] + 2, 28], abs=0.5)
    noise = (new["y_rep"][..., 0] - exact) / fit["noise"]
    assert errors_off(noise**2, 1) < 4 < errors_off(noise**2, 1.3)
    assert np.abs(np.corrcoef(noise) - np.eye(4)).max() < 4 / np.sqrt(fit.draws)
    assert (fit.predict(NEW)["y_rep"] == new["y_rep"]).all()
    assert (fit.predict(NEW, seed=7)["y_rep"] != new["y_rep"]).all()
    np.testing.assert_allclose(fit.predict(county_table())["log_lik"], fit["log_lik"])


@pytest.mark.parametrize(
    ("new", "complaint"),
    [
        (NEW.assign(county=["LAKE", "WRIHGT"]), "unknown labels: 'WRIHGT'. Did you mean 'WRIGHT'"),
        (NEW.assign(county=[1, 2]), "Give labels"),
        (NEW[["x"]], "lack county"),
        (county_table()[["x", "y"]], "lack county"),
        ({"N": 60, "x": np.zeros(60)}, "lack county"),
        ({"xx": np.zeros(60)}, "no data variable 'xx'"),
        (pd.DataFrame({"z": [1]}), "no data variable 'z'"),
        ({"J": 4}, "J is 4"),
        (NEW.assign(x=[1, None]), "x is missing"),
    ],
)
def test_doubtful_new_data_are_refused(county, new, complaint):
    with pytest.raises(InputError, match=complaint):
        county.predict(new)


def test_the_fits_outcomes_are_never_paired_with_other_predictors(county):
    table = county_table(seed=2)
    for new in (table.drop(columns="y"), table.assign(y=np.nan), {"x": table.x}):
        assert county.predict(new).variables == ["expected", "y_rep"]
    assert "log_lik" in county.predict(table).variables
    assert county.predict({"x": 1.0, "county": "LAKE"})["y_rep"].shape == (2, 10, 1)


def test_a_fit_to_numbered_groups_takes_numbers():
    fit = fitted(COUNTY_MODEL, county_table().assign(county=np.resize([1, 2, 3], 60)))
    for county in ([2, 1], pd.Categorical([2, 1], [2, 1])):
        np.testing.assert_allclose(fit.predict(NEW.assign(county=county, x=0))["expected"], fit["level"][..., [1, 0]])
    with pytest.raises(InputError, match="was given numbers"):
        fit.predict(county_table())
    with pytest.raises(InputError, match=r"county\[2\] is 4"):
        fit.predict(NEW.assign(county=[1, 4]))


def test_a_changed_series_meets_the_fits_rows_by_label():
    table = county_table(6).set_axis(list("abcdef"))
    fit = fitted(COUNTY_MODEL, table)
    np.testing.assert_allclose(fit.predict({"x": table.x[::-1]})["expected"], fit["expected"])
    np.testing.assert_allclose(fit.predict(table[::-1])["expected[a]"], fit["expected[a]"])


REGRESSION = """
functions {
  vector squared(vector v) { return square(v); }
  vector row_means(matrix M) { vector[rows(M)] m; for (i in 1:rows(M)) m[i] = mean(M[i]); return m; }
}
data { int N; vector[N] x; matrix[N, 2] X; vector[N] y; }
transformed data { %(data)s }
parameters { real a; real b; }
transformed parameters { %(parameters)s }
model { a ~ normal(mean(y), 5); b ~ normal(0, 5); %(local)s y ~ normal(a + b * (%(term)s), 1); }
generated quantities { %(local)s vector[N] mu = a + b * (%(term)s); %(more)s }
"""


def regression(term="z", data="", parameters="", local="", more=""):
    return fitted(REGRESSION % locals(), ROWS)


@pytest.mark.parametrize(
    "program",
    [
        {"term": "x"},
        {"data": "vector[N] z = squared(x) / 2 - 1;"},
        {"data": "vector[N] z = row_means(X);"},
        {"data": "int M = rows(y); vector[M] z = x;"},
        {"data": "vector[size(x)] z = x;"},
        {"data": "matrix[N, 3] Z = append_col(rep_vector(1, N), X);", "term": "Z * [1, 2, 3]'"},
        {"data": "vector[N] z; for (n in 1:N) z[n] = max(X[n]) + sum(row(X, n)) + fmax(x[n], 0);"},
        {"data": "vector[N] z; for (n in 1:N) { row_vector[2] r = X[n]; z[n] = mean(r); }"},
        {"data": "vector[N] z; for (n in 1:N) { real s = 0; for (k in 1:2) s += X[n, k]; z[n] = s; }"},
        {"data": "vector[N] z; real t; for (n in 1:N) { t = x[n] ^ 2; z[n] = t; }"},
        {"data": "vector[N] z = rows_dot_self(X);"},
        {"data": "real unused = mean(x); real spread = sd(y);", "term": "x"},
        {"term": "x", "more": "real average = mean(mu); real at_mean = a + b * mean(x); real gap = mean(y) - a;"},
        {"term": "x", "parameters": "real total = sum(b * x);"},
        {"term": "x", "more": "vector[N] r; for (n in 1:N) { real t = y[n]; r[n] = t - mu[n]; }"},
    ],
    ids=lambda program: " ".join(program.values()),
)
def test_what_is_computed_row_by_row_is_predicted(program):
    fit = regression(**program)
    some = {name: values[3:7] for name, values in ROWS.items()}
    for new in (some, {"x": some["x"], "X": some["X"]}):
        np.testing.assert_allclose(fit.predict(new)["mu"], fit["mu"][..., 3:7])


def test_the_same_rows_in_another_order_keep_their_summaries():
    fit = regression(data="real m = mean(x);", term="x - m")
    np.testing.assert_allclose(fit.predict({n: v[::-1] for n, v in ROWS.items()})["mu"], fit["mu"][..., ::-1])


def test_a_transformed_parameter_that_fails_the_check_is_left_out():
    fit = regression(parameters="vector[N] z = x - mean(x); vector[N] total = cumulative_sum(x);", term="x")
    assert fit.predict(NEW_ROWS).variables == ["z", "mu"]


SEPARATE = """
data {
  int N; int J; vector[N] x; array[N] int<lower=1, upper=J> county; vector[N] y;
  int M; vector[M] x_new; array[M] int<lower=1, upper=J> county_new;
  int L; array[M] int<lower=1, upper=L> visitor;
}
transformed data { real centre = mean(x); }
parameters { real slope; vector[J] level; }
model { y ~ normal(level[county] + slope * (x - centre), 1); }
generated quantities {
  vector[M] mu = level[county_new] + slope * (x_new - centre);
  array[L] real mood = normal_rng(rep_vector(0, L), 1);
  array[M] real moods = mood[visitor];
}
"""


def test_separate_data_for_new_rows():
    table = county_table()
    fit = fitted(SEPARATE, table, constants={"M": 0, "L": 0})
    new = fit.predict(pd.DataFrame({"x_new": table.x.mean(), "county_new": ["LAKE", "LAKE"], "visitor": ["q", "p"]}))
    np.testing.assert_allclose(new["mu"][..., 1], fit["level[LAKE]"])
    assert (new["moods"][..., 0] == new["mood[q]"]).all()
    fit = fitted(SEPARATE, table, constants={"x_new": [0], "county_new": ["LAKE"], "visitor": ["z"]})
    assert fit.predict({"x_new": [0, 1], "county_new": ["LAKE"] * 2, "visitor": ["q", "p"]})["mood[p]"].shape == (2, 10)


def test_new_data_that_no_prediction_uses_are_refused():
    fit = fitted(SEPARATE.replace("mean(x)", "0"), county_table(), constants={"M": 0, "L": 0})
    with pytest.raises(InputError, match=r"uses x, county. Did you mean 'x_new'"):
        fit.predict(NEW)


def test_matrix_columns_and_group_values_follow_their_labels():
    code = """
    data { int N; int J; int K; matrix[N, K] X; matrix[N, 2] Z; array[N] int<lower=1, upper=J> g; vector[J] u;
           vector[N] weight; vector[N] y; }
    parameters { vector[K] b; vector[J] a; }
    model { target += -weight' * square(y - X * b - Z[:, 1] - a[g] - u[g]); a ~ std_normal(); }
    generated quantities { vector[N] mu = X * b + Z[:, 1] + a[g] + u[g]; }"""
    table = pd.DataFrame({"g": list("cabacb"), "u": [3, 1, 2, 1, 3, 2], "weight": 1, "y": ROWS["y"][:6]})
    X, Z = pd.DataFrame(ROWS["X"][:6], columns=["p", "q"]), pd.DataFrame(ROWS["X"][6:], columns=["r", "s"])
    fit = fitted(code, table, constants={"X": X, "Z": Z})
    for columns in (["g"], ["g", "u"]):
        new = fit.predict(table[columns][:2], constants={"X": X[["q", "p"]][:2], "Z": Z[["s", "r"]][:2]})
        np.testing.assert_allclose(new["mu"], fit["mu"][..., :2])
    with pytest.raises(InputError, match="no value for these labels of K: q"):
        fit.predict({"X": X.rename(columns={"q": "other"})})
    with pytest.raises(InputError, match=r"shape \(6, 3\).*\(6, 2\)"):
        fit.predict({"X": np.ones((6, 3))})


def test_groups_that_transformed_data_count_keep_their_number_and_labels():
    code = """data { int N; array[N] int county; vector[N] y; } transformed data { int J = max(county); }
    parameters { vector[J] level; } model { y ~ normal(level[county], 1); }
    generated quantities { vector[N] mu = level[county]; vector[J] twice = 2 * level; }"""
    fit = fitted(code, county_table())
    first = min(COUNTY_LEVELS)
    new = fit.predict({"county": [first]})
    np.testing.assert_allclose(new["mu"][..., 0], fit[f"level[{first}]"])
    assert list(new.summary("twice").index) == list(fit.summary("twice").index)


def test_a_stand_in_outcome_does_not_spoil_the_predictions():
    code = """data { int N; array[N] int n; array[N] int y; } parameters { real<lower=0, upper=1> p; }
    model { y ~ binomial(n, p); }
    generated quantities { real log_lik = binomial_lpmf(y | n, p); array[N] int y_rep = binomial_rng(n, p); }"""
    fit = fitted(code, {"n": [50, 50], "y": [40, 45]})
    assert set(np.unique(fit.predict({"n": [1, 1, 1]})["y_rep"])) == {0, 1}
    with pytest.raises(ComputationError, match="every draw"):
        fit.predict({"n": [-1]})


def test_more_or_fewer_trials_than_were_observed():
    fit = st.Model.builtin("beta_binomial", "embedded").sample(COIN, seed=1)
    new = fit.predict({"trials": 5})
    assert new.variables == ["successes_rep"] and errors_off(new["successes_rep"], 5 * 11 / 14) < 4
    assert fit.predict({"trials": 5, "successes": 1}).variables == ["log_lik", "successes_rep"]


def test_a_forecast_continues_the_fits_own_series():
    code = """data { int T; int H; vector[T] y; } parameters { real phi; }
    model { y[2:T] ~ normal(phi * y[1:T - 1], 1); }
    generated quantities { vector[H] ahead; for (h in 1:H) ahead[h] = phi ^ h * y[T]; }"""
    fit = fitted(code, {"y": ROWS["y"], "H": 1})
    np.testing.assert_allclose(fit.predict({"H": 3})["ahead[3]"], fit["phi"] ** 3 * ROWS["y"][-1])
    np.testing.assert_allclose(fit.predict({"y": [1, 2]})["ahead[1]"], 2 * fit["phi"])


def test_a_resized_parameter_is_refused():
    code = """data { int J; vector[J] y; } transformed data { int size_ = %s; } parameters { vector[size_] t; }
    model { y ~ normal(t, 1); } generated quantities { real m = mean(t) + J; }"""
    for size in ("J", "size(rep_array(0, J))"):
        with pytest.raises(InputError, match="would change the size"):
            fitted(code % size, {"y": [1, 2]}).predict({"y": [1, 2, 3]})


def test_a_function_that_the_embedded_engine_lacks_is_not_taken_for_a_rejection(capfd):
    code = """data { real cut; } parameters { real m; } model { m ~ std_normal(); } generated quantities {
    real w = 0; if (m > cut) w = determinant([[m, 0], [0, 1]]); if (m < -cut) reject("low"); }"""
    with pytest.raises(UnsupportedError, match=r"does not support `determinant.*line 2"):
        fitted(code, {"cut": 100}).predict({"cut": 0})
    assert capfd.readouterr() == ("", "")
