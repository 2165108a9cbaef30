"""One fit of each kind, made once."""

import warnings
from functools import cache

import numpy as np
from support import COIN, COUNTY_MODEL, county_table

import stanchion as st

HOSTILE = {"WRIGHT": "<script>document.title='run'</script>", "AITKIN": "=1+1", "LAKE": "$x_1$ \\frac{$"}
TWO_PEAKS = {"y": [168, 171, 174.5], "known_sd": 7, "prior_weight": 0.5, "prior_mean": [165, 178], "prior_sd": [1, 1]}
FUNNEL = """
data { int J; vector[J] y; vector[J] error; }
parameters { real centre; real<lower=0> spread; vector[J] effect; }
model {
  centre ~ normal(0, 5);
  spread ~ cauchy(0, 5);
  effect ~ normal(centre, spread);
  y ~ normal(effect, error);
}
"""
FUNNEL_DATA = {"y": [21, 5, -6, 9, 0, 3, 14, 11], "error": [14, 11, 15, 12, 10, 12, 11, 17]}
ODDITIES = """
parameters { real draw; vector[0] nothing; matrix[2, 2] grid; }
model { draw ~ normal(1e9, 1); to_vector(grid) ~ std_normal(); }
generated quantities {
  real fixed = 3;
  int heads = bernoulli_rng(0.3);
  int count = poisson_rng(500);
  real sometimes = grid[1, 1] > 1 ? not_a_number() : grid[1, 1];
  real never = not_a_number();
  real endless = grid[1, 2] > 2 ? positive_infinity() : grid[1, 2];
  real floored = fmax(0, grid[2, 1]);
  real huge = exp(40 * grid[2, 2]);
}
"""
PARTS = """
data { tuple(real, array[2] int) given; complex shift; }
parameters { tuple(real, vector[2]) pair; complex z; }
model { pair.1 ~ normal(given.1, 1); pair.2 ~ std_normal(); get_real(z) ~ normal(3, 1); get_imag(z) ~ normal(-2, 1); }
generated quantities { complex moved = z + shift; }
"""


def embedded(code):
    return st.Model.from_code(code, engine="embedded")


def builtin(name, engine="embedded"):
    return st.Model.builtin(name, engine=engine)


def normal_pair(values):
    return -0.5 * (values["a/b"] ** 2 + ((values["$x_1$"] - 3) ** 2).sum(axis=1))


KINDS = {
    "coin": lambda: builtin("beta_binomial").sample(COIN, seed=1, warmup=150, save_warmup=True),
    "cmdstan": lambda: builtin("beta_binomial", "cmdstan").sample(COIN, seed=1, warmup=150, save_warmup=True),
    "county": lambda: embedded(COUNTY_MODEL).sample(county_table(), seed=1),
    "hostile": lambda: embedded(COUNTY_MODEL).sample(county_table().replace(HOSTILE), seed=1),
    "two_peaks": lambda: builtin("bimodal_prior").sample(TWO_PEAKS, seed=1),
    "repaired": lambda: embedded(FUNNEL).sample(FUNNEL_DATA, seed=1),
    "divergent": lambda: embedded(FUNNEL).sample(FUNNEL_DATA, seed=1, survey=False),
    "metropolis": lambda: builtin("bimodal_prior").metropolis(TWO_PEAKS, seed=1),
    "python": lambda: st.metropolis(normal_pair, {"a/b": 0.0, "$x_1$": np.zeros(2)}, vectorized=True, seed=1),
    "oddities": lambda: embedded(ODDITIES).sample(seed=1, draws=300, warmup=300),
    "parts": lambda: st.Model.from_code(PARTS, engine="cmdstan").sample(
        {"given": (5.0, [1, 2]), "shift": 1 + 2j}, seed=1, inits={"z": 1j}
    ),
    "simulation": lambda: embedded("generated quantities { real x = normal_rng(0, 1); }").sample(seed=1),
    "tiny": lambda: builtin("beta_binomial").sample(COIN, seed=1, chains=1, draws=1, warmup=20),
}


@cache
def fitted(kind):
    with warnings.catch_warnings(action="ignore", category=st.FitWarning):
        return KINDS[kind]()
