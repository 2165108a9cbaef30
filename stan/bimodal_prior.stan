// The mean of normal measurements, under a prior that is a mixture of two normals.
data {
  int<lower=0> N;
  vector[N] y;
  real<lower=0> known_sd;
  real<lower=0, upper=1> prior_weight;  // of the first component
  vector[2] prior_mean;
  vector<lower=0>[2] prior_sd;
}
parameters {
  real mu;
}
model {
  target += log_mix(prior_weight,
                    normal_lpdf(mu | prior_mean[1], prior_sd[1]),
                    normal_lpdf(mu | prior_mean[2], prior_sd[2]));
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
