// Overdispersed counts with an exposure.
data {
  int N;
  int K;
  matrix[N, K] X;
  vector[N] log_exposure;
  array[N] int<lower=0> y;
}
parameters {
  real level;
  vector[K] coef;
  real<lower=0> shape;
}
model {
  level ~ normal(0, 5);
  coef ~ normal(0, 2);
  shape ~ exponential(0.2);
  y ~ neg_binomial_2_log(level + log_exposure + X * coef, shape);
}
