from types import SimpleNamespace

import numpy as np
import pytest
from support import errors_off

import stanchion as st
from stanchion.engines.bfgs import ascend
from stanchion.nuts.modes.laplace import peak_near
from stanchion.nuts.warmup.metric import candidate_metrics
from stanchion.nuts.warmup.step_size import probed_step_sizes

COLLINEAR = """transformed data { vector[50] year = linspaced_vector(50, 1971, 2020); }
parameters { real level; real slope; }
model { 0.1 * (year - 2000) ~ normal(level + slope * year, 1); }"""


def random_covariance(rng, dim):
    root = np.exp(rng.uniform(-3, 3, dim))[:, None] * (rng.normal(size=(dim, dim)) + 4 * rng.normal(size=dim))
    return root @ root.T


@pytest.mark.filterwarnings("ignore::stanchion.FitWarning")
def test_a_near_gaussian_posterior_needs_few_gradients():
    model = st.Model.from_code(COLLINEAR, "embedded")
    fast, plain = model.sample(seed=1), model.sample(seed=1, survey=False)
    assert fast.settings["metric"] == "dense"
    assert fast.settings["warmup"] < 20
    assert fast.stats["n_steps"].mean() < 4 < 40 < plain.stats["n_steps"].mean()
    assert errors_off(fast["slope"], 0.1) < 4
    variance = 1 / (50 * np.var(np.arange(50)))
    assert errors_off((fast["slope"] - 0.1) ** 2, variance) < 4 < errors_off((fast["slope"] - 0.1) ** 2, 1.3 * variance)


def test_a_posterior_far_from_the_origin_keeps_its_precision():
    fit = st.Model.from_code("parameters { real x; } model { x ~ normal(1e9, 1); }", "embedded").sample(seed=1)
    assert errors_off((fit["x"] - 1e9) ** 2, 1) < 4


@pytest.mark.parametrize("seed", range(6))
def test_the_metric_of_a_gaussian_is_near_its_covariance(seed):
    rng = np.random.default_rng(seed)
    covariance = random_covariance(rng, dim := int(rng.integers(2, 10)))
    draws = rng.multivariate_normal(np.zeros(dim), covariance, 400)
    [metric] = candidate_metrics(draws, -np.linalg.solve(covariance, draws.T).T, np.ones(dim), 10.0)
    ratios = np.linalg.eigvals(np.linalg.solve(covariance, metric if metric.ndim == 2 else np.diag(metric))).real
    assert 0.6 < ratios.min() <= ratios.max() < 1.6


@pytest.mark.parametrize("seed", range(6))
def test_ascent_and_newton_find_the_top_and_curvature_of_a_badly_scaled_quadratic(seed):
    rng = np.random.default_rng(seed)
    precision = np.linalg.inv(random_covariance(rng, dim := int(rng.integers(1, 6))))

    def gradient(points):
        return -np.vecdot(points @ precision, points) / 2, -points @ precision

    density = SimpleNamespace(dim=dim, gradient=gradient, log_density=lambda points: gradient(points)[0])
    for end in ascend(gradient, 100 * rng.normal(size=(5, dim)), 120):
        peak = peak_near(density, end)
        assert peak.log_density > -0.02
        np.testing.assert_allclose(peak.root.T @ precision @ peak.root, np.eye(dim), atol=1e-3)


@pytest.mark.parametrize("dense", [False, True])
def test_the_probed_step_follows_the_stiffest_direction_in_the_units_of_the_metric(dense):
    rng = np.random.default_rng(1)
    metric = random_covariance(rng, 6) if dense else np.exp(rng.normal(0, 3, 6))
    root = np.linalg.cholesky(metric if dense else np.diag(metric))
    precision = np.linalg.inv(root * [1, 1, 1, 1, 1, 0.01] @ root.T)
    density = SimpleNamespace(dim=6, gradient=lambda points: (None, -points @ precision))
    steps = probed_step_sizes(density, rng.normal(size=(40, 6)) @ root.T, metric, rng)
    assert steps.stable == pytest.approx(2 * 0.1, rel=0.01)
    assert steps.stable / 2 < steps.usual < steps.stable


def test_the_neck_of_a_concentration_is_not_taken_for_a_mode():
    code = """data { array[60] int hits; } parameters { real<lower=0, upper=1> mean_; real<lower=1> weight;
    vector<lower=0, upper=1>[60] chance; } model { weight ~ pareto(1, 1.5);
    chance ~ beta(mean_ * weight, (1 - mean_) * weight); hits ~ binomial(30, chance); }"""
    rng = np.random.default_rng(1)
    model, data = st.Model.from_code(code, "embedded"), {"hits": rng.binomial(30, rng.beta(2, 8, 60))}
    for fit in (model.sample(data, seed=seed) for seed in range(4)):
        assert fit.diagnose().ok
        assert len(fit.modes) == 1
