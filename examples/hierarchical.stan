// Delivery times by depot and distance. Depots are partly pooled towards their common mean.
data {
  int<lower=1> N;
  int<lower=1> J;
  array[N] int<lower=1, upper=J> depot;
  vector[N] distance;
  vector[N] minutes;
}
parameters {
  real centre;
  real<lower=0> spread;
  real pace;
  real<lower=0> noise;
  vector[J] delay;
}
model {
  centre ~ normal(20, 20);
  spread ~ normal(0, 10);
  pace ~ normal(0, 5);
  noise ~ normal(0, 10);
  delay ~ normal(centre, spread);
  minutes ~ normal(delay[depot] + pace * distance, noise);
}
generated quantities {
  vector[N] log_lik;
  array[N] real minutes_rep = normal_rng(delay[depot] + pace * distance, noise);
  for (n in 1:N) {
    log_lik[n] = normal_lpdf(minutes[n] | delay[depot[n]] + pace * distance[n], noise);
  }
}
