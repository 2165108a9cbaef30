// Support that drifts from week to week, seen through polls.
data {
  int weeks;
  int N;
  array[N] int<lower=1, upper=weeks> week;
  array[N] int<lower=1> asked;
  array[N] int<lower=0> agreed;
}
parameters {
  real start;
  real<lower=0> drift;
  vector[weeks - 1] step;
}
transformed parameters {
  vector[weeks] log_odds = start + drift * cumulative_sum(append_row(0, step));
}
model {
  start ~ normal(0, 1);
  drift ~ normal(0, 0.2);
  step ~ std_normal();
  agreed ~ binomial_logit(asked, log_odds[week]);
}
