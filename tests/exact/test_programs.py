"""Quadrature and the closed forms, checked against each other on Stan's own densities."""

import json
from pathlib import Path

import numpy as np
import pytest
import stanli
from scipy import stats

from stanchion.core.errors import ComputationError, InputError
from stanchion.core.monitor import Monitor
from stanchion.data.binding import bind
from stanchion.data.problem import Problem
from stanchion.engines.embedded.density import EmbeddedDensity
from stanchion.exact.builtin import PROGRAMS, posterior_of
from stanchion.exact.quadrature import quadrature
from stanchion.language.program import read_program
from stanchion.language.source import Source

pytestmark = pytest.mark.filterwarnings("error")
ROOT = Path(__file__).parents[2]
MODES = ROOT.parent / "shared" / "modes"
HEIGHTS = {"known_sd": 7, "prior_weight": 0.3, "prior_mean": [165, 178], "prior_sd": [1, 2]}
BUILT_IN = [
    *(
        ("beta_binomial", {"successes": successes, "trials": trials, "prior_alpha": 2, "prior_beta": 3})
        for successes, trials in [(9, 10), (0, 0), (3 * 10**8, 10**9)]
    ),
    *(
        (name, {"N": len(y), "y": y, **prior})
        for name, values, prior in [
            ("normal_normal", [170, 165.5], {"known_sd": 10, "prior_mean": 190, "prior_sd": 20}),
            ("bimodal_prior", [168, 171, 174.5], HEIGHTS),
            ("gamma_poisson", [1, 0, 3], {"prior_shape": 3, "prior_rate": 4}),
        ]
        for y in (values, [])
    ),
]


def stan_density(code, data=None):
    program = read_program(Source.from_text(code, "model.stan", []))
    return EmbeddedDensity(Problem(program, bind(program, data or {}), 1, "embedded"), Monitor())


def test_every_built_in_program_has_an_exact_posterior():
    assert {path.stem for path in (ROOT / "stan").glob("*.stan")} == set(PROGRAMS)
    with pytest.raises(InputError, match="Did you mean 'gamma_poisson'"):
        posterior_of("gamma_poison", {})
    with pytest.raises(InputError, match="lack 'prior_shape'"):
        posterior_of("gamma_poisson", {})


@pytest.mark.parametrize(("name", "data"), BUILT_IN)
def test_built_in_programs_have_their_stated_posteriors(name, data):
    result = quadrature(stan_density((ROOT / "stan" / f"{name}.stan").read_text(), data))
    [(parameter, family)] = posterior_of(name, data).items()
    found, exact = result.marginal(parameter), family.distribution
    assert abs(found.mean() - exact.mean()) < 1e-5 * exact.std()
    assert found.std() == pytest.approx(exact.std(), rel=1e-5)
    assert found.cdf(exact.ppf([0.01, 0.4, 0.9])) == pytest.approx([0.01, 0.4, 0.9], abs=1e-5)


@pytest.mark.parametrize(("name", "data"), BUILT_IN)
def test_built_in_programs_generate_log_lik_and_replicates(name, data):
    fit = stanli.Model(ROOT / "stan" / f"{name}.stan", data=data).sample(chains=1, samples=2000, refresh=0)
    [parameter] = posterior_of(name, data)
    draws = np.ravel(fit[parameter])
    if data.get("N") == 0:
        assert list(fit.names) == [parameter]
        return
    if name == "beta_binomial":
        sampling, observed, columns = (
            stats.binom(data["trials"], draws),
            data["successes"],
            ("log_lik", "successes_rep"),
        )
    else:
        sampling = stats.poisson(draws) if name == "gamma_poisson" else stats.norm(draws, data["known_sd"])
        observed, columns = data["y"][1], ("log_lik[2]", "y_rep[2]")
    log_lik, replicates = (np.ravel(fit[column]) for column in columns)
    assert log_lik == pytest.approx((getattr(sampling, "logpmf", None) or sampling.logpdf)(observed), abs=1e-4)
    variance = sampling.var().mean()
    assert abs((replicates - sampling.mean()).mean()) <= 4 * np.sqrt(variance / 2000)
    assert (replicates - sampling.mean()).var() == pytest.approx(variance, rel=0.2)


