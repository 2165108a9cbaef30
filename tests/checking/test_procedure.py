import math
import pickle
import time
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from support import COIN, COUNTY_MODEL, county_table

import stanchion as st
from stanchion.checking.densities import compare_densities
from stanchion.core.errors import InputError
from stanchion.data.labels import Labels
from stanchion.engines.cmdstan.toolchain import require_toolchain

pytestmark = pytest.mark.filterwarnings("ignore::stanchion.FitWarning")

NO_JACOBIAN = "parameters { real mu; real<lower=0> sigma; } model { mu ~ normal(0, 1); log(sigma) ~ normal(0, 0.5); }"
FAR_MODE = """
parameters { real a; real b; real x; }
model { [a, b] ~ normal(0, 1); target += log_mix(0.3, normal_lpdf(x | 0, 1), normal_lpdf(x | 200, 1)); }
"""
NORMALS = "data { int N; } parameters { vector[N] x; } model { x ~ normal(0, 1); }"


@pytest.fixture(autouse=True)
def on_one_engine(request, monkeypatch):
    """A build for each program would be slow, so only the tests that are about CmdStan find it."""
    if not {"engine", "with_cmdstan"} & set(request.fixturenames):
        monkeypatch.setattr("stanchion.engines.cmdstan.toolchain.find_toolchain", lambda: None)


@pytest.fixture
def with_cmdstan():
    require_toolchain()


def embedded(code):
    return st.Model.from_code(code, "embedded")


@pytest.fixture(scope="module")
def coin():
    return st.Model.builtin("beta_binomial", "embedded").sample(COIN, seed=1)


@pytest.fixture(scope="module")
def counties():
    return embedded(COUNTY_MODEL).sample(county_table(), seed=1)


def test_the_textbook_case_agrees_with_every_method(engine):
    fit = st.Model.builtin("beta_binomial", engine).sample(COIN, chains=4, warmup=5000, draws=5000, seed=84735)
    check = st.crosscheck(fit)
    assert (check.verdict, check.flagged, check.skipped) == ("agree", (), {})
    assert set(check.methods) == {"NUTS", "Metropolis", "quadrature", "exact"}
    assert any("CmdStan agree" in reason for reason in check.reasons)
    means = check.table.loc["pi", "mean"]
    assert means["exact"] == pytest.approx(11 / 14) == means["quadrature"]
    errors = (means["NUTS"] - 11 / 14) / fit.summary().mcse_mean["pi"]
    assert means["NUTS - exact (MCSE)"] == pytest.approx(errors, rel=0.1, abs=0.01)
    assert check.smallest_shift < 0.1 and "9 times in 10" in repr(check)


def test_the_seed_follows_from_the_fit(coin):
    table = st.crosscheck(coin).table
    assert table.equals(st.crosscheck(coin).table)
    assert not table.Metropolis.equals(st.crosscheck(coin, seed=2).table.Metropolis)


def test_loaded_and_pickled_fits_are_checked_alike(coin, tmp_path):
    table = st.crosscheck(coin).table
    assert table.equals(st.crosscheck(st.load(coin.save(tmp_path / "fit.nc"))).table)
    assert table.equals(st.crosscheck(pickle.loads(pickle.dumps(coin))).table)


@pytest.mark.parametrize(
    "exact", [{"pi": st.conjugate.BetaBinomial(2, 2).update(9, 10)}, {"pi": stats.beta(11, 3)}, stats.beta(11, 3)]
)
def test_forms_of_an_exact_answer(coin, exact):
    check = st.crosscheck(coin, exact=exact)
    assert check.verdict == "agree" and {"exact", "built-in exact"} < set(check.methods)


def test_an_exact_answer_for_a_generated_count(coin):
    assert st.crosscheck(coin, exact={"successes_rep": stats.betabinom(10, 11, 3)}).verdict == "agree"
    assert st.crosscheck(coin, exact={"successes_rep": stats.binom(10, 11 / 14)}).flagged == ("successes_rep",)


