import numpy as np
import pytest

import stanchion as st
from stanchion.engines.cmdstan import building
from stanchion.engines.cmdstan.promotion import promoted
from stanchion.language.source import Source

K = np.array([[3, 1], [5, 2]])
FORMS = {
    "log(k[1])": np.log([3, 1]),
    "sqrt(k[:, 1])": np.sqrt([3, 5]),
    "exp(-k[2])": np.exp([-5.0, -2.0]),
    "tanh(k[{2, 1}, 2])": np.tanh([2, 1]),
    "inv_logit(tail(to_array_1d(k), 2))": 1 / (1 + np.exp([-5.0, -2.0])),
    "cos({k[1, 1] + 1, 1})": np.cos([4, 1]),
    "log10(second(k))": np.log10([5, 2]),
    "log(k)[2]": np.log([5, 2]),
}
CODE = f"""
functions {{ array[] int second(array[,] int k) {{ return k[2]; }} }}
data {{ array[2, 2] int k; }}
generated quantities {{ array[{len(FORMS)}] vector[2] found = {{{", ".join(f"to_vector({f})" for f in FORMS)}}}; }}"""


def found():
    return st.Model.from_code(CODE, "cmdstan").sample({"k": K}, seed=1, chains=1, draws=4)["found"][0, 0]


@pytest.mark.filterwarnings("ignore::stanchion.FitWarning")
def test_functions_of_integer_arrays_keep_their_fractions(monkeypatch):
    assert found() == pytest.approx(np.array([*FORMS.values()]))
    monkeypatch.setattr(building, "promoted", lambda source: source)
    assert not np.isclose(found(), [*FORMS.values()]).all(axis=1).any()


@pytest.mark.parametrize("value", ["log(k[1, 1])", "log(x)", "log({1, 2.5})", "log(to_vector(k[1]))", "log(k[1, "])
def test_anything_else_is_built_as_it_was_written(value):
    text = f"data {{ array[2, 2] int k; array[2] real x; }} model {{ target += {value}; }}"
    assert promoted(Source.from_text(text, "model.stan", ())).text == text
