import numpy as np
import pytest
from scipy import special, stats

import stanchion as st
from stanchion.core.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore::stanchion.FitWarning")


def gamma(x):
    return 2 * np.log(x) - x


def two_modes(x):
    return np.logaddexp(np.log(0.2) - x**2 / 2, np.log(0.8) - (x - 500) ** 2 / 2)


@pytest.fixture(scope="module")
def fit():
    return st.metropolis(gamma, 1.0, bounds=(0, None), vectorized=True, chains=8, seed=1)


def test_a_python_density_is_checked_afresh_even_after_extension(fit):
    for each in fit, fit.extend(100):
        check = st.crosscheck(each)
        assert (check.verdict, check.methods) == ("agree", ("Metropolis", "quadrature", "fresh Metropolis"))


def test_a_second_density_is_compared_point_by_point(fit):
    assert st.crosscheck(fit, log_density=lambda x: gamma(x) + 7, vectorized=True).verdict == "agree"
    assert st.crosscheck(fit, log_density=lambda x: gamma(x) + x / 50, vectorized=True).flagged == ("x",)


def test_draws_alone_are_inconclusive_until_given_an_answer(fit, tmp_path):
    loaded = st.load(fit.save(tmp_path / "fit.nc"))
    check = st.crosscheck(loaded)
    assert check.verdict == "inconclusive" and "log_density=" in check.skipped["fresh Metropolis"]
    assert st.crosscheck(loaded, exact=stats.gamma(3)).verdict == "agree"
    assert st.crosscheck(loaded, exact=stats.gamma(4)).verdict == "disagree"
    assert st.crosscheck(loaded, log_density=gamma, bounds=(0, None), vectorized=True).verdict == "agree"


def test_a_forgotten_hastings_term_is_caught():
    def fitted(proposal_density):
        return st.metropolis(
            gamma, 1.0, bounds=(0, None), vectorized=True, chains=8, seed=1,
            proposal=lambda rng, x: rng.lognormal(np.log(x)), proposal_density=proposal_density,
        )  # fmt: skip

    assert st.crosscheck(fitted("symmetric")).verdict == "disagree"
    assert st.crosscheck(fitted(lambda y, x: -np.log(y) - np.log(y / x) ** 2 / 2)).verdict == "agree"


def test_a_missed_mode_is_caught():
    options = {"vectorized": True, "chains": 8, "seed": 1}
    assert st.crosscheck(st.metropolis(two_modes, 0.0, **options)).verdict == "agree"
    assert st.crosscheck(st.metropolis(two_modes, 0.0, search=False, **options)).verdict == "disagree"


@pytest.mark.parametrize(("spread", "verdict"), [(0.6, "agree"), (0.36, "disagree")])
def test_conditionals_are_checked_against_the_joint_density(spread, verdict):
    fit = st.gibbs(
        {"a": lambda rng, v: rng.normal(0.8 * v["b"], spread), "b": lambda rng, v: rng.normal(0.8 * v["a"], spread)},
        {"a": 0.0, "b": 0.0},
        log_density=lambda v: -(v["a"] ** 2) / 2 - (v["b"] - 0.8 * v["a"]) ** 2 / 0.72,
        vectorized=True,
        seed=1,
    )
    assert st.crosscheck(fit).verdict == verdict


@pytest.mark.parametrize(("prior", "verdict"), [(2, "agree"), (4, "disagree")])
def test_conditionals_of_discrete_variables_are_checked_too(prior, verdict):
    def joint(v):
        ways = -special.gammaln(v["hits"] + 1) - special.gammaln(7 - v["hits"])
        return ways + (v["hits"] + 1) * np.log(v["share"]) + (9 - v["hits"]) * np.log1p(-v["share"])

    conditionals = {
        "hits": lambda rng, v: rng.binomial(6, v["share"]),
        "share": lambda rng, v: rng.beta(prior + v["hits"], 10 - v["hits"]),
    }
    init, bounds = {"hits": 3, "share": 0.5}, {"hits": (0, 6), "share": (0, 1)}
    fit = st.gibbs(conditionals, init, log_density=joint, bounds=bounds, discrete=["hits"], vectorized=True, seed=1)
    assert st.crosscheck(fit).verdict == verdict
    bare = st.gibbs(conditionals, init, vectorized=True, seed=1)
    assert st.crosscheck(bare).verdict == "inconclusive"
    assert st.crosscheck(bare, exact={"hits": stats.betabinom(6, 2, 4), "share": stats.beta(2, 4)}).verdict == verdict


def test_quadrature_of_a_python_density_can_serve_as_the_exact_answer(fit):
    result = st.quadrature(gamma, 1.0, bounds=(0, None), vectorized=True)
    assert result.log_evidence.value == pytest.approx(np.log(2)) and result.marginal("x").mean() == pytest.approx(3)
    assert st.crosscheck(fit, exact=result).verdict == "agree"


def test_quadrature_takes_hints_in_the_form_of_init():
    def spiked(v):
        return np.logaddexp(-(v["x"] ** 2) / 2, np.log(1e7) - ((v["x"] - 1.2345) * 1e7) ** 2 / 2)

    result = st.quadrature(spiked, {"x": 0.0}, vectorized=True, hints=[{"x": 1.2345}])
    assert result.marginal("x").mean() == pytest.approx(1.2345 / 2, rel=1e-4)
    with pytest.raises(InputError, match="inside the bounds"):
        st.quadrature(gamma, 1.0, bounds=(0, None), hints=[-1])
