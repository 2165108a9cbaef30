// Counts from a decaying source over a constant background.
data {
  int N;
  vector[N] minute;
  array[N] int<lower=0> count;
}
parameters {
  real<lower=0> strength;
  real<lower=0> lifetime;
  real<lower=0> background;
}
model {
  strength ~ lognormal(4, 2);
  lifetime ~ lognormal(2, 1.5);
  background ~ exponential(0.1);
  count ~ poisson(background + strength * exp(-minute / lifetime));
}
