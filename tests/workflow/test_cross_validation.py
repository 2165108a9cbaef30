import numpy as np
import pytest
from fits import fitted
from scipy import stats
from support import COIN, COUNTY_MODEL, county_table

import stanchion as st

pytestmark = pytest.mark.filterwarnings("ignore:Estimated shape")


def county(table, code=COUNTY_MODEL):
    return st.Model.from_code(code, engine="embedded").sample(table, seed=1)


def test_loo_matches_leaving_each_one_out_exactly():
    y = np.random.default_rng(1).normal(3, 2, 30)
    data = {"y": y, "known_sd": 2, "prior_mean": 0, "prior_sd": 5}
    loo = st.Model.builtin("normal_normal", engine="embedded").sample(data, seed=1).loo()
    variance = 1 / (1 / 25 + 29 / 4)
    exact = stats.norm(variance * (y.sum() - y) / 4, np.sqrt(4 + variance)).logpdf(y)
    np.testing.assert_allclose(loo.elpd_i, exact, atol=0.04)


def test_the_better_model_ranks_first_whatever_the_data_are_called():
    flat = COUNTY_MODEL.replace("slope * x", "0 * x").replace("y_rep", "z_rep")
    flat = flat.replace("] y;", "] z;").replace("y ~", "z ~").replace("y[n]", "z[n]")
    table = st.compare({"flat": county(county_table().rename(columns={"y": "z"}), flat), "full": fitted("county")})
    assert list(table.index) == ["full", "flat"]


@pytest.mark.parametrize(
    ("table", "cause"),
    [(county_table(30), "60 and 30"), (county_table(seed=2), "order of y"), (county_table()[::-1], "order of y")],
)
def test_different_observations_are_refused(table, cause):
    with pytest.raises(st.StanchionError, match=f"different observations.*{cause}"):
        st.compare({"a": fitted("county"), "b": county(table)})


def test_a_transformed_outcome_is_a_different_observation():
    code = COUNTY_MODEL.replace("parameters {", "transformed data { vector[N] z = y / 10; } parameters {", 1)
    scaled = county(county_table(), code.replace("y ~", "z ~").replace("y[n]", "z[n]"))
    with pytest.raises(st.StanchionError, match="different observations"):
        st.compare({"a": fitted("county"), "b": scaled})
    same = county(county_table(), code.replace("y ~", "z ~").replace("y[n]", "z[n]").replace("0, 30", "0, 3"))
    assert len(st.compare({"a": same, "b": scaled})) == 2
    code = code.replace("y ~", "z ~").replace("y[n] | expected[n], noise)", "z[n] | expected[n], noise) - log(10)")
    assert np.ptp(st.compare({"a": fitted("county"), "b": county(county_table(), code)})["elpd"]) < 1


def test_other_refusals():
    other = st.Model.builtin("beta_binomial", engine="embedded").sample(COIN | {"successes": 3}, seed=1)
    for fits, cause in [
        ({"a": fitted("coin"), "b": other}, "different observations"),
        ({"a": fitted("coin")}, "at least two"),
        ({"a": fitted("county"), "b": fitted("python")}, "'b'.*log_lik"),
        ({"a": fitted("two_peaks"), "b": fitted("metropolis")}, "Metropolis draws only"),
        ([fitted("coin"), other], "mapping"),
    ]:
        with pytest.raises(st.StanchionError, match=cause):
            st.compare(fits)
    with pytest.raises(st.StanchionError, match="Did you mean 'log_lik'"):
        fitted("county").loo("loglik")
