// The chance of success, from a count of successes in independent trials.
data {
  int<lower=0> trials;
  int<lower=0, upper=trials> successes;
  real<lower=0> prior_alpha;
  real<lower=0> prior_beta;
}
parameters {
  real<lower=0, upper=1> pi;
}
model {
  pi ~ beta(prior_alpha, prior_beta);
  successes ~ binomial(trials, pi);
}
generated quantities {
  real log_lik = binomial_lpmf(successes | trials, pi);
  int successes_rep = binomial_rng(trials, pi);
}
