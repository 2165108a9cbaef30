// A machine that is idle or busy, seen only through a noisy reading. The states are summed out.
data {
  int<lower=1> N;
  vector[N] reading;
}
parameters {
  vector<lower=0, upper=1>[2] stay;
  ordered[2] level;  // Unordered, the two states could swap names.
  real<lower=0> noise;
}
transformed parameters {
  vector[N] log_lik;  // of each reading, given those before it
  vector[N] busy;     // P(busy), given the readings so far
  {
    real expected = 0.5;
    for (n in 1:N) {
      real if_idle = log1m(expected) + normal_lpdf(reading[n] | level[1], noise);
      real if_busy = log(expected) + normal_lpdf(reading[n] | level[2], noise);
      log_lik[n] = log_sum_exp(if_idle, if_busy);
      busy[n] = exp(if_busy - log_lik[n]);
      expected = busy[n] * stay[2] + (1 - busy[n]) * (1 - stay[1]);
    }
  }
}
model {
  stay ~ beta(4, 2);
  level ~ normal([0, 3], 2);
  noise ~ normal(0, 2);
  target += sum(log_lik);
}
