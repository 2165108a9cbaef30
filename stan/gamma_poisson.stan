// The mean of Poisson counts. The prior's mean is prior_shape / prior_rate.
data {
  int<lower=0> N;
  array[N] int<lower=0> y;
  real<lower=0> prior_shape;
  real<lower=0> prior_rate;
}
parameters {
  real<lower=0> lambda;
}
model {
  lambda ~ gamma(prior_shape, prior_rate);
  if (N > 0) {  // The embedded engine refuses an empty array of counts.
    y ~ poisson(lambda);
  }
}
generated quantities {
  vector[N] log_lik;
  array[N] int y_rep;
  for (n in 1:N) {
    log_lik[n] = poisson_lpmf(y[n] | lambda);
    y_rep[n] = poisson_rng(lambda);
  }
}
