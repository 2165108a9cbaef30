// Binary answers with crossed, non-centred effects of person and question.
data {
  int N;
  int people;
  int questions;
  array[N] int<lower=1, upper=people> person;
  array[N] int<lower=1, upper=questions> question;
  array[N] int<lower=0, upper=1> y;
}
parameters {
  real level;
  vector<lower=0>[2] spread;
  vector[people] by_person;
  vector[questions] by_question;
}
model {
  level ~ normal(0, 2);
  spread ~ normal(0, 1.5);
  by_person ~ std_normal();
  by_question ~ std_normal();
  y ~ bernoulli_logit(level + spread[1] * by_person[person] + spread[2] * by_question[question]);
}
