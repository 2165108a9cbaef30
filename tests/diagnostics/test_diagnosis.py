"""Each finding, on a program built to cause it."""

import warnings

import pytest
import troubled_programs as programs
from troubled_programs import NORMAL, SCHOOLS

import stanchion as st

PLAIN = {"survey": False}
DRIFTING = {"warmup": 0, "draws": 500, "max_depth": 2, "inits": {"x": [0, 300]}, **PLAIN}
CAUSES = {
    "trend": (programs.UNEVEN.replace("1000", "30"), DRIFTING, "x[2]", "longer warm-up"),
    "stuck": (NORMAL.replace("0, 1", "0, 1e-6"), {"warmup": 0, "inits": {"x": 1e-6}, **PLAIN}, "x", "flat for 1,000"),
    "disagreement": (
        programs.TWO_PEAKS,
        {"inits": [{"x": x} for x in (0, 0, 900, 900)], **PLAIN},
        "x",
        "different modes",
    ),
    "slow_mixing": (programs.UNEVEN.replace("1000", "20"), {"warmup": 10, "max_depth": 2, **PLAIN}, "x[2]", "extend"),
    "divergences": (programs.WALL, {}, "x", "<lower=0>"),
    "tree_depth": (programs.UNEVEN, {"warmup": 10, "max_depth": 3, **PLAIN}, "x[2]", "max_depth"),
    "energy": (programs.NEAL.replace("[9]", "[60]"), PLAIN, "y", "E-BFMI"),
    "nan": (programs.NAN_OUTPUT, {}, "root", "NaN"),
    "heavy_tails": (programs.CAUCHY, {}, "x", "quantiles"),
    "ridge": (programs.SUM_ONLY % "a ~ normal(0, 100); b ~ normal(0, 100);", {}, "a", "a and b"),
    "improper": (programs.NO_PRIOR, {"draws": 100}, "forgotten", "no prior"),
}


def sampled(code, data=None, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        return st.Model.from_code(code, "embedded").sample(data, seed=1, **options), caught


@pytest.mark.parametrize("kind", CAUSES)
def test_finding_names_the_variable_and_what_to_do(kind):
    code, options, variable, words = CAUSES[kind]
    fit, caught = sampled(code, **options)
    finding = next(finding for finding in fit.diagnose().findings if finding.kind == kind)
    assert finding.variable == variable
    assert words in str(finding)
    assert "NOT OK" in repr(fit)
    assert [(warning.category, warning.filename) for warning in caught] == [(st.FitWarning, __file__)]


def test_funnel_names_the_scale_the_line_and_the_spelling():
    fit, _ = sampled(programs.CENTRED_SCHOOLS, SCHOOLS, **PLAIN)
    kinds = [finding.kind for finding in fit.diagnose().findings]
    funnel = fit.diagnose().findings[kinds.index("funnel")]
    assert funnel.variable == "spread"
    assert "line 6" in funnel.evidence
    assert "vector<offset=centre, multiplier=spread>[J] effect;" in funnel.advice
    assert kinds.index("funnel") < kinds.index("divergences")


def test_a_flat_ridge_is_found_by_plain_stan_and_called_improper_once_pilots_follow_it():
    assert "ridge" in sampled(programs.SUM_ONLY % "", draws=200, **PLAIN)[0].diagnose().kinds
    assert "improper" in sampled(programs.SUM_ONLY % "", draws=200)[0].diagnose().kinds


@pytest.mark.parametrize(
    "code",
    [
        NORMAL,
        "parameters { corr_matrix[3] r; simplex[2] s; } model { r ~ lkj_corr(2); }",
        "parameters { real<lower=0> x; } model { x ~ lognormal(0, 0.8); }",
        "generated quantities { real x = normal_rng(0, 1); }",
        """parameters { real a; real b; } model { a ~ normal(0, 1e3); b ~ normal(0, 1e3);
           rep_vector(0, 50) ~ normal(a + b * linspaced_vector(50, 1971, 2020), 1); }""",
    ],
    ids=["normal", "constant diagonal", "skewed", "no parameters", "correlated but identified"],
)
def test_a_healthy_fit_has_no_finding_and_no_warning(code):
    fit, caught = sampled(code)
    assert fit.diagnose().findings == ()
    assert not caught


def test_funnel_blames_the_element_that_scales_the_effects():
    code = """parameters { vector<lower=0>[2] scale; vector[8] effect; }
        model { scale ~ lognormal(0, 2); effect ~ normal(0, scale[2]); }"""
    findings = sampled(code, **PLAIN)[0].diagnose().findings
    assert [finding.variable for finding in findings if finding.kind == "funnel"] == ["scale[2]"]
