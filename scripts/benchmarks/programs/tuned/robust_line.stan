// A line through a few points with outliers.
data {
  int N;
  vector[N] x;
  vector[N] y;
}
parameters {
  real level;
  real slope;
  real<lower=0> noise;
  real<lower=1> freedom;
}
model {
  [level, slope] ~ normal(0, 20);
  noise ~ exponential(0.3);
  freedom ~ gamma(2, 0.1);
  y ~ student_t(freedom, level + slope * x, noise);
}
