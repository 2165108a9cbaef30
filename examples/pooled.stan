// Delivery times by distance alone.
data {
  int<lower=1> N;
  vector[N] distance;
  vector[N] minutes;
}
parameters {
  real delay;
  real pace;
  real<lower=0> noise;
}
model {
  delay ~ normal(20, 20);
  pace ~ normal(0, 5);
  noise ~ normal(0, 10);
  minutes ~ normal(delay + pace * distance, noise);
}
generated quantities {
  vector[N] log_lik;
  for (n in 1:N) {
    log_lik[n] = normal_lpdf(minutes[n] | delay + pace * distance[n], noise);
  }
}
