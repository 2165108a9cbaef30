"""Programs built to cause one kind of trouble each."""

SCHOOLS = {"J": 8, "y": [28, 8, -3, 7, -1, 1, 18, 12], "sigma": [15, 10, 16, 11, 9, 11, 10, 18]}
CENTRED_SCHOOLS = """data { int J; vector[J] y; vector[J] sigma; }
parameters { vector[J] effect; real centre; real<lower=0> spread; }
model {
  centre ~ normal(0, 5);
  spread ~ cauchy(0, 5);
  effect ~ normal(centre, spread);
  y ~ normal(effect, sigma);
}"""
# The location is filled in by a loop, so no offset can be declared for the effects.
STUBBORN_SCHOOLS = CENTRED_SCHOOLS.replace(
    "effect ~ normal(centre,", "vector[J] at; for (j in 1:J) at[j] = centre; effect ~ normal(at,"
)
SMALL_SPREAD = 0.200

NORMAL = "parameters { real x; } model { x ~ normal(0, 1); }"
TWO_PEAKS = """parameters { real x; }
model { target += log_mix(0.2, normal_lpdf(x | 0, 1), normal_lpdf(x | 900, 1)); }"""
NEAL = "parameters { real y; vector[9] x; } model { y ~ normal(0, 3); x ~ normal(0, exp(y / 2)); }"
SWITCHING = """transformed data {
  vector[40] y = append_row(linspaced_vector(20, -4, -2), linspaced_vector(20, 2, 4));
}
parameters { vector[2] mu; real<lower=0, upper=1> share; }
model {
  mu ~ normal(0, 5);
  for (v in y) target += log_mix(share, normal_lpdf(v | mu[1], 1), normal_lpdf(v | mu[2], 1));
}"""
SUM_ONLY = """parameters { real a; real b; }
model { %s linspaced_vector(30, 0, 2) ~ normal(a + b, 1); }"""
SEPARATED = """parameters { real slope; }
model { {0, 0, 1, 1} ~ bernoulli_logit(slope * [-2, -1, 1, 2]'); }"""
NO_PRIOR = "parameters { real x; real forgotten; } model { x ~ normal(0, 1); }"
CAUCHY = "parameters { real x; } model { x ~ cauchy(0, 1); }"
NAN_OUTPUT = NORMAL + " generated quantities { real root = sqrt(x); }"
UNEVEN = "parameters { vector[2] x; } model { x ~ normal(0, [1, 1000]); }"
WALL = "parameters { real x; } model { x ~ exponential(1); }"
