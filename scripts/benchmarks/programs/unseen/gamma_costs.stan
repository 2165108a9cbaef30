// Positive costs with a log link.
data {
  int N;
  int K;
  matrix[N, K] X;
  vector<lower=0>[N] y;
}
parameters {
  real level;
  vector[K] coef;
  real<lower=0> shape;
}
model {
  level ~ normal(0, 10);
  coef ~ normal(0, 2);
  shape ~ gamma(2, 0.2);
  y ~ gamma(shape, shape * exp(-level - X * coef));
}
