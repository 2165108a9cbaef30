// A random walk seen through noise, with the states as parameters.
data {
  int T;
  vector[T] y;
}
parameters {
  real start;
  vector[T] step;
  real<lower=0> drift;
  real<lower=0> noise;
}
model {
  start ~ normal(0, 10);
  step ~ std_normal();
  drift ~ normal(0, 1);
  noise ~ normal(0, 2);
  y ~ normal(start + drift * cumulative_sum(step), noise);
}