def test_a_missing_jacobian_is_caught_and_named():
    fit = embedded(NO_JACOBIAN).sample(seed=1)
    assert st.crosscheck(fit).verdict == "agree"  # The samplers are right about the wrong program.
    by_exact = st.crosscheck(fit, exact={"mu": stats.norm(), "sigma": stats.lognorm(0.5)})
    by_hand = st.crosscheck(
        fit, log_density=lambda v: -(v["mu"] ** 2) / 2 - 2 * np.log(v["sigma"]) ** 2 - np.log(v["sigma"])
    )
    for check in by_exact, by_hand:
        assert (check.verdict, check.flagged) == ("disagree", ("sigma",))
        assert "sigma" in check.reasons[0]
        assert check.table.differs["sigma"].any() and not check.table.differs["mu"].any()


def test_a_gamma_scale_used_as_a_rate_is_caught():
    fit = embedded("parameters { real<lower=0> wait; } model { wait ~ gamma(3, 2); }").sample(seed=1)
    assert st.crosscheck(fit, exact={"wait": stats.gamma(3, scale=2)}).flagged == ("wait",)
    assert st.crosscheck(fit, exact={"wait": stats.gamma(3, scale=1 / 2)}).verdict == "agree"


def test_a_mode_missed_without_the_survey_is_caught_and_one_found_agrees():
    model = embedded(FAR_MODE)
    plain = model.sample(seed=1, survey=False)
    assert plain.diagnose().ok
    check = st.crosscheck(plain)
    assert (check.verdict, check.flagged) == ("disagree", ("x",))
    surveyed = model.sample(seed=1)
    assert len(surveyed.modes) == 2 and st.crosscheck(surveyed).verdict == "agree"


def test_a_biased_sampler_is_caught_under_the_label_of_its_element(counties):
    assert st.crosscheck(counties).verdict == "agree"
    run, level = counties._posterior, counties["level"].copy()
    level[..., 1] += 0.25 * level[..., 1].std()
    biased = st.Fit(replace(run, draws={**run.draws, "level": level}))
    assert st.crosscheck(biased).flagged == ("level[LAKE]",)


def test_an_exact_answer_for_one_element(counties):
    check = st.crosscheck(counties, exact={"level[2]": stats.norm(0, 1)})
    assert check.flagged == ("level[LAKE]",) and check.table.exact["slope"].isna().all()


def test_a_hand_written_density_of_constrained_parameters_needs_no_jacobian():
    fit = embedded("parameters { simplex[3] p; } model { p ~ dirichlet([2, 3, 4]'); }").sample(seed=1)
    right = st.crosscheck(fit, log_density=lambda v: np.log(v["p"]) @ [1, 2, 3], vectorized=True)
    assert right.verdict == "agree" and {"your density", "quadrature"} < set(right.methods)
    slightly_wrong = st.crosscheck(fit, log_density=lambda v: np.log(v["p"]) @ [1, 2, 3.05], vectorized=True)
    assert slightly_wrong.verdict == "disagree" and "more than a constant" in slightly_wrong.reasons[0]


def test_a_hand_written_density_is_never_called_on_a_bound(coin):
    check = st.crosscheck(coin, log_density=lambda v: 10 * math.log(v["pi"]) + 2 * math.log(1 - v["pi"]))
    assert check.verdict == "agree" and "your density" in check.methods


def test_a_costly_density_is_sampled_in_its_fast_form_with_fewer_evaluations(counties):
    check = st.crosscheck(counties, budget=1e-3)
    assert check.verdict == "agree" and any("fast form agree" in reason for reason in check.reasons)
    assert check.smallest_shift > st.crosscheck(counties).smallest_shift


def test_constant_elements_are_no_obstacle():
    check = st.crosscheck(embedded("parameters { corr_matrix[2] R; } model { R ~ lkj_corr(3); }").sample(seed=1))
    assert check.verdict == "agree" and "quadrature" in check.methods and check.smallest_shift < 0.15


def test_a_metropolis_fit_is_checked_by_nuts():
    model = embedded(FAR_MODE)
    check = st.crosscheck(model.metropolis(seed=1))
    assert (check.verdict, check.methods) == ("agree", ("Metropolis", "NUTS"))
    assert st.crosscheck(model.metropolis(seed=1, search=False)).flagged == ("x",)


def test_a_fit_that_is_not_ok_is_inconclusive_unless_sound_methods_differ():
    short = st.Model.builtin("beta_binomial", "embedded").sample(COIN, seed=1, draws=20, warmup=100)
    check = st.crosscheck(short)
    assert check.verdict == "inconclusive" and "not ok" in check.reasons[0]
    assert st.crosscheck(short, exact=stats.beta(3, 11)).verdict == "disagree"


