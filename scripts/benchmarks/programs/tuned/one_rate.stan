// The smallest useful model: one rate from a few counts.
data {
  int N;
  array[N] int<lower=0> y;
}
parameters {
  real<lower=0> rate;
}
model {
  rate ~ gamma(2, 1);
  y ~ poisson(rate);
}
