import json
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from support import SHARED, needs_shared
from troubled_programs import SWITCHING, TWO_PEAKS

import stanchion as st

ANSWERS = json.loads((SHARED / "modes/answers.json").read_text()) if SHARED.is_dir() else {"none": []}
HEIGHTS = {"y": [168, 171, 174.5], "known_sd": 7, "prior_weight": 0.5, "prior_mean": [165, 178], "prior_sd": [1, 1]}


def embedded(code, **options):
    return st.Model.from_code(code, "embedded").sample(seed=1, **options)


@needs_shared
@pytest.mark.parametrize("name", ANSWERS)
def test_shared_program_has_its_exact_weights(name):
    fit = st.Model(SHARED / "modes" / f"{name}.stan", "embedded").sample(seed=1)
    for question in ANSWERS[name]:
        found = fit.expect(lambda d, cut=question["x_below"]: d["x"] < cut)
        assert abs(found.value - question["probability"]) < min(0.02, 4 * found.mcse + 1e-4)
    assert fit.diagnose().ok


def test_two_peaked_prior_matches_its_exact_mixture(engine):
    evidence = np.array([stats.norm.pdf(np.mean(HEIGHTS["y"]), at, np.sqrt(1 + 49 / 3)) for at in (165, 178)])
    model = st.Model.builtin("bimodal_prior", engine)
    fit = model.sample(HEIGHTS, seed=2, chains=3, draws=700)
    assert fit["mu"].shape == fit.stats["mode"].shape == (3, 700)
    assert (abs(fit.modes["weight"] - evidence / evidence.sum()) < 4 * fit.modes["weight_error"] + 1e-4).all()
    np.testing.assert_array_equal(fit.stats["mode"] == 1, fit["mu"] < 171.5)
    np.testing.assert_allclose(fit["log_lik"][..., 0], stats.norm.logpdf(168, fit["mu"], 7))
    (_, top), (bottom, _) = fit.intervals("mu")
    assert top < 168 < 175 < bottom
    assert fit.search["width"] >= 1e3
    longer = fit.extend(300)
    assert longer["mu"].shape == (3, 1000)
    assert (longer["mu"] < 171.5).mean() == pytest.approx(evidence[0] / evidence.sum(), abs=0.01)


def test_plain_stan_is_wrong_with_a_perfect_r_hat_where_the_default_is_right():
    plain, surveyed = embedded(TWO_PEAKS, survey=False), embedded(TWO_PEAKS)
    assert plain.diagnose().ok
    assert plain.search is None
    assert (plain["x"] < 10).mean() > 0.95
    assert (surveyed["x"] < 10).mean() == pytest.approx(0.2, abs=0.01)


@pytest.mark.parametrize("options", [{"warmup": 300}, {"inits": {"x": 0.0}}, {"target_accept": 0.9}, {"chains": 1}])
def test_modes_are_weighed_under_given_settings(options):
    assert (embedded(TWO_PEAKS, **options)["x"] < 10).mean() == pytest.approx(0.2, abs=0.01)


@pytest.mark.parametrize(
    ("first", "second", "cut"),
    [
        ("normal_lpdf(v | -3, 0.3)", "normal_lpdf(v | 12, 2)", 0),
        ("student_t_lpdf(v | 4, -30, 1)", "logistic_lpdf(v | 5, 1)", -10),
        ("double_exponential_lpdf(v | -15, 1)", "double_exponential_lpdf(v | 20, 0.5)", 0),
        ("normal_lpdf(v | 0, 1)", "normal_lpdf(v | 250000, 0.01)", 100),
    ],
    ids=["unequal widths", "not Gaussian", "kinks", "far and narrow"],
)
def test_twelve_dimensions(first, second, cut):
    fit = embedded(f"parameters {{ vector[12] v; }} model {{ target += log_mix(0.35, {first}, {second}); }}")
    assert (fit["v"][..., 0] < cut).mean() == pytest.approx(0.35, abs=0.02)


