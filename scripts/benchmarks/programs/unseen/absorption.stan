// The concentration of a drug that is absorbed and then cleared.
data {
  int N;
  vector[N] hour;
  vector<lower=0>[N] concentration;
}
parameters {
  real<lower=0> clearing;
  real<lower=0> faster_by;
  real<lower=0> volume;
  real<lower=0> noise;
}
model {
  real absorbing = clearing + faster_by;
  clearing ~ lognormal(-1.5, 1);
  faster_by ~ lognormal(0, 1);
  volume ~ lognormal(3, 1);
  noise ~ normal(0, 0.5);
  concentration ~ lognormal(
      log(300 / volume * absorbing / faster_by * (exp(-clearing * hour) - exp(-absorbing * hour))), noise);
}
