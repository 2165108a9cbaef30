// Ratings on a five-point scale.
data {
  int N;
  int K;
  matrix[N, K] X;
  array[N] int<lower=1, upper=5> y;
}
parameters {
  vector[K] coef;
  ordered[4] cut;
}
model {
  coef ~ normal(0, 2);
  cut ~ normal(0, 4);
  y ~ ordered_logistic(X * coef, cut);
}
