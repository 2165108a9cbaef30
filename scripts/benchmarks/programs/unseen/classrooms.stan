// Scores of pupils in classes in schools, non-centred.
data {
  int N;
  int schools;
  int classes;
  array[N] int<lower=1, upper=schools> school;
  array[N] int<lower=1, upper=classes> room;
  vector[N] earlier;
  vector[N] score;
}
parameters {
  real level;
  real slope;
  real<lower=0> between_schools;
  real<lower=0> between_classes;
  real<lower=0> noise;
  vector[schools] by_school;
  vector[classes] by_class;
}
model {
  level ~ normal(50, 30);
  slope ~ normal(0, 10);
  [between_schools, between_classes, noise] ~ normal(0, 15);
  by_school ~ std_normal();
  by_class ~ std_normal();
  score ~ normal(level + slope * earlier + between_schools * by_school[school] + between_classes * by_class[room], noise);
}