@pytest.mark.skipif(not MODES.is_dir(), reason="needs the shared multimodal programs")
@pytest.mark.parametrize("name", ["far", "heavy_tail", "heights", "lost_sign", "overlapping", "three_scales"])
def test_multimodal_programs(name):
    marginal = quadrature(stan_density((MODES / f"{name}.stan").read_text())).marginal("x")
    for answer in json.loads((MODES / "answers.json").read_text())[name]:
        assert marginal.cdf(answer["x_below"]) == pytest.approx(answer["probability"], abs=5e-5)
    assert np.isnan(marginal.std()) == (name == "heavy_tail")


@pytest.mark.skipif(not MODES.is_dir(), reason="needs the shared posteriors")
def test_eight_schools_with_the_effects_integrated_out():
    code = """
    data { int schools; vector[schools] estimate; vector[schools] std_error; }
    parameters { real centre; real<lower=0> spread; }
    model {
      centre ~ normal(0, 5);
      spread ~ cauchy(0, 5);
      estimate ~ normal(centre, sqrt(square(spread) + square(std_error)));
    }"""
    data = json.loads((MODES.parent / "posteriors" / "eight_schools" / "data.json").read_text())
    spread = quadrature(stan_density(code, data)).marginal("spread")
    assert (spread.mean(), spread.cdf(1)) == pytest.approx((3.598, 0.200), abs=5e-4)


def test_a_simplex_has_three_marginals_from_two_coordinates():
    code = "parameters { simplex[3] p; } model { target += dirichlet_lpdf(p | [2, 5, 0.8]'); }"
    for marginal, share in zip(quadrature(stan_density(code)).marginal("p"), [2, 5, 0.8], strict=True):
        truth = stats.beta(share, 7.8 - share)
        assert marginal.std() == pytest.approx(truth.std(), rel=1e-5)
        assert np.abs(marginal.cdf(truth.ppf([0.01, 0.5, 0.9])) - [0.01, 0.5, 0.9]).max() < marginal.cdf_error < 2e-4


def test_a_unit_vector_is_not_monotone_in_either_coordinate():
    first = quadrature(stan_density("parameters { unit_vector[2] u; } model { target += 2 * u[1]; }")).marginal("u[1]")
    angle = stats.vonmises(2)
    assert abs(first.mean() - angle.expect(np.cos)) < first.mean_error < 1e-4
    assert abs(first.cdf(0.5) - 2 * angle.cdf(-np.pi / 3)) < first.cdf_error < 0.01


def test_rounding_noise_in_a_far_tail_is_not_taken_for_mass():
    code = """
    parameters { real<lower=0> a; real<lower=0> b; }
    model { target += -2.5 * log(a + b); {1, 5, 2, 9, 0, 7, 3} ~ beta_binomial(20, a, b); }"""
    share, size = np.meshgrid(np.linspace(0.0025, 0.9975, 200), np.exp(np.linspace(-6, 21, 300)))
    chances = stats.betabinom.pmf(np.array([1, 5, 2, 9, 0, 7, 3])[:, None, None], 20, share * size, (1 - share) * size)
    mean_share = np.average(share, weights=chances.prod(axis=0) / np.sqrt(size))
    found = quadrature(stan_density(code)).expect(lambda p: p["a"] / (p["a"] + p["b"]))
    assert found.value == pytest.approx(mean_share, abs=1e-4)


@pytest.mark.parametrize(
    "code",
    [
        "parameters { real<lower=0> s; } model { }",
        "parameters { real<lower=0> s; } model { target += -log(s); }",
        "parameters { real<lower=0, upper=1> p; } model { target += -log1m(p); }",
        "parameters { real<lower=0> s; } model { 1.5 ~ normal(0, s); }",
        "parameters { real a; real b; } model { 1.5 ~ normal(a + b, 1); }",
    ],
)
def test_improper_programs_are_refused(code):
    with pytest.raises(ComputationError, match="looks improper"):
        quadrature(stan_density(code))
