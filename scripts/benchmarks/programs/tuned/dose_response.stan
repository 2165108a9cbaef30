// A sigmoid dose-response curve.
data {
  int N;
  vector[N] log_dose;
  vector[N] y;
}
parameters {
  real bottom;
  real<lower=0> rise;
  real middle;
  real<lower=0> steepness;
  real<lower=0> noise;
}
model {
  bottom ~ normal(0, 10);
  rise ~ lognormal(2, 1);
  middle ~ normal(0, 3);
  steepness ~ lognormal(0, 0.7);
  noise ~ exponential(0.5);
  y ~ normal(bottom + rise * inv_logit(steepness * (log_dose - middle)), noise);
}
