"""From a program and its data to a posterior with a known answer, on both engines."""

import json

import numpy as np
import pytest
from scipy import stats
from support import COIN, SHARED, errors_off, needs_shared

import stanchion as st

CASES = sorted(path.parent.name for path in SHARED.glob("posteriors/*/model.stan")) or ["none"]


def test_coin_agrees_with_its_exact_posterior_and_not_with_another(engine):
    fit = st.Model.builtin("beta_binomial", engine).sample(COIN, chains=4, warmup=5000, draws=5000, seed=84735)
    assert fit["pi"].shape == (4, 5000)
    assert (fit.engine, fit.settings["warmup"], fit.repairs) == (engine, 5000, ())
    for posterior, is_right in ((stats.beta(11, 3), True), (stats.beta(10, 2), False)):
        gaps = [errors_off(fit["pi"], posterior.mean())]
        gaps += [errors_off(fit["pi"] < posterior.ppf(level), level) for level in (0.05, 0.5, 0.95)]
        assert (max(gaps) < 4) == is_right


@needs_shared
@pytest.mark.parametrize("case", CASES)
def test_shared_posterior_matches_its_reference(case, engine):
    folder = SHARED / "posteriors" / case
    fit = st.Model(folder / "model.stan", engine).sample(folder / "data.json", seed=1)
    reference = json.loads((folder / "reference.json").read_text())["variables"]
    summary = fit.summary().loc[list(reference)]
    means, errors, spreads = np.array([(x["mean"], x["mcse_mean"], x["sd"]) for x in reference.values()]).T
    combined = np.hypot(summary["mcse_mean"], errors)
    assert (abs(summary["mean"] - means) < 5 * combined).all()
    assert (abs(summary["mean"] - (means + spreads / 2)) > 5 * combined).any()
    assert fit.diagnose().ok
    assert len(fit.modes) == 1


def test_a_seed_fixes_the_draws(engine):
    model = st.Model.builtin("beta_binomial", engine)
    first, again, other = (model.sample(COIN, seed=seed) for seed in (5, 5, 6))
    for name in first:
        np.testing.assert_array_equal(first[name], again[name])
    assert not np.array_equal(first["pi"], other["pi"])
    assert len({chain.tobytes() for chain in first["pi"]}) == 4
    unseeded = model.sample(COIN)
    np.testing.assert_array_equal(model.sample(COIN, seed=unseeded.seed)["pi"], unseeded["pi"])


@pytest.mark.filterwarnings("ignore::stanchion.FitWarning")
def test_given_settings_are_honoured_exactly(engine):
    options = {"thin": 3, "target_accept": 0.97, "max_depth": 2, "save_warmup": True}
    fit = st.Model.builtin("beta_binomial", engine).sample(COIN, seed=1, chains=3, warmup=200, draws=50, **options)
    assert fit["pi"].shape == (3, 50)
    assert fit["successes_rep"].dtype.kind == "i"
    assert fit.to_arviz()["warmup_posterior"]["pi"].shape == (3, 67)
    assert fit.stats["tree_depth"].max() == 2
    assert fit.stats["acceptance_rate"].mean() > 0.95
    assert fit.repairs == ()


def test_a_program_without_outputs_has_a_repr():
    assert "no output variables" in repr(st.Model.from_code("model {}", "embedded").sample(seed=1))


@needs_shared
@pytest.mark.filterwarnings("ignore::stanchion.FitWarning")
def test_early_rejections_are_counted_and_not_printed(capfd):
    folder = SHARED / "posteriors" / "radon"
    fit = st.Model(folder / "model.stan", "cmdstan").sample(folder / "data.json", seed=1, survey=False)
    assert fit.settings["rejections"] > 0
    assert capfd.readouterr() == ("", "")
