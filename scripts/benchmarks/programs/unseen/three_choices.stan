// A choice among three, with the first as the reference.
data {
  int N;
  int K;
  matrix[N, K] X;
  array[N] int<lower=1, upper=3> y;
}
parameters {
  vector[2] level;
  matrix[K, 2] coef;
}
model {
  level ~ normal(0, 3);
  to_vector(coef) ~ normal(0, 2);
  y ~ categorical_logit_glm(X, append_row(0, level), append_col(rep_vector(0, K), coef));
}
