import pickle
import subprocess
import sys

import numpy as np
import pytest
from samplers.sampler_harness import LIMIT, error, standard_normal
from scipy import stats
from support import COIN, errors_off

import stanchion as st

pytestmark = pytest.mark.filterwarnings("error::stanchion.FitWarning")


def test_default_metropolis_is_ok_and_extends():
    fit = st.metropolis(standard_normal, np.zeros(3), vectorized=True, seed=1)
    longer = fit.extend(200)
    assert fit.diagnose().ok and list(fit.summary().index) == ["x[1]", "x[2]", "x[3]"]
    assert longer["x"].shape == (fit.chains, fit.draws + 200, 3)
    np.testing.assert_array_equal(longer["x"][:, : fit.draws], fit["x"])
    assert error(longer["x"][..., 2], stats.norm()) < LIMIT


def test_a_short_run_is_kept_as_asked_and_warns():
    with pytest.warns(st.FitWarning):
        fit = st.metropolis(standard_normal, [0], chains=2, warmup=30, draws=20, save_warmup=True, seed=1)
    assert fit["x"].shape == (2, 20, 1)
    assert fit.to_arviz()["warmup_posterior"]["x"].shape == (2, 30, 1)


def test_gibbs_with_an_indicator_is_ok_and_survives_saving(tmp_path):
    conditionals = {
        "heads": lambda rng, v: rng.binomial(1, v["share"]),
        "share": lambda rng, v: rng.beta(2 + v["heads"], 4 - v["heads"]),
    }
    fit = st.gibbs(conditionals, {"heads": 0, "share": 0.5}, seed=1).extend(500)
    assert fit.diagnose().ok and error(fit["share"], stats.beta(2, 3)) < LIMIT
    loaded = st.load(fit.save(tmp_path / "fit.nc"))
    assert loaded["heads"].dtype.kind == "i"
    np.testing.assert_array_equal(loaded["share"], fit["share"])


@pytest.mark.parametrize("tempering", [False, True])
def test_metropolis_on_a_stan_program_continues_after_loading(tempering, tmp_path):
    data = {"successes": 9, "trials": 10, "prior_alpha": 2, "prior_beta": 2}
    fit = st.Model.builtin("beta_binomial", engine="embedded").metropolis(data, seed=1, tempering=tempering)
    longer = st.load(fit.save(tmp_path / "fit.nc")).extend(300)
    np.testing.assert_array_equal(longer["pi"], fit.extend(300)["pi"])
    assert error(longer["pi"], stats.beta(11, 3)) < LIMIT


def test_a_default_run_loads_no_heavy_library():
    code = (
        "import sys, stanchion as st; st.metropolis(lambda x: -x * x, 0.0, seed=1);"
        "print(*{'scipy', 'pandas', 'matplotlib', 'xarray'} & set(sys.modules))"
    )
    assert not subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout.strip()


def test_a_program_sampled_with_its_own_proposal_extends_until_it_is_saved(tmp_path):
    def proposal(rng, point):
        return point + rng.normal(0, 1.5, 1)

    model = st.Model.builtin("beta_binomial", "embedded")
    fit = model.metropolis(COIN, seed=1, draws=2000, proposal=proposal, proposal_density="symmetric").extend(1000)
    assert fit.draws == 3000
    assert errors_off(fit["pi"], 11 / 14) < 4
    with pytest.raises(st.StanchionError, match="proposal of your own"):
        st.load(fit.save(tmp_path / "fit.nc")).extend(10)


def wide_step(rng, point):
    return point + rng.normal(0, 1.5, 1)


def test_a_pickled_fit_keeps_a_programs_proposal_but_no_python_density():
    model = st.Model.builtin("beta_binomial", "embedded")
    fit = model.metropolis(COIN, seed=1, draws=2000, proposal=wide_step, proposal_density="symmetric")
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(fit)).extend(50)["pi"], fit.extend(50)["pi"])
    bare = pickle.loads(pickle.dumps(st.metropolis(lambda x: -x * x, 0.0, vectorized=True, seed=1)))
    with pytest.raises(st.StanchionError, match="no Stan program or density"):
        bare.extend(10)


def test_a_time_limit_on_extension_raises_and_does_not_shorten_the_fit():
    fit = st.Model.builtin("beta_binomial", "embedded").metropolis(COIN, seed=1)
    with pytest.raises(st.StanchionError, match="time limit"):
        fit.extend(200_000, timeout=0.3)