def test_mcse_matches_the_scatter_between_seeds():
    model = st.Model.from_code(
        "parameters { vector[6] v; }model { target += log_mix(0.4, gumbel_lpdf(v | -20, 1), gumbel_lpdf(v | 20, 1)); }",
        "embedded",
    )
    rows = np.array([model.sample(seed=seed).summary("v[1]")[["mean", "mcse_mean"]].iloc[0] for seed in range(20)])
    scores = (rows[:, 0] - (4 + np.euler_gamma)) / rows[:, 1]
    assert 0.5 < np.sqrt(np.mean(scores**2)) < 1.6
    # Without the weights' error the MCSE would be that of a single mode's spread, and far too small.
    assert rows[:, 1].min() > 3 * 1.3 / np.sqrt(4000)


def test_r_hat_is_still_a_test_within_modes():
    posterior = embedded(TWO_PEAKS)._posterior
    heavy, light = posterior.modes
    drifted = replace(light.run, draws={"x": light.run.draws["x"] + np.arange(4)[:, None]})
    assert st.Fit(posterior).diagnose().ok
    assert "disagreement" in st.Fit(replace(posterior, modes=[heavy, replace(light, run=drifted)])).diagnose().kinds


def test_a_negligible_optimum_is_neither_sampled_nor_an_alarm():
    fit = embedded(
        "parameters { real x; } model { target += log_mix(1e-30, normal_lpdf(x | 0, 1), normal_lpdf(x | 60, 1)); }"
    )
    assert fit["x"].min() > 50
    assert (len(fit.modes), fit.diagnose().ok) == (1, True)


def test_a_heavier_mode_without_a_maximum_is_not_lost():
    fit = embedded("""parameters { real x; }
        model { target += x < 40 ? log(1e-9) + normal_lpdf(x | 0, 1) : exponential_lpdf(x - 40 | 1); }""")
    assert fit["x"].mean() == pytest.approx(41, abs=0.2)


def test_label_switching_is_named_with_its_remedy():
    with pytest.warns(st.FitWarning, match="Label switching.*`ordered`"):
        fit = embedded(SWITCHING)
    assert fit.diagnose().findings[0].variable == "mu"
    assert embedded(SWITCHING.replace("vector[2] mu", "ordered[2] mu")).diagnose().ok


def test_too_many_modes_are_admitted():
    with pytest.warns(st.FitWarning, match="probably more"):
        embedded("parameters { real x; } model { x ~ normal(0, 300); target += 20 * cos(x); }")


@pytest.mark.parametrize(
    ("parameters", "model", "event", "chance"),
    [
        ("vector[30] z; real x;", "z ~ std_normal(); mix(0.5, N(x | 0, 1), N(x | 12, 0.3))", lambda x: x > 6, 0.5),
        ("real x;", "mix(0.4, -((x + 20) / 5)^20 - log(9.735), N(x | 20, 1))", lambda x: x < 0, 0.4),
        ("vector[5] x;", "mix(0.5, N(x | 0, 0.1), N(x | 0, 3))", lambda x: abs(x).max(axis=2) < 0.5, 0.5),
        ("vector[5] x;", "mix(0.5, N(x | 3, 0.3), N(x | 0, 3))", lambda x: abs(x - 3).max(axis=2) < 1.2, 0.5),
    ],
    ids=["declared last", "flat top", "spike and slab", "on a wide slope"],
)
def test_modes_that_hide_from_a_climb(parameters, model, event, chance):
    model = model.replace("mix", "target += log_mix").replace("N(", "normal_lpdf(")
    fit = embedded(f"parameters {{ {parameters} }} model {{ {model}; }}")
    assert event(fit["x"]).mean() == pytest.approx(chance, abs=0.02)


def test_a_mode_too_light_for_a_draw_is_noted_and_appears_in_a_longer_fit():
    fit = embedded(TWO_PEAKS.replace("0.2", "1e-4"))
    assert (len(fit.modes), (fit["x"] < 10).sum(), fit.diagnose().ok) == (2, 0, True)
    assert [note.kind for note in fit.diagnose().notes] == ["missed_modes"]
    assert len(fit.plot.modes().axes) and len(fit.plot.density().axes)
    assert (fit.extend(9000)["x"] < 10).sum() == 4


def test_past_the_limit_of_dimensions_another_mode_is_still_reported():
    code = (
        "parameters { vector[501] x; } model { target += log_mix(0.3, normal_lpdf(x | -3, 1), normal_lpdf(x | 3, 1)); }"
    )
    with pytest.warns(st.FitWarning):
        assert "missed_modes" in embedded(code, draws=100).diagnose().kinds
