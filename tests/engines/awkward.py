"""One program for many awkward cases, since each program costs a build. The data choose among them."""

import stanchion as st

PROGRAM = """
functions {
  void announce(real x) { print("from a function"); }  int same(int n) { return n; }
}
data {
  int<lower=0> K; int<lower=0> C; int<lower=0> U; int<lower=0> wide; int<lower=1> S;
  real centre; real cut; int work; int chatty;
  vector[same(K) %/% 3] roots;
}
transformed data {
  real secret = normal_rng(0, 1);
  int hidden_width = same(wide);
  if (chatty) print("from transformed data");
  if (work < 0) reject("work is negative: ", work);
}
parameters {
  real x;
  simplex[S] share;
  array[C] corr_matrix[3] R;
  vector[U] stray;
}
model {
  x ~ normal(centre + secret, 1);
  for (c in 1:C) R[c] ~ lkj_corr(2);
  if (U == 1) stray ~ uniform(1e5, 1e5 + 1e-6);
  if (work > 0) target += 1e-12 * sum(lgamma(rep_vector(2 + square(x), work)));
}
generated quantities {
  real secret_copy = secret;
  real noise = normal_rng(0, 1);
  int count = poisson_rng(3);
  vector[hidden_width] big = rep_vector(x, hidden_width);
  if (chatty) { print("from generated quantities"); announce(x); }
  if (x - secret > cut) reject("too large");
}
"""
DATA = {"K": 0, "C": 0, "U": 0, "wide": 0, "S": 1, "centre": 0, "cut": 1e300, "work": 0, "chatty": 0, "roots": []}
SLOW = DATA | {"work": 20_000}


def sample(engine, changes=None, **options):
    return st.Model.from_code(PROGRAM, engine).sample(DATA | (changes or {}), **{"seed": 1} | options)
