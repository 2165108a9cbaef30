import numpy as np
import pytest
from language.comparisons import read
from scipy import stats
from support import COIN, errors_off

import stanchion as st
from stanchion.data.binding import bind
from stanchion.data.problem import Problem
from stanchion.engines.equivalence import density_difference
from stanchion.engines.selection import open_density
from stanchion.language import separation
from stanchion.language.separation import separate
from stanchion.workflow.prior import sample_prior

DATA = {"y": [2.1, 3.4, 2.9, 4.0]}


def fit_of(parameters, model, derived=""):
    blocks = f"parameters {{ {parameters} }} transformed parameters {{ {derived} }} model {{ {model} }}"
    code = f"data {{ int N; vector[N] y; }} {blocks}"
    return st.Model.from_code(code, engine="embedded").sample(DATA, seed=1)


def curves(axes):
    return {line.get_label(): line.get_data() for line in axes.lines}


@pytest.mark.parametrize(
    "likelihood",
    [
        "y ~ normal(mu, 1);",
        "for (value in y) value ~ normal(mu, 1);",
        "for (n in 1:N) target += log_mix(0.9, normal_lpdf(y[n] | mu, 1), normal_lpdf(y[n] | mu, 3));",
        "vector[N] terms; for (n in 1:N) terms[n] = normal_lpdf(y[n] | mu, 1); target += sum(terms);",
    ],
)
def test_the_likelihood_is_taken_out_however_it_is_spelt(likelihood):
    fit = fit_of("real mu;", f"mu ~ normal(-1, 2); {likelihood}")
    draws = sample_prior(fit._posterior).draws["mu"]
    assert errors_off(draws, -1) < 4 and errors_off((draws + 1) ** 2, 4) < 4
    assert errors_off(fit["mu"], -1) > 20


@pytest.mark.filterwarnings("ignore::stanchion.FitWarning")
def test_a_hierarchy_and_bounds_shape_the_prior():
    fit = fit_of(
        "real<lower=0> s; real mu; real<lower=0, upper=4> noise;",
        "s ~ normal(0, 1); mu ~ normal(1, s); y ~ normal(mu, noise);",
        "real twice = 2 * mu;",
    )
    draws = sample_prior(fit._posterior).draws
    for name, mean in {"s": np.sqrt(2 / np.pi), "mu": 1, "noise": 2, "twice": 2}.items():
        assert errors_off(draws[name], mean) < 4


def test_an_improper_prior_is_named_and_not_drawn():
    fit = fit_of(
        "real centre; real mu; real<lower=0> noise;",
        "mu ~ normal(centre, 1); noise ~ lognormal(0, 0.3); y ~ normal(mu, noise);",
    )
    centre, mu, noise = fit.plot.prior_posterior().axes
    assert "flat prior" in centre.get_title() and "improper prior" in mu.get_title()
    assert "prior" not in curves(centre) | curves(mu)
    x, heights = curves(noise)["prior"]
    assert np.trapezoid(np.abs(heights - stats.lognorm(0.3).pdf(x)), x) < 0.1


@pytest.mark.parametrize("model", ["target += -dot_self(y - mu) / 2;", "y - mu ~ normal(0, 1);"])
def test_an_unclear_statement_is_declared_or_refused(model):
    figure = fit_of("real mu;", f"mu ~ normal(0, 2); {model}").plot.prior_posterior()
    assert "Taken for likelihood" in figure.get_supxlabel()
    x, heights = curves(figure.axes[0])["likelihood (scaled)"]
    assert x[heights.argmax()] == pytest.approx(3.1, abs=0.02)
    fit = fit_of("real mu;", model)  # With no other prior, this statement may be one.
    with pytest.raises(st.StanchionError, match=r"line 1 may belong.*prior="):
        fit.plot.prior_posterior()
    x, heights = curves(fit.plot.prior_posterior(prior={"mu": stats.norm(0, 2)}).axes[0])["prior"]
    np.testing.assert_allclose(heights, stats.norm(0, 2).pdf(x))


