import numpy as np
import pytest
from language.comparisons import read

from stanchion.language.work import most_work

DATA = {"N": np.array(100), "k": np.arange(1, 101), "x": np.zeros(100), "X": np.zeros((100, 3))}
SPIN = "real spin(real v) { while (1) {} return v; }"


def work(functions="", model="", transformed_data=""):
    program = read(
        f"functions {{ {functions} }} data {{ int N; array[N] int k; vector[N] x; matrix[N, 3] X; }}"
        f"transformed data {{ {transformed_data} }} parameters {{ real b; }} model {{ {model} }}"
    )
    return most_work(program, program.constants(DATA))


@pytest.mark.parametrize(
    ("functions", "model"),
    [
        ("", "while (b > 0);"),
        ("", "int n = b > 0 ? 1 : 2; for (i in 1:N) n *= 2; for (i in 1:n) {}"),
        ("", "int n = 1; int m = 1; for (i in 1:N) { n = m + m; m = n + 1; } for (i in 1:n) {}"),
        ("", "for (i in 1:to_int(x[1])) {}"),
        ("", "int n; for (i in n:1) {}"),
        ("", "int n; if (b > 0) n = 1; for (i in n:1) {}"),
        ("", "array[2] int n; n[1] = 1; for (i in n[2]:1) {}"),
        ("", "b ~ beta(2, 3) T[, 0.5];"),
        (SPIN, "if (spin(b) > 0) {}"),
        (SPIN, "vector[spin(1) > 0] v;"),
        (SPIN, "for (i in 1:(spin(1) > 0)) {}"),
        (SPIN, "b ~ normal(0, 1) T[spin(0), ];"),
        (SPIN + "real f_lpdf(real v) { return spin(v); }", "b ~ f();"),
        (SPIN + "real f_lpdf(real v) { return spin(v); }", "target += f_lupdf(b);"),
        (SPIN + "real f_lpdf(real v) { return v; } real f_lccdf(real v) { return spin(v); }", "b ~ f() T[0, ];"),
        (SPIN + "real f(int v) { return v; } real f(real v) { return spin(v); }", "target += f(b);"),
        (SPIN + "real f(array[] int v, int i, int j) { return spin(i); }", "target += reduce_sum(f, k, 1);"),
        ("real f(real v) { return f(v); }", "target += f(b);"),
        ("real f(real v) { return g(v); } real g(real v) { return f(v); }", "target += f(b);"),
        ("vector f(real t, vector v) { return -v; }", "target += ode_rk45(f, x, 0, {b})[1];"),
    ],
)
def test_what_may_never_end_has_no_bound(functions, model):
    assert work(functions, model) is None


def test_a_random_count_has_no_bound():
    assert work(transformed_data="int n = poisson_rng(3); for (i in 1:n) {}") is None


@pytest.mark.parametrize(
    ("functions", "model", "statements"),
    [
        (SPIN, "x ~ normal(b, 1);", 1),
        ("", "for (i in 1:N) for (j in 1:cols(X)) target += X[i, j];", 300),
        ("", "for (i in 1:N) for (j in 1:k[i]) target += b;", 5050),
        ("", "for (i in -N:N) target += b;", 201),
        ("", "for (v in X) target += v;", 300),
        ("", "for (i in 1:(N > 5 ? N * N : 2)) target += b;", 10_000),
        ("", "array[N] int n; for (i in 1:N) n[i] = 1; for (i in n[1]:1000) target += b;", 1000),
        ("", "int n = 1; n = 1000; for (i in 1:n) target += b;", 1000),
        ("", "int n = 0; for (i in 1:N) if (x[i] >= 0) n += 3; for (i in 1:n) target += b;", 300),
        ("int f(array[] int v) { int n = 0; for (e in v) n = n + 1; return n; }", "for (i in 1:f(k)) print(i);", 200),
        ("real f_lpdf(vector v) { for (i in 1:rows(v)) print(i); return 0; }", "for (i in 1:N) X * X[1]' ~ f();", 1e4),
        ("real f(array[] int v, int i, int j) { for (n in i:j) print(n); return 0; }",
         "target += reduce_sum(f, k, 1);", 100),
    ],
)  # fmt: skip
def test_the_bound_is_above_the_count_and_near_it(functions, model, statements):
    assert statements <= work(functions, model)["model"].statements <= 3 * statements


@pytest.mark.parametrize(
    "model",
    [
        "vector[N * N * N] v;",
        "target += sum(rep_matrix(b, N * N, N));",
        "target += log_determinant(identity_matrix(1000));",
        "vector[1000] v; target += sum(v * v');",
        "for (i in 1:N * N) target += sum(x);",
    ],
)
def test_large_values_count_without_a_loop(model):
    assert (
        work(model=model)["model"].elements >= 1e6 > work(model="for (i in 1:N * N) target += x[1];")["model"].elements
    )


def test_long_chains_and_wide_trees_of_calls_are_worked_out_quickly():
    chain = "int n0 = 1;" + "".join(f"int n{i + 1} = n{i}; n{i} = n{i + 1};" for i in range(2000))
    assert work(model=chain) is None
    doubling = "".join(f"real f{i + 1}(real v) {{ return f{i}(v) + f{i}(v); }}" for i in range(30))
    assert work("real f0(real v) { return v; }" + doubling, "target += f30(b);")["model"].statements > 2**30
