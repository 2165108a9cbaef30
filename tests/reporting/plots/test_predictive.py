import numpy as np
import pytest
from reporting.plots.reading import titles
from scipy import stats
from support import COUNTY_MODEL, county_table

import stanchion as st

pytestmark = pytest.mark.filterwarnings("error")


def test_predictive_check_gives_tail_probabilities(fitted):
    fit, y = fitted("county"), county_table()["y"].to_numpy()
    assert titles(fit.plot.predictive_check())[2] == f"mean: p = {(fit['y_rep'].mean(axis=2) > y.mean()).mean():.3f}"
    assert titles(fit.plot.predictive_check("y", statistics=np.ptp))[2].startswith("ptp: p = 0.")
    assert titles(fit.plot.predictive_check("y_rep", statistics="max", observed=y + 9))[2] == "max: p = 0.000"
    exact = stats.betabinom(10, 11, 3)
    shown = float(titles(fitted("coin").plot.predictive_check())[0].split("=")[1])
    assert shown == pytest.approx(exact.sf(9) + exact.pmf(9) / 2, abs=0.03)
    for options, cause in [
        ({"statistics": "men"}, "Did you mean 'mean'"),
        ({"statistics": np.sort}, "one number"),
        ({"observed": y[:5]}, "shape"),
        ({"name": "expected"}, "observed="),
    ]:
        with pytest.raises(st.StanchionError, match=cause):
            fit.plot.predictive_check(**options)


def test_predictive_check_exposes_overdispersed_counts():
    counts = np.random.default_rng(1).negative_binomial(1, 0.25, 200)
    model = st.Model.builtin("gamma_poisson", engine="embedded")
    figure = model.sample({"y": counts, "prior_shape": 1, "prior_rate": 1}, seed=1).plot.predictive_check()
    assert titles(figure)[3:5] == ["sd: p = 0.000", "zeros: p = 0.000"]


def test_a_missing_replicate_is_spelt_out():
    model = st.Model.from_code(COUNTY_MODEL.split("generated")[0], engine="embedded")
    with pytest.raises(st.StanchionError, match=r"y_rep = normal_rng\(expected, noise\)"):
        model.sample(county_table(), seed=1).plot.predictive_check()
