import numpy as np
import pytest
from support import COIN

import stanchion as st


def test_laplace_finds_the_mode_on_the_declared_scale():
    look = st.Model.builtin("beta_binomial", "embedded").laplace(COIN | {"successes": 3, "trials": 3}, seed=1)
    assert look.mode["pi"] == pytest.approx(0.8, abs=1e-5)
    assert look.centre["pi"] == pytest.approx(5 / 7, abs=0.01)
    assert np.median(look["pi"]) == pytest.approx(5 / 7, abs=0.02)
