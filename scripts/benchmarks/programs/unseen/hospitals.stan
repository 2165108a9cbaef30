// Complications in hospitals of very different sizes, centred.
data {
  int H;
  array[H] int<lower=0> operations;
  array[H] int<lower=0> complications;
}
parameters {
  real level;
  real<lower=0> spread;
  vector[H] log_odds;
}
model {
  level ~ normal(-2, 2);
  spread ~ normal(0, 1);
  log_odds ~ normal(level, spread);
  complications ~ binomial_logit(operations, log_odds);
}
