"""Nothing on a CmdStan model rests on stanli unchecked. Here stanli is handed another program than CmdStan."""

from dataclasses import replace

import numpy as np
import pytest
from support import errors_off

import stanchion as st
from stanchion.core.errors import UnsupportedError
from stanchion.engines.cmdstan.stand_in import StandIn
from stanchion.engines.embedded import loading
from stanchion.language.program import read_program

pytestmark = pytest.mark.filterwarnings("ignore::stanchion.FitWarning")

PROGRAM = """
transformed data { real least = -40; }
parameters { real<lower=least> x; }
model { target += log_mix(0.2, normal_lpdf(x | -8, 1), normal_lpdf(x | 8, 1)); }
"""
MEAN = 0.2 * -8 + 0.8 * 8
FAULTS = {
    "wrong weights": ("model {", "model { target += 2 * inv_logit(-5 * x);"),
    "a maximum dropped": ("model {", "model { target += -200 * inv_logit(-5 * x);"),
    "a mode hidden": ("normal_lpdf(x | -8, 1)", "normal_lpdf(x | 8, 1) - 1e3 * inv_logit(-5 * x)"),
    "a false rejection": ("model {", 'model { if (x < 0) reject("no");'),
    "a false mode": ("normal_lpdf(x | -8, 1)", "log_sum_exp(normal_lpdf(x | -8, 1), normal_lpdf(x | 40, 1) + 30)"),
    "no start": ("model {", 'model { if (x < 1e300) reject("no");'),
}
WRONG_BOUND = ("least = -40", "least = -45")


@pytest.fixture(scope="module")
def model():
    return st.Model.from_code(PROGRAM, "cmdstan")


@pytest.fixture
def miscompile(monkeypatch):
    lowered = loading.lowered

    def install(old, new):
        def wrongly(program, *options):
            text = program.source.text.replace(old, new)
            return lowered(read_program(replace(program.source, text=text)), *options)

        monkeypatch.setattr(loading, "lowered", wrongly)

    return install


@pytest.fixture
def uninstall(monkeypatch):
    return lambda: monkeypatch.setattr("stanchion.engines.cmdstan.toolchain.find_toolchain", lambda: None)


def is_right(fit):
    mean = fit.expect(lambda draws: draws["x"])
    return abs(mean.value - MEAN) < 4.5 * mean.mcse < 1


def was_redone(fit):
    return any("done again on CmdStan's" in repair for repair in fit.repairs)


def test_a_right_stand_in_is_kept(model):
    fit = model.sample(seed=1).extend(100)
    assert is_right(fit) and not fit.repairs and model.density().log_density(np.zeros((1, 1))) < 0


CONSTRAINED = """
functions { real twice(real x) { return 2 * x; } }
data { vector[3] y; int none; }
transformed data { real drawn = normal_rng(0, 1); }
parameters {
  real<upper=min(y)> a; real<lower=a, upper=twice(max(y))> b; real<offset=drawn, multiplier=3> c;
  unit_vector[3] u; simplex[3] p; cov_matrix[2] S; cholesky_factor_corr[3] L; sum_to_zero_vector[3] z;
  positive_ordered[2] o; vector<lower=drawn>[none] empty;
}
model {
  [a, b, c] ~ normal(drawn, 1); target += u[1]; p ~ dirichlet(y); S ~ wishart(6, identity_matrix(2));
  L ~ lkj_corr_cholesky(3); z ~ std_normal(); o ~ exponential(1);
}
"""


def test_no_constraint_raises_a_false_alarm():
    model, data = st.Model.from_code(CONSTRAINED, "cmdstan"), {"y": [1, 2, 3], "none": 0}
    fit = model.sample(data, seed=1, draws=200, warmup=200)
    assert fit.search and not was_redone(fit)
    assert "CmdStan agree" in repr(check := st.crosscheck(fit, budget=0.1)) and "The fault" not in repr(check)


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fit_is_made_again_without_a_wrong_stand_in(model, miscompile, fault):
    miscompile(*FAULTS[fault])
    fit = model.sample(seed=1)
    assert is_right(fit) and was_redone(fit) and fit.diagnose().ok and len(fit.modes) == 2


@pytest.mark.parametrize("fault", list(FAULTS)[:4])
def test_control_without_the_check_the_fit_is_wrong(model, miscompile, monkeypatch, fault):
    miscompile(*FAULTS[fault])
    monkeypatch.setattr(StandIn, "difference", lambda self: None)
    assert not is_right(model.sample(seed=1))


def test_an_extension_is_weighed_by_cmdstan(model, miscompile):
    fit = model.sample(seed=1)
    miscompile(*FAULTS["wrong weights"])
    longer = fit.extend(200)
    assert is_right(longer) and was_redone(longer) and not fit.repairs
    assert longer.extend(1).repairs == longer.repairs


