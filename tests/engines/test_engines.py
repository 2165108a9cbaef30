"""What both engines promise alike."""

import json

import numpy as np
import pytest
from engines.awkward import sample
from language.comparisons import compare_engines
from support import COIN, COUNTY_MODEL, county_table, errors_off

import stanchion as st
from stanchion.core.errors import ComputationError, InputError, LimitError

pytestmark = pytest.mark.filterwarnings("ignore::stanchion.FitWarning")

PLAIN = {"survey": False, "warmup": 50, "draws": 20}
FROZEN = {"survey": False, "warmup": 0, "draws": 1, "max_depth": 1}


def test_generated_programs_give_the_same_layout_and_density():
    compare_engines(seed=1, count=4, predicting=["embedded"])


@pytest.mark.parametrize("survey", [True, False])
@pytest.mark.parametrize("chains", [1, 3])
def test_settings_are_honoured_and_a_seed_repeats(engine, survey, chains):
    model = st.Model.builtin("beta_binomial", engine)
    settings = {"chains": chains, "draws": 7, "warmup": 10, "thin": 3, "save_warmup": True, "survey": survey}
    first, again, other = (model.sample(COIN, seed=seed, **settings) for seed in (2**32 - 1, 2**32 - 1, 0))
    assert first["pi"].shape == (chains, 7) and first["successes_rep"].dtype == np.int64
    assert first._posterior.warmup_draws["pi"].shape == (chains, 4)
    assert (first["pi"] == again["pi"]).all() and (first["pi"] != other["pi"]).any()
    assert first.extend(2)["pi"].shape == (chains, 9)


