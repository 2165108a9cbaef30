// The mean of normal measurements whose standard deviation is known.
data {
  int<lower=0> N;
  vector[N] y;
  real<lower=0> known_sd;
  real prior_mean;
  real<lower=0> prior_sd;
}
parameters {
  real mu;
}
model {
  mu ~ normal(prior_mean, prior_sd);
  y ~ normal(mu, known_sd);
}
generated quantities {
  vector[N] log_lik;
  vector[N] y_rep;
  for (n in 1:N) {
    log_lik[n] = normal_lpdf(y[n] | mu, known_sd);
    y_rep[n] = normal_rng(mu, known_sd);
  }
}
