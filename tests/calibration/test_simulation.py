from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import COIN

import stanchion as st
from stanchion.core.errors import InputError

IGNORES_DATA = "data { real y; } parameters { real mu; } model { mu ~ normal(0, 1); }"


@pytest.fixture(scope="module")
def model():
    return st.Model.builtin("beta_binomial", "embedded")


@pytest.fixture(scope="module")
def thread():
    with ThreadPoolExecutor(1) as executor:
        yield executor


def coins(alpha, beta):
    def simulate(rng):
        pi = rng.beta(alpha, beta)
        truth = {"pi": pi, "successes_rep": rng.binomial(10, pi)}
        return truth, COIN | {"successes": rng.binomial(10, pi)}

    return simulate


def test_a_right_model_passes_with_ties_and_all(model):
    result = st.calibrate(model, coins(2, 2), simulations=100, seed=1)
    assert (result.verdict, result.flagged, result.ranks.shape) == ("pass", (), (100, 2))
    assert result.table["in_90%"].to_numpy() == pytest.approx(0.9, abs=4 * np.sqrt(0.09 / 100))
    assert repr(result).startswith("Calibration: pass")


def test_a_wrong_prior_fails_and_is_drawn(model, thread, tmp_path):
    result = st.calibrate(model, coins(5, 1), simulations=100, seed=1, executor=thread)
    assert (result.verdict, result.flagged[0], result.table.fault["pi"]) == ("fail", "pi", "too low")
    figure = result.plot("pi")
    figure.savefig(tmp_path / "ranks.png")
    assert [bar.get_height() for bar in figure.axes[0].patches] == list(
        np.bincount(result.ranks.pi // 10, minlength=10)
    )
    assert len(result.plot().axes) == 4


def test_a_quantity_of_the_data_catches_a_model_that_ignores_them(thread):
    result = st.calibrate(
        st.Model.from_code(IGNORES_DATA, "embedded"),
        lambda rng: ({"mu": (mu := rng.normal())}, {"y": rng.normal(mu, 0.3)}),
        quantities={"misfit": lambda parameters, data: abs(data["y"] - parameters["mu"])},
        simulations=60,
        executor=thread,
        seed=1,
    )
    assert result.flagged == ("misfit",)


def test_matrices_are_ranked_by_element_and_a_reused_array_is_copied(thread):
    code = "parameters { matrix[2, 2] m; } model { to_vector(m) ~ normal([0, 10, 20, 30]', 1); }"
    reused = np.empty((2, 2))

    def simulate(rng):
        reused[:] = rng.normal([[0, 20], [10, 32]])
        return {"m": reused}, None

    result = st.calibrate(st.Model.from_code(code, "embedded"), simulate, simulations=30, seed=1, executor=thread)
    assert result.flagged == ("m[2,2]",)


def test_failed_fits_are_counted_and_many_make_it_inconclusive(model, thread):
    def sometimes_invalid(rng):
        truth, data = coins(2, 2)(rng)
        return truth, data | {"trials": -1} if rng.random() < 0.3 else data

    result = st.calibrate(model, sometimes_invalid, simulations=40, seed=1, executor=thread)
    assert result.verdict == "inconclusive" and "trials" in result.reasons[0]
    assert sorted([*result.failures, *result.ranks.index]) == list(range(40))


def test_too_few_simulations_are_inconclusive(model, thread):
    assert st.calibrate(model, coins(2, 2), simulations=3, seed=1, executor=thread).verdict == "inconclusive"


@pytest.mark.parametrize(
    ("simulate", "message"),
    [
        (lambda rng: COIN, r"\(parameters, data\)"),
        (lambda rng: ({"Pi": 0.5}, COIN), "Did you mean 'pi'"),
        (lambda rng: ({"pi": np.nan}, COIN), "NaN"),
        (lambda rng: ({"pi": [0.5, 0.5]}, COIN), "shape"),
        (lambda rng: ({"pi": 0.5}, {}), "lack"),
        (None, "must be a function"),
    ],
)
def test_mistakes_are_named(model, thread, simulate, message):
    with pytest.raises(InputError, match=message):
        st.calibrate(model, simulate, simulations=2, executor=thread)
