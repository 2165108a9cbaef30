import numpy as np
import pytest
from samplers.sampler_harness import LIMIT, converged, error
from scipy import stats

from stanchion.core.errors import InputError
from stanchion.samplers import Gibbs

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


def worst_error(run):
    return max(error(run.draws["hits"], stats.betabinom(16, 2, 4)), error(run.draws["share"], stats.beta(2, 4)))


@pytest.mark.parametrize("vectorized", [False, True])
def test_full_conditionals(vectorized):
    run = Gibbs(CONDITIONALS, INIT, vectorized=vectorized).sample(seed=1)
    assert run.draws["hits"].dtype.kind == "i" and "lp" not in run.stats
    assert converged(run.draws["share"]) and worst_error(run) < LIMIT


def test_a_wrong_conditional_fails():
    wrong = CONDITIONALS | {"share": lambda rng, v: rng.beta(1 + v["hits"], 20 - v["hits"])}
    assert worst_error(Gibbs(wrong, INIT, vectorized=True).sample(seed=1)) > 2 * LIMIT


@pytest.mark.parametrize("given", [["hits"], ["share"], []])
def test_metropolis_fills_in_and_the_run_continues(given):
    conditionals = {name: CONDITIONALS[name] for name in given}
    gibbs = Gibbs(conditionals, INIT, log_density=joint, bounds=BOUNDS, discrete=["hits"], vectorized=True)
    run = gibbs.sample(seed=1, warmup=300, draws=1500, steps=1)
    later = gibbs.extend(run, 1000)
    assert worst_error(run) < LIMIT and worst_error(later) < LIMIT
    assert later.draws["hits"].dtype.kind == "i" and later.length == 1000


def test_an_unbounded_count_and_a_badly_scaled_correlated_block():
    normal, count = stats.multivariate_normal([5, 0], [[1e-2, 9.9], [9.9, 1e4]]), stats.poisson(400)
    run = Gibbs(
        {},
        {"n": 300, "pair": [5, 0]},
        log_density=lambda v: normal.logpdf(v["pair"]) + count.logpmf(v["n"]),
        discrete=["n"],
        vectorized=True,
    ).sample(seed=1, draws=500)
    assert error(run.draws["n"], count) < LIMIT and error(run.draws["pair"][..., 1], stats.norm(0, 100)) < LIMIT


def test_a_joint_conditional_and_lengths():
    def both(rng, v):
        share = rng.beta(2, 4)
        return rng.binomial(16, share), share

    run = Gibbs({("hits", "share"): both}, INIT).sample(
        seed=1, chains=3, warmup=10, draws=700, thin=2, save_warmup=True
    )
    assert run.draws["hits"].shape == (3, 700) and run.warmup_draws["hits"].shape == (3, 5)
    assert worst_error(run) < LIMIT


def test_a_variable_that_is_only_sometimes_whole_is_not_truncated():
    run = Gibbs({"b": lambda rng, v: 0 if rng.random() < 0.9 else rng.random()}, {"b": 0}).sample(seed=1)
    assert 0.07 < np.mean(run.draws["b"] > 0) < 0.13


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
        Gibbs(conditionals, INIT, **options).sample(seed=1)
