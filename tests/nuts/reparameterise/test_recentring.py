from dataclasses import replace

import numpy as np
import pytest
from support import errors_off

import stanchion as st
from stanchion.core.monitor import Monitor
from stanchion.engines.cmdstan.engine import CmdStanEngine
from stanchion.engines.selection import open_engine
from stanchion.nuts.reparameterise import rewriting as warp_module
from stanchion.nuts.reparameterise.recentring import keeps_the_posterior
from stanchion.nuts.reparameterise.warping import Warping
from stanchion.nuts.request import Request

GROUPS = """data { int J; int N; array[N] int group; vector[N] y; }
parameters { real level; real<lower=0> spread; vector[J] z; }
transformed parameters { vector[J] effect = level + spread * z; }
model { level ~ normal(0, 5); spread ~ normal(0, 2); z ~ std_normal(); y ~ normal(effect[group], 1); }
generated quantities { real unseen = normal_rng(level, spread); }"""
SIZES = np.resize([2, 8, 30, 60], 24)
GROUP = np.repeat(np.arange(len(SIZES)), SIZES)
_rng = np.random.default_rng(1)
Y = _rng.normal(1, 0.8, len(SIZES))[GROUP] + _rng.normal(size=len(GROUP))
DATA = {"J": len(SIZES), "N": len(Y), "group": GROUP + 1, "y": Y}


def exact_means(y=Y, group=GROUP):
    """Given the spread all else is Gaussian, so one integral gives every mean."""
    spread = np.linspace(0.001, 4, 4000)
    sizes = np.bincount(group)
    means, variances = np.bincount(group, y) / sizes, spread[:, None] ** 2 + 1 / sizes
    precision = 1 / 25 + (1 / variances).sum(axis=1)
    level = (means / variances).sum(axis=1) / precision
    logs = (precision * level**2 - (means**2 / variances + np.log(variances)).sum(axis=1) - np.log(precision)) / 2
    weights = np.exp(logs - spread**2 / 8 - logs.max())
    effect = level[:, None] + spread[:, None] ** 2 / variances * (means - level[:, None])
    values = {"spread": spread, "level": level, "effect": effect, "unseen": level}
    return {name: np.average(x, axis=0, weights=weights) for name, x in values.items()}


def worst_error(fit):
    return max(errors_off(fit[name], mean) for name, mean in exact_means().items())


@pytest.fixture(scope="module")
def model():
    return st.Model.from_code(GROUPS, "embedded")


@pytest.fixture(scope="module")
def fit(model):
    return model.sample(DATA, seed=1)


@pytest.mark.filterwarnings("ignore::stanchion.FitWarning")
def test_well_measured_effects_are_recentred_and_need_far_fewer_gradients(model, fit):
    def draws_per_gradient(fit):
        return fit.summary()["ess_bulk"].min() / fit.stats["n_steps"].sum()

    assert fit.settings["recentred"] == "z"
    assert fit.diagnose().ok
    assert worst_error(fit) < 4
    assert draws_per_gradient(fit) > 5 * draws_per_gradient(model.sample(DATA, seed=1, survey=False))


def test_a_recentred_fit_shows_the_program_as_written(model, fit):
    assert set(fit.to_arviz()["posterior"].data_vars) == {"level", "spread", "z", "effect", "unseen"}
    points = np.column_stack([fit["level"][0], np.log(fit["spread"][0]), fit["z"][0]])
    np.testing.assert_allclose(fit.stats["lp"][0], model.density(DATA).log_density(points), rtol=1e-8)


def test_a_recentred_fit_continues_alike_after_it_is_saved(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    longer = st.load(tmp_path / "fit.nc").extend(3000)
    np.testing.assert_array_equal(longer["z"], fit.extend(3000)["z"])
    assert longer.stats["n_steps"][:, 1000:].mean() < 1.2 * fit.stats["n_steps"].mean()
    assert worst_error(longer) < 4


@pytest.mark.parametrize("options", [{"chains": 1}, {"omit": ["effect"]}, {"thin": 2, "save_warmup": True}])
def test_options_hold_under_a_warp(model, options):
    fit = model.sample(DATA, seed=2, **options)
    assert fit.settings["recentred"] == "z"
    assert errors_off(fit["spread"], exact_means()["spread"]) < 4


def test_a_centred_funnel_is_never_warped_and_its_neck_is_reached():
    code = """data { int J; int N; array[N] int group; vector[N] y; }
    parameters { real level; real<lower=0> spread; vector[J] effect; }
    model { level ~ normal(0, 5); spread ~ normal(0, 2); effect ~ normal(level, spread); y ~ normal(effect[group], 1); }
    """
    rng, group = np.random.default_rng(1), np.repeat(np.arange(60), np.resize([1, 2, 40], 60))
    y = rng.normal(0, 0.15, 60)[group] + rng.normal(size=len(group))
    model, data = st.Model.from_code(code, "embedded"), {"J": 60, "N": len(y), "group": group + 1, "y": y}
    for fit in (model.sample(data, seed=seed) for seed in range(4)):
        assert "non-centred" in fit.repairs[0]
        assert errors_off(fit["spread"], exact_means(y, group)["spread"]) < 4


def test_cmdstan_recentres_only_where_that_repays_a_build(monkeypatch):
    model = st.Model.from_code(GROUPS, "cmdstan")
    assert "recentred" not in model.sample(DATA, seed=1).settings
    monkeypatch.setattr(CmdStanEngine, "build_seconds", 0.0)
    fit = model.sample(DATA, seed=1).extend(1000)
    assert fit.settings["recentred"] == "z"
    assert fit.stats["n_steps"].mean() < 12
    assert worst_error(fit) < 4


def test_a_rewriting_without_its_jacobian_is_biased_and_is_refused(fit, monkeypatch):
    edited = warp_module.edited
    warp, points = fit._posterior.adaptation.warp, fit._posterior.adaptation.position
    with open_engine(fit._posterior.problem, Monitor()) as engine:
        assert keeps_the_posterior(Warping(engine), warp, points)
        monkeypatch.setattr(warp_module, "edited", lambda program, edits: edited(program, edits[:-1]))
        assert not keeps_the_posterior(broken := Warping(engine), warp, points)
        plan = replace(Request().plan(), starts=points)
        assert errors_off(broken.sample(plan, warp).draws["spread"], exact_means()["spread"]) > 4
