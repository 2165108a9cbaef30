// An autoregressive signal seen through noise, with the states filtered out.
data {
  int T;
  vector[T] y;
}
parameters {
  real level;
  real<lower=-1, upper=1> memory;
  real<lower=0> shock;
  real<lower=0> noise;
}
model {
  real state = 0;
  real doubt = square(shock) / (1 - square(memory));
  level ~ normal(0, 10);
  [shock, noise] ~ normal(0, 2);
  for (t in 1:T) {
    real total = doubt + square(noise);
    y[t] ~ normal(level + state, sqrt(total));
    state = memory * (state + doubt / total * (y[t] - level - state));
    doubt = square(memory) * doubt * square(noise) / total + square(shock);
  }
}
