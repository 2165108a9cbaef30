"""What several test modules share. Each distinct program costs a CmdStan build, so reuse these."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from stanchion.diagnostics.convergence import mcse_mean

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="../shared is not beside this checkout")

COIN = {"successes": 9, "trials": 10, "prior_alpha": 2, "prior_beta": 2}

COUNTY_MODEL = """
data {
  int<lower=1> N;
  int<lower=1> J;
  array[N] int<lower=1, upper=J> county;
  vector[N] x;
  vector[N] y;
}
parameters {
  real slope;
  real<lower=0> noise;
  vector[J] level;
}
transformed parameters {
  vector[N] expected = level[county] + slope * x;
}
model {
  slope ~ normal(0, 10);
  noise ~ normal(0, 2);
  level ~ normal(0, 30);
  y ~ normal(expected, noise);
}
generated quantities {
  vector[N] log_lik;
  array[N] real y_rep = normal_rng(expected, noise);
  for (n in 1:N) log_lik[n] = normal_lpdf(y[n] | expected[n], noise);
}
"""
COUNTY_LEVELS = {"WRIGHT": 30.0, "AITKIN": 10.0, "LAKE": -20.0}


def county_table(rows=60, seed=1):
    import pandas as pd

    rng = np.random.default_rng(seed)
    county = np.resize(list(COUNTY_LEVELS), rows)
    x = rng.normal(size=rows)
    y = np.array([COUNTY_LEVELS[name] for name in county]) + 2 * x + rng.normal(0, 0.5, rows)
    return pd.DataFrame({"county": county, "x": x, "y": y})


def errors_off(draws, exact):
    """How far the mean of (chain, draw, ...) draws is from the exact one, in Monte Carlo standard errors."""
    draws = np.asarray(draws, dtype=float)
    return np.max(np.abs(draws.mean(axis=(0, 1)) - exact) / mcse_mean(draws))


def command(*arguments, **options):
    """Run the `stanchion` command in a new process."""
    words = [sys.executable, "-m", "stanchion", *map(str, arguments)]
    return subprocess.run(words, capture_output=True, text=True, **options)
