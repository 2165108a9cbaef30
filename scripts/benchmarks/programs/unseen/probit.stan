// Probit regression.
data {
  int N;
  int K;
  matrix[N, K] X;
  array[N] int<lower=0, upper=1> y;
}
parameters {
  real level;
  vector[K] coef;
}
model {
  level ~ normal(0, 3);
  coef ~ student_t(4, 0, 1.5);
  y ~ bernoulli(Phi(level + X * coef));
}
