// Every form of the grammar, some of them spelt oddly.
functions {
  real later(real x);
  real later(real x) { return x > 0 ? later(x - 1) : x; }
  array[,] tuple(real, array[] int) same(data array[,] tuple(real, array[] int) x) { return x; }
  tuple(real,) single(tuple(real,) x) { return (x.1,); }
  real flat_lpdf(real y) { return 0; }
  void nothing() { return; }
  void term_lp(real x) { target += -x ^ 2 + 0 * target(); }
  real shift_jacobian(real x) { jacobian += 0; return x; }
}
data {
  int<lower=0> N, T;
  ;
  array[N, 2] real<upper=N + 1, lower=-1e-1> bounded;
  array[2] tuple(real<lower=(N > 1 ? 0 : 1)>, tuple(array[2] simplex[3], int)) nested;
  cholesky_factor_cov[3, 2] L;
  complex_matrix[2, 2] Z;
  matrix[3, 3] A;
}
transformed	data {
  complex z = 1i + 2.i - .5e1i;
  int big = 1_000 %/% 7 % 3, small, last = nested[1].2.2;
  real x = nested[2] .1 * 1.*2, y;
  vector[3] v = A \ [1, 2, 3]' .^ 2 ./ A[, 1] .* A[:, 2];
  row_vector[0] none = [];
  (x, y) = (1, 2);
  (v[1], (x, y)) = (1, (2, 3));
  v[:2] = v[2:];  v[{1, 2}] = v[N ? 1 : 2 : 3];  v[] = A[1, ]';
  v += 1; v -= 1; v *= 2; v /= 2; v .*= v; v ./= v;
  small = dims(A)[1] + (x<-1) + !N;
  while (!(x >= 3 || x <= -3 && x != 0)) { x += 1; if (x == 2) continue; else break; }
  for (i in 1:N) for (b in bounded[i]) if (b > 0) if (b > 1) print("}; // é\", b); else ;
  if (N) real unused;
  if (N < 0) reject("N is ", N); else if (T < 0) fatal_error("T"); else {}
  nothing();
}
parameters {
  real<multiplier=2, offset=1> a;
  sum_to_zero_matrix[2, 2] S;
  corr_matrix[2] R;
}
transformed parameters {
  real b = shift_jacobian(a);
  jacobian += b;
}
model {
  a ~ normal(0, 1) T[0, ];  a ~ normal(0, 1) T[, T];  a ~ normal(0, 1) T[-1, 1];
  { {1, 2} ~ poisson(1); { } }
  {{1, 2}, {3, 4}}[1] ~ poisson(1);
  [a, b]' ~ std_normal();  -a ~ flat();  (a) ~ flat();  target() ~ flat();
  profile("terms") { /* } */ term_lp(a); }
  target += flat_lpdf(a) + flat_lupdf(a |) + normal_lcdf(a | 0, 1) + 2 ^ -a ^ 2;
}
generated quantities {}