@pytest.mark.parametrize("declaration", ["real mu;", "real<lower=0> mu;", "real<upper=9> mu;"])
@pytest.mark.parametrize("prior", ["mu ~ normal(0, 1);", ""])
def test_one_parameter_has_its_exact_likelihood(declaration, prior):
    figure = fit_of(declaration, f"{prior} y ~ normal(mu, 1);").plot.prior_posterior()
    x, heights = curves(figure.axes[0])["likelihood (scaled)"]
    exact = stats.norm(3.1, 0.5).pdf(x)
    np.testing.assert_allclose(heights / heights.max(), exact / exact.max(), atol=1e-9)


def test_one_of_several_has_its_integrated_likelihood():
    fit = fit_of("real a; real b;", "a ~ normal(2, 1); b ~ normal(0, 0.5); y ~ normal(a + b, 1);")
    x, heights = curves(fit.plot.prior_posterior("a").axes[0])["likelihood (scaled)"]
    exact = stats.norm(3.1, np.sqrt(0.5)).pdf(x)
    assert np.nanmean(np.abs(heights / np.nanmax(heights) - exact / exact.max())) < 0.1


def test_a_built_in_program_has_exact_curves():
    drawn = curves(st.Model.builtin("beta_binomial", "embedded").sample(COIN, seed=1).plot.prior_posterior().axes[0])
    np.testing.assert_allclose(drawn["prior"][1], stats.beta(2, 2).pdf(drawn["prior"][0]))
    x, heights = drawn["likelihood (scaled)"]
    assert x[np.nanargmax(heights)] == pytest.approx(0.9, abs=0.005)


def with_effects(model):
    functions = """real prior_lp(real x) { x ~ normal(1, 2); return x; }
    real fitted_lp(vector y, real x) { y ~ normal(x, 1); return x; }"""
    blocks = f"data {{ int N; vector[N] y; }} parameters {{ real mu; }} model {{ {model} }}"
    return read(f"functions {{ {functions} }} {blocks}")


@pytest.mark.parametrize(
    "model",
    [
        "print(prior_lp(mu)); y ~ normal(mu, 1);",
        "mu ~ normal(1, 2); print(y[1] - mu, target()); y ~ normal(mu, 1);",
        "mu ~ normal(1, 2); real unused = fitted_lp(y, mu);",
    ],
)
def test_the_prior_keeps_every_term_of_its_own(model):
    found, exact = separate(with_effects(model)), with_effects("mu ~ normal(1, 2);")
    densities = [open_density(Problem(p, bind(p, DATA), 1, "embedded")) for p in (found.program, exact)]
    assert not found.flat
    assert density_difference(*densities, np.linspace(-3, 3, 7)[:, None]) is None


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        ("y ~ normal(mu, 1); target += -0.5 * target(); mu ~ normal(1, 2);", "reads target"),
        ("mu ~ normal(1, 2); y ~ normal(mu, 1); if (fitted_lp(y, mu) > 0) {}", "from a condition"),
        ("real at = 0; at = fitted_lp(y, mu); mu ~ normal(at / 2, 1);", "gives a variable its value"),
        ("y ~ normal(prior_lp(mu), 1);", "may belong"),
        ("target += normal_lpdf(y | mu, 1) - square(mu);", "may belong"),
    ],
)
def test_terms_that_cannot_be_taken_out_alone_are_refused(model, cause):
    with pytest.raises(st.StanchionError, match=f"line 2 .*{cause}"):
        separate(with_effects(model))


def test_a_split_that_the_tree_lets_through_is_still_checked(monkeypatch):
    program = with_effects("mu ~ normal(1, 2); y ~ normal(mu, 1); target += -square(target()) / 50;")
    fit = st.Model.from_code(program.source.text, "embedded").sample(DATA, seed=1)
    monkeypatch.setattr(separation, "_require_separate_terms", lambda program: None)
    with pytest.raises(st.StanchionError, match=r"do not add up.*prior="):
        sample_prior(fit._posterior)


@pytest.mark.parametrize(
    ("model", "flat"),
    [
        ("if (N > 0) y ~ normal(mu, 2); else y ~ normal(mu, 3);", {"mu"}),
        ("mu ~ normal(1e9, 9); real unused = fitted_lp(y, mu);", set()),
    ],
)
def test_a_sound_split_passes_the_check_far_from_zero(model, flat):
    fit = st.Model.from_code(with_effects(model).source.text, "embedded").sample({"y": np.add(DATA["y"], 1e9)}, seed=1)
    assert sample_prior(fit._posterior).separation.flat == flat
