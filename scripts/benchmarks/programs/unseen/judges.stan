// Grades on a four-point scale, from judges who differ in leniency.
data {
  int N;
  int judges;
  array[N] int<lower=1, upper=judges> judge;
  vector[N] merit;
  array[N] int<lower=1, upper=4> grade;
}
parameters {
  ordered[3] cut;
  real weight;
  real<lower=0> spread;
  vector[judges] leniency;
}
model {
  cut ~ normal(0, 4);
  weight ~ normal(0, 2);
  spread ~ exponential(1);
  leniency ~ std_normal();
  grade ~ ordered_logistic(weight * merit + spread * leniency[judge], cut);
}