@pytest.mark.parametrize(
    "settings",
    [{"chains": 0}, {"draws": 1.5}, {"thin": "2"}, {"seed": -1}, {"target_accept": 1}, {"timeout": 0}, {"drawz": 1}],
)
def test_a_wrong_setting_is_named(settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        st.Model.builtin("beta_binomial", "embedded").sample(COIN, **settings)


def test_random_transformed_data_are_drawn_once(engine):
    fit = sample(engine).extend(100)
    one, two = fit.predict(seed=1), fit.predict(seed=2)
    assert len(np.unique([fit["secret_copy"], one["secret_copy"], two["secret_copy"]])) == 1
    assert errors_off(fit["x"], fit["secret_copy"][0, 0]) < 4 < errors_off(fit["x"], fit["secret_copy"][0, 0] + 0.2)
    assert (one["noise"] != two["noise"]).mean() > 0.99
    assert abs(np.corrcoef(*one["noise"][:2])[0, 1]) < 0.15
    cut = fit.predict({"cut": 0.0, "wide": 1}, seed=3)["big"][..., 0]
    np.testing.assert_allclose(cut[~np.isnan(cut)], fit["x"][~np.isnan(cut)])


def test_a_rejection_in_generated_quantities_keeps_the_parameters(engine):
    fit = sample(engine, {"cut": 0}, **PLAIN)
    assert np.isfinite(fit["x"]).all() and 0.1 < np.isnan(fit["count"]).mean() < 0.9


def test_a_posterior_far_from_zero_keeps_its_precision(engine):
    fit = sample(engine, {"centre": 1e9})
    deviations = fit["x"] - 1e9 - fit["secret_copy"]
    assert errors_off(deviations, 0) < 4 and errors_off(deviations**2, 1) < 4
    assert len(np.unique(deviations)) > 1000


def test_constants_in_a_correlation_matrix_raise_no_finding(engine, capfd):
    assert sample(engine, {"C": 1}).diagnose().ok
    assert capfd.readouterr() == ("", "")


def test_a_missing_bound_is_named_with_its_line(engine):
    with pytest.raises(ComputationError, match=r"line 25: stray has .* uniform.*<lower=1e5, upper=1e5 \+ 1e-6>"):
        sample(engine, {"U": 1}, survey=False)


def test_a_parameter_without_prior_or_data_is_called_improper(engine):
    code = "data { int K; } parameters { vector[K] x; real lonely; } model { x ~ std_normal(); }"
    model = st.Model.from_code(code, engine)
    assert "improper: lonely" in str(model.sample({"K": 1}, seed=1, max_depth=5).diagnose())
    with pytest.raises(ComputationError, match=r"improper.* lonely"):
        model.sample({"K": 0}, seed=1)


def test_sizes_and_checks_that_only_stan_can_evaluate(engine):
    assert sample(engine, {"K": 9, "roots": [1, 2, 3]}, **PLAIN).draws == 20
    with pytest.raises(InputError, match="roots"):
        sample(engine, {"K": 9, "roots": [1, 2]})
    with pytest.raises(InputError, match="work is negative: -1"):
        sample(engine, {"work": -1})


def test_initial_values_are_honoured_for_each_chain_and_the_rest_drawn(engine, tmp_path):
    (path := tmp_path / "inits.json").write_text(json.dumps([{"x": 1e4}, {"x": -1e4}]))
    fit = sample(engine, {"S": 3}, inits=path, chains=2, **FROZEN)
    assert fit["x"][0, 0] > 4000 and fit["x"][1, 0] < -4000
    assert (fit["share"][0] != fit["share"][1]).all()
    share = sample(engine, {"S": 50}, **PLAIN)["share"][0, -1]
    assert sample(engine, {"S": 50}, inits={"share": share}, draws=20).draws == 20


def test_initial_values_follow_their_labels():
    inits = {"level": {"WRIGHT": 3e4, "LAKE": 2e4, "AITKIN": 1e4}, "noise": 1e3}
    fit = st.Model.from_code(COUNTY_MODEL, "embedded").sample(county_table(), inits=inits, seed=1, **FROZEN)
    assert fit["level"][0, 0] == pytest.approx([1e4, 2e4, 3e4], rel=0.01)


@pytest.mark.parametrize(
    ("inits", "complaint"),
    [
        ({"shar": [0.5, 0.5]}, "Did you mean 'share'"),
        ([{}] * 3, "3 sets of values for 4 chains"),
        ({"share": [1.0]}, "shape"),
        ({"share": [0.5, 0.6]}, "simplex"),
        ({"x": np.nan}, "missing"),
        (0, "must map"),
    ],
)
def test_wrong_initial_values_are_refused(engine, inits, complaint):
    for survey in (True, False):
        with pytest.raises(st.StanchionError, match=complaint):
            sample(engine, {"S": 2}, inits=inits, survey=survey)


def test_only_the_kept_run_prints_and_only_what_the_program_says(engine, capsys):
    sample(engine, {"chatty": 1}, chains=1, draws=2)
    lines = capsys.readouterr().out.splitlines()
    assert lines == ["from transformed data", *["from generated quantities", "from a function"] * 2]


def test_a_wide_generated_quantity_is_read_or_left_out(engine):
    fit = sample(engine, {"wide": 100_000}, chains=2, warmup=20, draws=3, survey=False)
    assert (fit["big"] == fit["x"][..., None]).all() and fit["big"].shape == (2, 3, 100_000)
    with pytest.raises(LimitError, match=r"need [\d,.]+ GB"):
        sample(engine, {"wide": 100_000}, draws=1_000_000, survey=False, timeout=20)


def test_omitted_variables_are_neither_stored_nor_counted(engine):
    fit = st.Model.from_code(COUNTY_MODEL, engine).sample(county_table(), omit="log_lik", seed=1, **PLAIN)
    assert fit.extend(1).variables == ["slope", "noise", "level", "expected", "y_rep"]
    with pytest.raises(LimitError, match=r"of 185 values need 592.0 GB"):
        st.Model.from_code(COUNTY_MODEL, engine).sample(county_table(), draws=10**8)


SIMULATION = """
data { int N; real mu; }
parameters { vector[N - N] nothing; }
generated quantities { array[N] real y = normal_rng(rep_vector(mu, N), 1); }
"""


@pytest.mark.parametrize("has_block", [True, False])
def test_a_program_without_parameters_is_simulated(engine, has_block):
    code = SIMULATION if has_block else SIMULATION.replace("parameters { vector[N - N] nothing; }", "")
    model = st.Model.from_code(code, engine)
    fit = model.sample({"N": 2, "mu": 3}, seed=1, save_warmup=True, thin=2).extend(500)
    assert fit.diagnose().ok and len(np.unique(fit["y"])) == 4 * 1500 * 2
    assert errors_off(fit["y"], 3) < 4
    new = fit.predict({"N": 3, "mu": -1})["y"]
    assert new.shape == (4, 1500, 3) and errors_off(new, -1) < 4
    assert (new != fit.predict({"N": 3, "mu": -1}, seed=9)["y"]).all()
    if has_block:
        assert model.sample({"N": 0, "mu": 0}, draws=2, chains=1).extend(1).predict()["y"].shape == (1, 3, 0)
