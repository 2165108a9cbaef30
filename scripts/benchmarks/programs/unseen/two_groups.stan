// Two small groups, each with its own mean and spread.
data {
  int N;
  array[N] int<lower=1, upper=2> group;
  vector[N] y;
}
parameters {
  vector[2] centre;
  vector<lower=0>[2] spread;
}
model {
  centre ~ normal(100, 30);
  spread ~ exponential(0.1);
  y ~ normal(centre[group], spread[group]);
}
