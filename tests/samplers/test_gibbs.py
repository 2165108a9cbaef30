import numpy as np
import pytest
from scipy import stats

import stanchion as st
from samplers.sampler_harness import LIMIT, converged, error
from stanchion.core.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore::stanchion.FitWarning")

# share ~ Beta(2, 4) and hits ~ Binomial(16, share), so both marginals are known.
INIT = {"hits": 3, "share": 0.5}
BOUNDS = {"hits": (0, 16), "share": (0, 1)}
CONDITIONALS = {
    "hits": lambda rng, v: rng.binomial(16, v["share"]),
    "share": lambda rng, v: rng.beta(2 + v["hits"], 20 - v["hits"]),
}
LOG_CHOOSE = stats.binom(16, 0.5).logpmf(range(17))


def joint(v):
    return LOG_CHOOSE[v["hits"]] + (1 + v["hits"]) * np.log(v["share"]) + (19 - v["hits"]) * np.log1p(-v["share"])


def worst_error(fit):
    return max(error(fit["hits"], stats.betabinom(16, 2, 4)), error(fit["share"], stats.beta(2, 4)))


@pytest.mark.parametrize("vectorized", [False, True])
def test_full_conditionals(vectorized):
    fit = st.gibbs(CONDITIONALS, INIT, vectorized=vectorized, seed=1)
    assert fit["hits"].dtype.kind == "i" and "lp" not in fit.stats
    assert converged(fit["share"]) and worst_error(fit) < LIMIT


def test_a_wrong_conditional_fails():
    wrong = CONDITIONALS | {"share": lambda rng, v: rng.beta(1 + v["hits"], 20 - v["hits"])}
    assert worst_error(st.gibbs(wrong, INIT, vectorized=True, seed=1)) > 2 * LIMIT


@pytest.mark.parametrize("given", [["hits"], ["share"], []])
def test_metropolis_fills_in_and_the_run_continues(given):
    conditionals = {name: CONDITIONALS[name] for name in given}
    fit = st.gibbs(
        conditionals,
        INIT,
        log_density=joint,
        bounds=BOUNDS,
        discrete=["hits"],
        vectorized=True,
        seed=1,
        warmup=300,
        draws=1500,
        steps=1,
    )
    longer = fit.extend(1000)
    later = {name: longer[name][:, 1500:] for name in INIT}
    assert worst_error(fit) < LIMIT and worst_error(later) < LIMIT
    assert later["hits"].dtype.kind == "i" and later["hits"].shape[1] == 1000


def test_an_unbounded_count_and_a_badly_scaled_correlated_block():
    normal, count = stats.multivariate_normal([5, 0], [[1e-2, 9.9], [9.9, 1e4]]), stats.poisson(400)
    fit = st.gibbs(
        {},
        {"n": 300, "pair": [5, 0]},
        log_density=lambda v: normal.logpdf(v["pair"]) + count.logpmf(v["n"]),
        discrete=["n"],
        vectorized=True,
        seed=1,
        draws=500,
    )
    assert error(fit["n"], count) < LIMIT and error(fit["pair"][..., 1], stats.norm(0, 100)) < LIMIT


def test_a_joint_conditional_and_lengths():
    def both(rng, v):
        share = rng.beta(2, 4)
        return rng.binomial(16, share), share

    fit = st.gibbs({("hits", "share"): both}, INIT, seed=1, chains=3, warmup=10, draws=700, thin=2, save_warmup=True)
    assert fit["hits"].shape == (3, 700) and fit.to_arviz()["warmup_posterior"]["hits"].shape == (3, 5)
    assert worst_error(fit) < LIMIT


def test_a_variable_that_is_only_sometimes_whole_is_not_truncated():
    fit = st.gibbs({"b": lambda rng, v: 0 if rng.random() < 0.9 else rng.random()}, {"b": 0}, seed=1)
    assert 0.07 < np.mean(fit["b"] > 0) < 0.13


@pytest.mark.parametrize(
    ("conditionals", "options", "message"),
    [
        ({"hits": CONDITIONALS["hits"]}, {}, "no conditional for share"),
        (CONDITIONALS | {"hit": print}, {}, "Did you mean 'hits'"),
        (CONDITIONALS | {"share": lambda rng, v: np.nan}, {}, "share returned nan"),
        (CONDITIONALS | {"share": lambda rng, v: None}, {}, "not None"),
        (CONDITIONALS | {"share": lambda rng, v: 1.5}, {"bounds": BOUNDS}, "not a possible value"),
        (CONDITIONALS | {"hits": lambda rng, v: 1.5}, {"discrete": ["hits"]}, "not a possible value"),
        (CONDITIONALS | {"share": lambda rng, v: rng.random()}, {"vectorized": True}, "a row for each chain"),
        ({("hits", "share"): lambda rng, v: 1}, {}, "tuple of 2"),
        (CONDITIONALS, {"log_density": lambda v: 0.0 if v["hits"] == 3 else -np.inf}, "one model"),
        ([print], {}, "must be a dict"),
    ],
)
def test_refusals(conditionals, options, message):
    with pytest.raises(InputError, match=message):
        st.gibbs(conditionals, INIT, seed=1, **options)
