// Logistic regression on correlated predictors.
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
  level ~ normal(0, 5);
  coef ~ normal(0, 2.5);
  y ~ bernoulli_logit_glm(X, level, coef);
}
