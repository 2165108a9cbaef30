import math

import numpy as np
import pytest
from scipy import stats

import stanchion as st
from samplers.sampler_harness import LIMIT, converged, error, standard_normal
from stanchion.core.errors import InputError
from stanchion.samplers.metropolis import Metropolis
from stanchion.samplers.user_functions import PythonDensity, Target
from stanchion.samplers.variables import BoundsTransform

pytestmark = pytest.mark.filterwarnings("ignore::stanchion.FitWarning")

BOUNDS = {"share": (0, 1), "rate": (2, None), "debt": (None, 0)}
INIT = {"share": 0.5, "rate": 3, "debt": -1}


def bounded(v):
    return 2 * np.log(v["share"]) + np.log1p(-v["share"]) + np.log(v["rate"] - 2) - v["rate"] + v["debt"]


def bounded_errors(vectorized):
    draws = st.metropolis(bounded, INIT, bounds=BOUNDS, vectorized=vectorized, seed=1)
    pairs = (
        (draws["share"], stats.beta(3, 2)),
        (draws["rate"], stats.gamma(2, 2)),
        (-draws["debt"], stats.expon()),
    )
    return [error(*pair) for pair in pairs]


@pytest.mark.parametrize("vectorized", [False, True])
def test_bounds_carry_their_jacobian(vectorized):
    assert max(bounded_errors(vectorized)) < LIMIT


def test_no_jacobian_fails(monkeypatch):
    constrain = BoundsTransform.constrain
    monkeypatch.setattr(BoundsTransform, "constrain", lambda self, u: (constrain(self, u)[0], np.zeros(len(u))))
    fit = st.metropolis(lambda x: 2 * np.log(x) - x, 1.0, bounds=(0, None), vectorized=True, seed=1)
    assert error(fit["x"], stats.gamma(3)) > 2 * LIMIT


@pytest.mark.parametrize("seed", range(5))
def test_transform_inverts_and_its_jacobian_matches_differences(seed):
    rng = np.random.default_rng(seed)
    lower, upper = rng.choice([-np.inf, -3.0, 0.5], 6), rng.choice([np.inf, 1.0, 40.0], 6)
    transform, free = BoundsTransform(lower, upper), rng.normal(0, 2, (20, 6))
    points, log_jacobian = transform.constrain(free)
    np.testing.assert_allclose(transform.unconstrain(points), free, atol=1e-9)
    slopes = (transform.constrain(free + 1e-5)[0] - transform.constrain(free - 1e-5)[0]) / 2e-5
    np.testing.assert_allclose(np.log(np.abs(slopes)).sum(axis=1), log_jacobian, atol=1e-5)


def test_shapes_follow_init():
    def sampled(function, init, **options):
        fit = st.metropolis(function, init, seed=1, chains=2, warmup=5, draws=3, **options)
        return {name: fit[name].shape for name in fit.variables}

    assert sampled(standard_normal, [0]) == {"x": (2, 3, 1)}
    assert sampled(lambda x: -(x**2), 0) == {"x": (2, 3)}
    assert sampled(standard_normal, (1, 0.5), bounds=[(0, None), (0, 1)]) == {"x": (2, 3, 2)}
    named = sampled(lambda v: -np.sum(v["m"] ** 2) - v["a"] ** 2, {"m": np.zeros((4, 5)), "a": 0})
    assert named == {"m": (2, 3, 4, 5), "a": (2, 3)}


def test_without_a_search_each_chain_starts_where_it_is_told():
    function, starts = lambda v: -(v["a"] ** 2), [{"a": -500}, {"a": 900}]
    fit = st.metropolis(function, starts, seed=1, search=False, warmup=1, draws=1, save_warmup=True)
    np.testing.assert_allclose(fit.to_arviz()["warmup_posterior"]["a"][:, 0], [-500, 900], atol=10)
    with pytest.raises(InputError, match="2 starts, but there are 3 chains"):
        st.metropolis(function, starts, chains=3)


def test_a_density_may_change_its_argument():
    def shifted(x):
        x -= 3
        return standard_normal(x)

    x = st.metropolis(shifted, [0], vectorized=True, seed=1)["x"]
    assert error(x[..., 0], stats.norm(3)) < LIMIT


@pytest.mark.parametrize(
    ("function", "exact"),
    [
        (lambda x: 2 * x - math.exp(x), stats.loggamma(2)),
        (lambda x: np.log(np.exp(x) / (1 + np.exp(x)) ** 2), stats.logistic()),
    ],
)
def test_overflow_in_an_empty_tail_is_harmless(function, exact):
    assert error(st.metropolis(function, 0.0, seed=1)["x"], exact) < LIMIT


