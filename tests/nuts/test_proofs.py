from dataclasses import replace

import numpy as np
import pytest
from support import errors_off
from troubled_programs import CENTRED_SCHOOLS, SCHOOLS, SMALL_SPREAD

import stanchion as st
from stanchion.core.monitor import Monitor
from stanchion.engines.selection import open_density
from stanchion.language import hierarchy, rewriting
from stanchion.nuts.proofs import NonCentringProof, proved_problem

pytestmark = pytest.mark.filterwarnings("ignore::stanchion.FitWarning")

# Long enough to show a funnel, and with no later repairs to wait for.
SHORT = {"draws": 1000, "target_accept": 0.8, "max_depth": 6}
LOG_SCHOOLS = """%s data { int J; vector[J] y; vector[J] sigma; }
parameters { real centre; real v; vector[J] effect; %s }
transformed parameters { %s }
model { centre ~ normal(0, 5); v ~ normal(0, 1.5); %s y ~ normal(effect, sigma); }"""


def schools(prior, functions="", parameters="", transformed="", data=SCHOOLS, **options):
    code = LOG_SCHOOLS % (functions, parameters, transformed, prior)
    return st.Model.from_code(code, "embedded").sample(data, **{"seed": 1} | options)


def exact_v():
    v = np.linspace(-9, 9, 1801)
    y, variances = np.array(SCHOOLS["y"]), np.square(SCHOOLS["sigma"]) + np.exp(2 * v)[:, None]
    precision = 1 / 25 + (1 / variances).sum(axis=1)
    logs = (y / variances).sum(axis=1) ** 2 / precision - (y**2 / variances + np.log(variances)).sum(axis=1)
    return np.average(v, weights=np.exp((logs - np.log(precision)) / 2 - v**2 / 4.5))


def is_non_centred(fit):
    return any("non-centred" in repair for repair in fit.repairs)


def difference(fit, run=None):
    problem = replace(fit._posterior.problem, non_centred=("effect",))
    assert problem.as_sampled().program is not problem.program
    densities = open_density(problem), open_density(problem.as_sampled())
    return NonCentringProof(problem, Monitor()).difference(*densities, run or fit._posterior)


@pytest.fixture
def trusting(monkeypatch):
    """Non-centre whatever Stan allows, as if the tree showed nothing."""
    monkeypatch.setattr(hierarchy, "reads_target", lambda program: False)
    monkeypatch.setattr(hierarchy, "_may_cut_off", lambda *_: False)
    return monkeypatch


@pytest.mark.parametrize(
    ("prior", "transformed"),
    [
        ("real s = v; s = exp(s); effect ~ normal(centre, s);", ""),
        ("real s; s = v / 2; s *= 2; effect ~ normal(centre, exp(s)); s = -1;", ""),
        ("real s = v, t = exp(s); s = centre; effect ~ normal(s, t);", ""),
        ("{ real s = exp(v); effect ~ normal(centre, s); } { real s = v; }", ""),
        ("effect ~ normal(centre, s);", "real s = v; s = exp(s);"),
        ("if (v < 100) effect ~ normal(centre, exp(v));", ""),
        ("effect ~ normal(centre, exp(v)); if (J < 0) print(target());", ""),
    ],
)
def test_a_scale_is_followed_through_its_assignments(prior, transformed):
    fit = schools(prior, transformed=transformed)
    assert is_non_centred(fit)
    assert errors_off(fit["v"], exact_v()) < 4


UNSOUND = [
    ("effect ~ normal(centre, exp(v)); target += 0.01 * target();", ""),
    ("effect ~ normal(centre, exp(v)); if (target() > 0) target += -0.5;", ""),
    ("effect ~ normal(centre, exp(v)); temper_lp();", "functions { void temper_lp() { target += target() / 99; } }"),
    ("if (v > -1) effect ~ normal(centre, v + 1.1); else effect ~ normal(centre, 0.1);", ""),
    ("if (v < 8) effect ~ normal(centre, exp(v) * (8 - v) / 8); else effect ~ std_normal();", ""),
]


@pytest.mark.parametrize(("prior", "functions"), UNSOUND)
def test_the_tree_and_the_check_each_stop_an_unsound_non_centring(prior, functions, request):
    fit = schools(prior, functions, survey=False, draws=300, warmup=300)
    program = fit._posterior.problem.program
    assert hierarchy.non_centred(program, ["effect"]) is program
    request.getfixturevalue("trusting")
    assert difference(fit)


def test_a_rewrite_that_cuts_off_half_agrees_on_the_rest_and_is_not_used(monkeypatch):
    prior = "if (J < 0) effect ~ normal(centre, v); else effect ~ normal(centre, exp(v));"
    fit = schools(prior, **SHORT)
    assert not is_non_centred(fit)
    assert (fit["v"] < 0).mean() > 0.3
    monkeypatch.setattr(NonCentringProof, "difference", lambda *_: None)
    wrong = schools(prior, **SHORT)
    monkeypatch.undo()
    assert is_non_centred(wrong) and wrong["v"].min() > 0
    assert "rejects" in difference(fit, wrong._posterior)