@pytest.mark.parametrize("fault", ["wrong weights", "a maximum dropped"])
def test_the_other_methods_of_a_model_are_checked(model, miscompile, fault):
    points = np.log([[32.0], [48.0]])
    right = np.diff(model.density().log_density(points))
    miscompile(*FAULTS[fault])
    assert np.diff(model.density().log_density(points)) == pytest.approx(right)
    assert np.diff(st.Model.from_code(PROGRAM, "embedded").density().log_density(points)) != pytest.approx(right)
    assert model.quadrature().marginals["x"].mean() == pytest.approx(MEAN, abs=1e-4)
    laplace = model.laplace(seed=1)
    assert errors_off(laplace["x"] < 0, 0.2) < 4.5 and "done again" in repr(laplace)


def test_metropolis_is_checked(model, miscompile):
    miscompile("model {", "model { target += 10 * x;")
    fit = model.metropolis(seed=1, search=False, chains=16, warmup=100, draws=10, steps=1)
    assert was_redone(fit) and (np.abs(np.abs(fit["x"]) - 8) < 5).mean() > 0.8


def test_a_density_that_goes_wrong_later_warns_and_turns_to_cmdstan(model, miscompile):
    miscompile("model {", "model { if (abs(x - 8) < 0.01) target += 3;")
    density = model.density()
    aside = density.log_density(np.log([[47.98]]))
    with pytest.warns(st.FitWarning, match="Earlier values may be wrong"):
        assert density.gradient(np.log([[48.0], [48.02]]))[0] == pytest.approx(aside[0], abs=0.01)


def test_wrong_bounds_leave_plain_stan(model, miscompile):
    miscompile(*WRONG_BOUND)
    fit = model.sample(seed=1)
    assert was_redone(fit) and fit.search is None and "different bounds" in str(fit.diagnose())
    with pytest.raises(UnsupportedError, match="different bounds"):
        model.quadrature()


def test_an_extension_on_the_other_engine_says_so_and_needs_the_same_density(model, miscompile, uninstall, tmp_path):
    fit = model.sample(seed=1)
    uninstall()
    longer = st.load(fit.extend(100).save(tmp_path / "fit.nc"))
    assert is_right(longer) and "Draws 1,001 to 1,100 of each chain were made on the embedded engine" in repr(longer)
    miscompile(*FAULTS["wrong weights"])
    with pytest.raises(UnsupportedError, match="not the one that made it"):
        fit.extend(100)


@pytest.mark.parametrize("method", ["sample", "metropolis"])
def test_a_saved_fit_of_a_miscomputed_density_is_not_continued_on_the_right_one(
    method, monkeypatch, miscompile, tmp_path
):
    fitted = getattr(st.Model.from_code(PROGRAM, "embedded"), method)
    right = fitted(seed=1).save(tmp_path / "right.nc")
    miscompile(*FAULTS["wrong weights"])
    wrong = fitted(seed=1).save(tmp_path / "wrong.nc")
    monkeypatch.undo()
    assert is_right(st.load(right).extend(10))
    with pytest.raises(UnsupportedError, match="not the one that made it"):
        st.load(wrong).extend(10)


@pytest.mark.parametrize("fault", ["wrong weights", "a false mode"])
def test_the_cross_check_does_not_blame_a_cmdstan_fit_for_stanli(model, miscompile, fault):
    fit = model.sample(seed=1)
    miscompile(*FAULTS[fault])
    check = st.crosscheck(fit, timeout=60)
    assert (check.verdict, check.methods) == ("agree", ("NUTS", "quadrature"))
    assert "The fault is the embedded engine's" in repr(check) and "One compiler" not in repr(check)


@pytest.mark.parametrize("fault", [FAULTS["wrong weights"], FAULTS["a maximum dropped"], WRONG_BOUND])
def test_the_cross_check_catches_an_embedded_fit_of_the_wrong_density(model, miscompile, fault):
    miscompile(*fault)
    check = st.crosscheck(st.Model.from_code(PROGRAM, "embedded").sample(seed=1), timeout=60)
    assert check.verdict == "disagree" and "embedded engine" in repr(check)


def test_without_cmdstan_the_cross_check_says_what_it_trusted(model, miscompile, uninstall):
    compiled = model.sample(seed=1)
    uninstall()
    miscompile(*FAULTS["wrong weights"])
    check = st.crosscheck(st.Model.from_code(PROGRAM, "embedded").sample(seed=1), timeout=60)
    assert check.verdict == "agree" and "One compiler was trusted" in repr(check) and "not installed" in repr(check)
    check = st.crosscheck(compiled)
    assert check.verdict == "inconclusive" and "The fault is the embedded engine's" in repr(check)