def gamma_by_scaling(proposal_density, vectorized=True):
    return st.metropolis(
        lambda x: 2 * np.log(x) - x,
        1.0,
        bounds=(0, None),
        vectorized=vectorized,
        proposal=lambda rng, x: rng.lognormal(np.log(x)),
        proposal_density=proposal_density,
        seed=1,
    )


@pytest.mark.parametrize("vectorized", [False, True])
def test_own_asymmetric_proposal(vectorized):
    fit = gamma_by_scaling(lambda y, x: -np.log(y) - np.log(y / x) ** 2 / 2, vectorized)
    assert converged(fit["x"]) and error(fit["x"], stats.gamma(3)) < LIMIT
    assert error(fit.extend(500)["x"][:, -500:], stats.gamma(3)) < LIMIT
    with pytest.raises(InputError, match="proposal of your own"):
        Metropolis(fit._sampler.density).extend(fit._posterior, 10)


def test_no_hastings_term_fails():
    assert error(gamma_by_scaling("symmetric")["x"], stats.gamma(3)) > 2 * LIMIT


def test_own_proposal_on_whole_numbers():
    exact = stats.binom(6, 0.3)
    log_densities = exact.logpmf(range(7))
    fit = st.metropolis(
        lambda v: log_densities[v["k"]],
        {"k": 6},
        vectorized=True,
        bounds={"k": (0, 6)},
        discrete=["k"],
        proposal=lambda rng, v: {"k": v["k"] + rng.choice([-1, 1], len(v["k"]))},
        proposal_density="symmetric",
        seed=1,
    )
    k = fit["k"]
    assert k.dtype.kind == "i" and error(k, exact) < LIMIT


def test_adapter_is_a_density():
    density = PythonDensity(Target(lambda v: -v["rate"], {"rate": 1}, bounds={"rate": (0, None)}))
    np.testing.assert_allclose(density.log_density(np.array([[0.0], [1], [1e4]])), [-1, 1 - np.e, -np.inf])
    np.testing.assert_allclose(density.constrain(np.array([[1.0]]))["rate"], [np.e])


MANY = {"vectorized": True}
SYMMETRIC = {"proposal_density": "symmetric"}


@pytest.mark.parametrize(
    ("function", "init", "options", "message"),
    [
        (lambda x: np.nan, [0], {}, r"is NaN at x\[1\] = 0"),
        (lambda x: np.inf, [0], {}, r"is \+inf"),
        (lambda x: np.log(x) - x, 1, MANY, "is NaN at x = -"),
        (lambda x: np.where(x > 3, np.nan, -(x**2) / 2), 0, MANY, "is NaN at x = 3"),
        (lambda x: math.log(x) - x, 1, {}, "raised ValueError"),
        (lambda x: -(x**2), [0, 0], {}, r"shape \(2,\) for one point"),
        (lambda x: -np.sum(x**2), [0, 0], MANY, r"shape \(\) for 3 points"),
        (lambda x: -np.sum(x**2, axis=0), [0, 0], MANY, r"shape \(2,\) for 3 points"),
        (lambda x: None, [0], {}, "not None"),
        (lambda x: math.log(x), -1, {}, "raised ValueError.* at the start"),
        (lambda x: -np.inf, [1], {}, "outside the support"),
        (bounded, INIT | {"share": 1}, {"bounds": BOUNDS}, "share = 1 is outside the support"),
        (standard_normal, [0, np.nan], {}, r"x\[2\] = nan is outside"),
        (standard_normal, [], {}, "at least one value"),
        (standard_normal, "one", {}, "must be a number"),
        (standard_normal, np.zeros((4, 2)), {}, r"shape \(dim,\)"),
        (bounded, INIT, {"bounds": {"shares": (0, 1)}}, "Did you mean 'share'"),
        (bounded, INIT, {"bounds": (0, 1)}, "must be a dict"),
        (standard_normal, [0], {"bounds": (1, -1)}, "less than its upper"),
        (standard_normal, [0], {"bounds": (0, 1, 2)}, "pair"),
        (standard_normal, [0], {"discrete": ["x"]}, "st.gibbs"),
        (standard_normal, [0], {"proposal": lambda rng, x: x}, "needs proposal_density"),
        (standard_normal, [0], SYMMETRIC, "needs a function"),
        (standard_normal, [0, 0], {"proposal": lambda rng, x: 1.0} | SYMMETRIC, r"shape \(\), not \(2,\)"),
        (standard_normal, [0], {"proposal": lambda rng, x: x * np.nan} | SYMMETRIC, "proposal returned NaN"),
        (
            standard_normal,
            [0],
            {"proposal": lambda r, x: x, "proposal_density": lambda y, x: -np.inf},
            "is -inf",
        ),
    ],
)
def test_refusals(function, init, options, message):
    with pytest.raises(InputError, match=message):
        st.metropolis(function, init, seed=1, **options)
