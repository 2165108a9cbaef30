// Correlated intercepts and slopes for each subject.
data {
  int N;
  int subjects;
  array[N] int<lower=1, upper=subjects> subject;
  vector[N] day;
  vector[N] y;
}
parameters {
  vector[2] centre;
  vector<lower=0>[2] spread;
  cholesky_factor_corr[2] link;
  matrix[2, subjects] white;
  real<lower=0> noise;
}
model {
  matrix[subjects, 2] own = (diag_pre_multiply(spread, link) * white)';
  centre ~ normal([250, 0], [100, 30]);
  spread ~ normal(0, 40);
  link ~ lkj_corr_cholesky(2);
  to_vector(white) ~ std_normal();
  noise ~ normal(0, 50);
  y ~ normal(centre[1] + own[subject, 1] + (centre[2] + own[subject, 2]) .* day, noise);
}
