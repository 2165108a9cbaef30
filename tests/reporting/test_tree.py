"""ArviZ's own functions, unaided, on the exported tree."""

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pytest
from support import county_table

import stanchion as st

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::RuntimeWarning")


@pytest.fixture(autouse=True)
def no_screen():
    plt.switch_backend("agg")
    yield
    plt.close("all")


def test_arviz_summarises_every_kind_of_fit(fitted, kind):
    fit = fitted(kind)
    theirs = az.summary(fit.to_arviz(), kind="stats", round_to="none")["mean"]
    ours = fit.summary()["mean"]
    np.testing.assert_allclose(theirs[np.isfinite(ours.to_numpy())], ours[np.isfinite(ours)], rtol=1e-9)


def test_groups_and_labels(fitted):
    tree = fitted("county").to_arviz()
    assert {name: set(group.data_vars) for name, group in tree.children.items() if name != "sample_stats"} == {
        "posterior": {"slope", "noise", "level", "expected"},
        "log_likelihood": {"log_lik"},
        "posterior_predictive": {"y"},
        "observed_data": {"y"},
        "constant_data": {"J", "county", "x"},
    }
    assert tree.posterior["level"].sel(county="WRIGHT").mean() == pytest.approx(30, abs=0.5)
    np.testing.assert_array_equal(tree.observed_data["y"], county_table()["y"])


@pytest.mark.parametrize("kind", ["coin", "cmdstan"])
def test_warm_up_has_its_own_groups(fitted, kind):
    tree = fitted(kind).to_arviz()
    for group in ("posterior", "sample_stats", "log_likelihood", "posterior_predictive"):
        assert (tree[f"warmup_{group}"].sizes["draw"], tree[group].sizes["draw"]) == (150, 1000)
    pi = tree.warmup_posterior["pi"][:, 20:]
    np.testing.assert_allclose(tree.warmup_sample_stats["lp"][:, 20:], 11 * np.log(pi) + 3 * np.log1p(-pi))


def test_parts_and_awkward_names(fitted):
    posterior = fitted("parts").to_arviz().posterior
    means = [posterior[name].mean() for name in ("pair.1", "z.real", "z.imag", "moved.imag")]
    assert means == pytest.approx([5, 3, -2, 0], abs=0.1)
    posterior = fitted("oddities").to_arviz().posterior
    assert "nothing" not in posterior and posterior["draw_"].mean() == pytest.approx(1e9, abs=1)


def test_a_parameter_named_like_a_column_of_labels():
    code = """
    data { int N, J; array[N] int<lower=1, upper=J> site; vector[N] y; }
    parameters { vector[J] level; real site_; }
    model { y ~ normal(level[site], 1); site_ ~ std_normal(); }
    """.replace("site_", "chain")
    fit = st.Model.from_code(code, engine="embedded").sample({"site": ["a", "b"], "y": [1, 2]}, seed=1)
    assert list(az.summary(fit.to_arviz()).index) == ["level[a]", "level[b]", "chain_"]


@pytest.mark.parametrize("plot", ["trace_dist", "forest", "rank", "energy", "ppc_dist", "ppc_tstat"])
def test_arvizs_plots(fitted, plot):
    names = {} if plot.startswith(("energy", "ppc")) else {"var_names": ["slope", "level"]}
    figure = (
        getattr(az, f"plot_{plot}")(fitted("county").to_arviz(), backend="matplotlib", **names).viz["figure"].item()
    )
    assert any(axes.has_data() for axes in figure.axes)


@pytest.mark.parametrize("kind", ["county", "two_peaks"])
def test_arvizs_loo(fitted, kind):
    fit = fitted(kind)
    assert az.loo(fit.to_arviz()).elpd == pytest.approx(fit.loo().elpd, abs=0.05)


def test_a_prediction_keeps_the_labels(fitted):
    prediction = fitted("county").predict({"county": ["LAKE"], "x": [0.0]})
    assert prediction.to_arviz().predictions["y_rep"].mean() == pytest.approx(-20, abs=0.5)
    assert list(prediction.summary().index) == ["expected[1]", "y_rep[1]"]