def test_the_check_passes_among_other_constraints_and_far_from_zero():
    others = "simplex[3] p; unit_vector[2] u; cholesky_factor_corr[2] L; real<lower=0, upper=1> q; vector[0] none;"
    prior = "effect ~ normal(centre, exp(v)); q ~ beta(0.05, 0.05);"
    assert difference(schools(prior, parameters=others, survey=False, draws=200, warmup=200)) is None
    far = CENTRED_SCHOOLS.replace("centre ~ normal(0,", "centre ~ normal(1e9,")
    fit = st.Model.from_code(far, "embedded").sample(SCHOOLS | {"y": np.add(SCHOOLS["y"], 1e9)}, seed=1)
    assert is_non_centred(fit)
    assert errors_off(fit["spread"] < 1, SMALL_SPREAD) < 4


@pytest.mark.parametrize(
    "prior", ["real s = v; s = exp(s); effect ~ normal(centre, s);", UNSOUND[0][0], "effect ~ normal(centre, exp(v));"]
)
def test_a_saved_fit_is_continued_only_if_its_non_centring_was_sound(prior, trusting, tmp_path):
    trusting.setattr(NonCentringProof, "difference", lambda *_: None)
    if "real s" in prior:
        trusting.setattr(hierarchy, "_substituted", lambda e, *_: hierarchy.tree.Name("v"))
    fit = schools(prior, **SHORT)
    assert is_non_centred(fit)
    trusting.undo()
    fit.save(tmp_path / "fit.nc")
    loaded = st.load(tmp_path / "fit.nc")._posterior
    if prior == "effect ~ normal(centre, exp(v));":
        assert proved_problem(loaded, Monitor()).non_centred == ("effect",)
    else:
        with pytest.raises(st.StanchionError, match="cannot be extended"):
            proved_problem(loaded, Monitor())


def with_generated(generated, parameters="parameters { real a; } model { a ~ normal(0, 1); }"):
    functions = """functions { real checked(real x) { if (x < -1) reject("low"); return x; }
        real relayed(real x) { return checked(x); } real endless(real x) { while (1) {} return x; } }"""
    return st.Model.from_code(f"{functions} {parameters} generated quantities {{ {generated} }}", "embedded")


@pytest.mark.parametrize(
    "generated",
    [
        "real<lower=-1> gone = a; real kept = 2 * a;",
        "real kept = 2 * a; real gone = checked(a);",
        "real kept = 2 * a; real gone = relayed(a);",
        'real gone = a; if (a < -1) reject("low: ", gone); real kept = 2 * a;',
        "real kept = normal_rng(a, 1); simplex[2] gone = [a < -1, 1]';",
    ],
)
def test_omitting_a_variable_that_rejects_leaves_the_others_as_they_were(generated, tmp_path):
    model = with_generated(generated)
    fit = model.sample(seed=1, omit="gone")
    assert fit.variables == ["a", "kept"]
    np.testing.assert_array_equal(fit["kept"], model.sample(seed=1)["kept"])
    longer = fit.extend(200)
    np.testing.assert_array_equal(np.isnan(longer["kept"]), longer["a"] < -1)
    fit.save(tmp_path / "fit.nc")
    assert "gone" in proved_problem(st.load(tmp_path / "fit.nc")._posterior, Monitor()).as_sampled().program.outputs


def test_omitting_is_checked_in_a_simulation():
    model = with_generated("real kept = normal_rng(0, 1); real<lower=0> gone = kept;", parameters="")
    assert np.nanmin(model.sample(seed=1, omit="gone")["kept"]) > 0


def test_omitting_what_never_rejects_is_kept():
    model = with_generated("real<lower=0> gone = gamma_rng(1, 1); real kept = normal_rng(a, 1); real twice = 2 * a;")
    fit = model.sample(seed=1, omit="gone")
    assert (fit.repairs, fit._posterior.problem.as_sampled().program.outputs) == ((), ["a", "kept", "twice"])


def test_an_omitted_call_that_cannot_reject_is_never_made():
    fit = with_generated("real kept = 2 * a; real gone = endless(a);").sample(seed=1, omit="gone", timeout=60)
    np.testing.assert_array_equal(fit["kept"], 2 * fit["a"])


def test_an_omission_that_changes_the_density_is_undone(monkeypatch):
    code = "parameters { real a; } transformed parameters { real<lower=0> b = a; } model { a ~ normal(1, 1); }"
    model = st.Model.from_code(code, "embedded")
    monkeypatch.setattr(
        "stanchion.data.problem.omitting", lambda program, _: rewriting._without(program, "transformed parameters")
    )
    fit = model.sample(seed=1, omit="b")
    assert "as written" in fit.repairs[0]
    np.testing.assert_array_equal(fit["a"], model.sample(seed=1)["a"])


def test_a_survey_that_a_print_misled_is_not_used(monkeypatch):
    code = """functions { real tilt_lp(real x) { target += log(1 + %d * (x > 10)); return x; } } parameters { real x; }
    model { target += log_mix(0.5, normal_lpdf(x | 0, 1), normal_lpdf(x | 30, 1)); print(tilt_lp(x)); }"""
    fit = st.Model.from_code(code % 3, "embedded").sample(seed=1, draws=300)
    assert not fit.repairs and (fit["x"] > 10).mean() == pytest.approx(0.8, abs=0.02)
    monkeypatch.setattr(rewriting, "EVALUATING", "/* %s */")
    fit = st.Model.from_code(code % 4, "embedded").sample(seed=1, draws=300)
    assert "without its print" in fit.repairs[0] and fit.search is None
