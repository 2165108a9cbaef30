"""Ragged arrays of counts, one of whose groups is empty."""

import numpy as np
import pytest
from scipy.stats import poisson
from support import errors_off

import stanchion as st

DATA = {"count": [3, 0, 2], "y": [4, 5, 3, 2, 3]}
GROUPS = [[4, 5, 3], [], [2, 3]]
HEAD = """
functions { real term(array[] int k, real rate) { return poisson_lpmf(k | rate); } }
data { int N; int G; array[G] int count; array[N] int y; }
"""


def over_groups(statement):
    return f"{{ int at = 1; for (g in 1:G) {{ {statement} at += count[g]; }} }}"


@pytest.mark.parametrize(
    "statement",
    [
        "segment(y, at, count[g]) ~ poisson(rate[g]);",
        "y[at : at + count[g] - 1] ~ poisson(rate[g]);",
        "target += poisson_lupmf(head(y[at:], count[g]) | rate[g]);",
        "real first = 1, lp = poisson_lpmf(segment(y, at, count[g]) | rate[g]); target += first * lp;",
        "target += term(segment(y, at, count[g]), rate[g]);",
    ],
)
def test_it_adds_nothing_but_its_arguments_are_still_checked(statement):
    code = HEAD + "parameters { vector[G] rate; } model " + over_groups(statement)
    rates = np.array([[1.0, 2, 3], [4, 0.5, 2], [4, -0.5, 2]])
    first, second, negative = st.Model.from_code(code, "embedded").density(DATA).log_density(rates)
    exact = [sum(poisson.logpmf(group, rate).sum() for group, rate in zip(GROUPS, row, strict=True)) for row in rates]
    assert second - first == pytest.approx(exact[1] - exact[0]) and negative == -np.inf


def test_it_is_sampled_and_has_a_log_likelihood_of_zero():
    code = f"""{HEAD} parameters {{ vector<lower=0>[G] rate; }}
    model {{ rate ~ gamma(2, 1); {over_groups("segment(y, at, count[g]) ~ poisson(rate[g]);")} }}
    generated quantities {{ vector[G] lp;
      {over_groups("lp[g] = poisson_lpmf(segment(y, at, count[g]) | rate[g]);")} }}"""
    fit = st.Model.from_code(code, "embedded").sample(DATA, seed=1)
    exact = np.array([14 / 4, 2, 7 / 3])
    assert errors_off(fit["rate"], exact) < 4 < errors_off(fit["rate"], exact + 0.2)
    assert (fit["lp"][..., 1] == 0).all()
    np.testing.assert_allclose(fit["lp"][..., 2], poisson.logpmf([2, 3], fit["rate"][..., 2:]).sum(axis=-1))
