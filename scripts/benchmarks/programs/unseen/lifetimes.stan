// The shape and scale of a few lifetimes.
data {
  int N;
  vector<lower=0>[N] hours;
}
parameters {
  real<lower=0> shape;
  real<lower=0> scale;
}
model {
  shape ~ lognormal(0, 1);
  scale ~ lognormal(6, 2);
  hours ~ weibull(shape, scale);
}