@pytest.mark.parametrize(
    "code", ["parameters { real x; real y; } model { y ~ normal(0, 1); }", "generated quantities { real z = 1; }"]
)
def test_programs_with_no_posterior_are_inconclusive(code):
    check = st.crosscheck(embedded(code).sample(seed=1, draws=100, warmup=100))
    assert check.verdict == "inconclusive" and "Metropolis" in check.skipped and "Could not run" in repr(check)


def test_a_large_model_is_inconclusive_unless_an_exact_answer_covers_it():
    fit = embedded(NORMALS).sample({"N": 300}, seed=1)
    check = st.crosscheck(fit)
    assert check.verdict == "inconclusive" and "budget" in check.skipped["Metropolis"]
    partly = st.crosscheck(fit, exact={"x[1]": stats.norm()})
    assert partly.verdict == "inconclusive" and "covers x[2]," in partly.reasons[0]
    assert st.crosscheck(fit, exact={"x": stats.norm()}).verdict == "agree"


def test_the_clock_only_aborts(counties):
    check = st.crosscheck(counties, timeout=1e-6)
    assert check.verdict == "inconclusive" and "time" in check.skipped["Metropolis"]

    def slow(values):
        time.sleep(0.002)
        return -(values["x"] @ values["x"]) / 2

    check = st.crosscheck(embedded(NORMALS).sample({"N": 3}, seed=1), log_density=slow, timeout=1)
    assert "time" in check.skipped["your density"]


def test_a_program_that_only_cmdstan_evaluates(with_cmdstan):
    code = "parameters { vector[1] x; } model { x ~ normal(determinant([[1, 0], [0, 2 + 0 * x[1]]]), 1); }"
    fit = st.Model.from_code(code, "cmdstan").sample(seed=1)
    check = st.crosscheck(fit)
    assert check.verdict == "inconclusive" and "determinant" in check.skipped["Metropolis"]
    assert st.crosscheck(fit, log_density=lambda v: -((v["x"] - 2) ** 2) / 2).verdict == "agree"


def test_the_default_check_compiles_within_its_time_limit(coin, with_cmdstan, tmp_path, monkeypatch):
    monkeypatch.setattr("stanchion.engines.cmdstan.building.builds_folder", lambda: tmp_path)
    for options, why in ({"compile": False}, "has not compiled"), ({"timeout": 1}, "time limit"):
        check = st.crosscheck(coin, **options)
        assert why in check.skipped["both engines"] and "One compiler was trusted" in repr(check)
    check = st.crosscheck(coin)
    assert "CmdStan agree" in repr(check) and "One compiler" not in repr(check)


def test_densities_that_differ_in_support_conflict():
    whole = embedded(NORMALS).density({"N": 2})
    cut = embedded(NORMALS.replace("model {", 'model { if (x[2] > 1) reject("no");')).density({"N": 2})
    points = np.random.default_rng(1).normal(size=(30, 2))
    agree, sentence, suspects = compare_densities({"a": whole, "b": cut}, points, Labels())
    assert not agree and suspects == ["x[2]"] and "one is zero" in sentence


def test_the_report_holds_the_verdict(coin, tmp_path):
    page = st.crosscheck(coin, exact=stats.beta(3, 11)).report(tmp_path / "check.html").read_text()
    assert "disagree" in page and "Metropolis" in page


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"exact": {"Pi": stats.beta(11, 3)}}, "Did you mean 'pi'"),
        ({"exact": {"pi": 0.78}}, "frozen scipy"),
        ({"exact": {"pi": stats.poisson(3)}}, "discrete"),
        ({"exact": {"pi": stats.norm([0, 1])}}, "shape"),
        ({"log_density": lambda pi: 10 * np.log(pi)}, "a dict with the keys pi"),
        ({"log_density": lambda v: np.nan}, "NaN"),
        ({"log_density": 3}, "must be a function"),
        ({"bounds": (0, 1), "log_density": sum}, "has its own"),
        ({"budget": -1}, "positive"),
        ({"timeout": "1"}, "timeout must be numeric"),
        ({"timeout": 0}, "positive"),
    ],
)
def test_mistakes_are_named(coin, options, message):
    with pytest.raises(InputError, match=message):
        st.crosscheck(coin, **options)


def test_only_a_fit_can_be_checked():
    with pytest.raises(InputError, match="takes a Fit"):
        st.crosscheck(embedded(NORMALS))
