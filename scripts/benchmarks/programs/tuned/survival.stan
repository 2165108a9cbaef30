// Weibull survival times, some of them censored.
data {
  int seen;
  int censored;
  int K;
  matrix[seen, K] X_seen;
  matrix[censored, K] X_censored;
  vector[seen] time;
  real follow_up;
}
parameters {
  real level;
  vector[K] coef;
  real<lower=0> shape;
}
model {
  level ~ normal(0, 5);
  coef ~ normal(0, 1);
  shape ~ lognormal(0, 1);
  time ~ weibull(shape, exp(level + X_seen * coef));
  target += weibull_lccdf(follow_up | shape, exp(level + X_censored * coef));
}
