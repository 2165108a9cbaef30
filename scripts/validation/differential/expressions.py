"""What is no single call: integer arithmetic, literals, compound assignment, and what an optimiser may fuse."""

from collections.abc import Iterator
from itertools import product

from differential.case import Case
from differential.places import Snippet, digest
from differential.signatures import Kind

VALUES = {
    Kind("real"): r"""
        (-7) %/% 2; 7 %/% -N; (-7) % N; 7 % -N; 7 / N; -7 / N * a; N / 2 * a; a * N / 2; 1 / N + 1.0 / N; N %/% ns[2]
        N % ns[2]; N ^ -1; 2 ^ N ^ 2; -N ^ 2; a ^ 2; a ^ N; a ^ -2; a ^ -1; a ^ 0; a ^ 0.5; a ^ -0.5; a ^ b; 2 ^ a
        (a - a) ^ 2; (a - a) ^ exp(b); abs(-N) / 2; max(N, 2) / 2; min(ns) + sum(ns) / 2; size(u) / 2; choose(5, 2) / N
        46340 * 46340 + N; 1e3 / 1_000 + .5 + 2.; !N + !ns[2] + a; (a > 0) + (b <= c) * 2; (a > 0) / 2; N && ns[2]
        a > 0 ? b : N; N > 2 ? 1 : a; (N > 2 ? 3 : 1) / 2
        a > 0 ? log(a) : -a; N > 5 ? u[N + 5] : a; N > 5 && u[N + 5] > 0
        log(1 - a); log(1 + a); log(1 - exp(a)); log(1 + exp(900 * a)); log(exp(a) + exp(b)); log(exp(a) - exp(b))
        log(sum(exp(u))); log(inv_logit(a)); log(1 - inv_logit(a)); exp(a) - 1; exp(log(a)); log(exp(a)); sqrt(a) ^ 2
        sqrt(square(a)); a * log(b); 0 * log(a); a / a
        1 / sqrt(a); a * b + c; c - a * b; sum(square(u - v)); u' * M * u
        log(tgamma(exp(a))); log(abs(a)); fmax(a, a)
        fmin(a, not_a_number()); max([a, a, b]); min({a, b, a}); abs(a - a)
        log_sum_exp(a, negative_infinity()); log_sum_exp([negative_infinity(), a]); step(a - a); int_step(a - a)
        log_mix(inv_logit(a), normal_lpdf(da | b, 1), normal_lpdf(da | c, 2)); log_mix(softmax(u), v)
        normal_lpdf(du | M * u + a, exp(b))
        bernoulli_lpmf({1, 0, 1} | inv_logit(a + dM * u)); poisson_lpmf(ns | exp(dM * u))
        binomial_lpmf(ns | 4, inv_logit(u))
        categorical_lpmf(picks | softmax(u)); neg_binomial_2_lpmf(ns | exp(u), exp(a))
        normal_lpdf(u[picks] | v[picks], 1); normal_lpdf(M[1] | M[:, 2], 1); normal_lpdf(to_vector(M) | 0, 2)
        M[picks][2][3]; (M * M')[2, 3]; {u, v}[2, 1]
        [a, b, c][N]; u[picks[picks[1]]]; (u + v)[picks][2:3][1]; (M')[1, 2]
    """,
    Kind("vector"): r"""
        u .^ 2; u .^ v; 2 .^ u; exp(u) .^ a; [a, 1, N]'; M * u + v; a * u + v * b; M \ u; -u'' + 1; 1 ./ u; u ./ N
        a > 0 ? u : v; N > 2 ? du : v; u[picks] .* v[picks]; to_vector(ns) / 2; M' * M[1]'; rep_vector(a, N) + u
        diag_matrix(u) * v; inverse(M) * u; log(softmax(u)); u[sort_indices_asc(du)]; u[sort_indices_desc(v)]
    """,
    Kind("matrix"): r"""
        [[a, b, 1], [c, N, da]]; [u', v']; [u', v']'; u * v[1:2]'; M * M'; M' * M; diag_matrix(u) * M * diag_matrix(u)
        M[1:2] * M; M .^ 2; M[1:2] / M; to_matrix({{a, b, c}, {1, 2, 3}}); rep_matrix(u, 2) + rep_matrix(v[1:2]', 3)
        to_matrix(M[1:2], 3, 2); to_matrix(u[picks], 2, 2, 0); cholesky_decompose(add_diag(M * M', 1)); M[1:0] * M
        M[:, 1:0] * M[1:0]; matrix_power(M, 0)
        append_row(M[1:0], u'); gp_exp_quad_cov({da, db, dc}, exp(a), exp(b)) + M
    """,
    Kind("real", 1): "{a, N, 2}; append_array(ns, {a}); reverse({a, b}); sort_asc({a, b, c}); to_array_1d(M[1:2])",
}
STATEMENTS = [
    "real x; result = is_nan(x) + a;",
    "vector[2] x; x[1] = a; result = x[1] + is_nan(x[2]);",
    "int k; result = k;",
    "array[2] int k; k[1] = 3; result = k[1] + k[2] / 1e9;",
    "int k = 7; k /= 2; k *= N; k -= 1; k += k; result = k * a;",
    "real x = N; x /= 2; result = x * a;",
    "array[3] real x = ns; result = x[3] / 2 * a;",
    "vector[3] x = u; vector[3] y = x; x[1] = a; result = dot_product(x, y);",
    "vector[3] x = u; for (i in 2:3) x[i] = x[i - 1] * x[i]; result = sum(x);",
    "vector[3] x = u; x = M * x; x = reverse(x); result = x[1] + 2 * x[3];",
    "matrix[3, 3] x = M; x = x'; x[1] = x[:, 2]'; x *= x; result = du' * x * dv;",
    "vector[3] x = u; x[picks] += v[picks]; result = du' * x;",
    "array[2] vector[3] x = {u, v}; x[2][1:2] = x[1][2:3]; x[1][3] *= a; result = x[1]' * x[2];",
    "for (x in M[1:2]) result = result / 2 + x;",
    "for (x in {u, v}) for (y in x) result = result / 2 + y;",
    "vector[3] x = u; x[{3, 1, 2}] = x; result = du' * x;",
    "vector[3] x = u; x[2:] = N > 2 ? to_vector(x[:2]') : v[:2]; result = du' * x;",
    "array[3] real x = {a, b, c}; x[2:] = x[:2]; result = x[2] + 2 * x[3];",
    "vector[2] x = u; result = sum(x);",
    "vector[3] x = u; x[1:2] = v; result = sum(x);",
    "vector[3] x = u; x[1:2] = v[1:1]; result = sum(x);",
    "matrix[2, 3] x = M[:, 1:2]; result = sum(x);",
    "vector[N - 4] x; result = a;",
    'profile("part") { result = a * b; }',
]
OPERANDS = {"real": "a", "vector[3]": "u", "row_vector[3]": "u'", "matrix[3, 3]": "M"}


def cases() -> Iterator[Case]:
    for kind, listing in VALUES.items():
        for line in listing.strip().splitlines():
            for expression in line.strip().split("; "):
                value, functions = digest(kind, expression)
                yield from Snippet(Case("expressions", expression, functions), "", f"result = {value};").valued()
    yield from Snippet(
        Case("expressions", "NaN", subject="not_a_number"), "", "result = is_nan(not_a_number());"
    ).valued()
    for statements in [*STATEMENTS, *_compound_assignments()]:
        yield from Snippet(Case("expressions", statements), "", statements).valued()


def _compound_assignments() -> Iterator[str]:
    for (declared, value), operator in product(OPERANDS.items(), ("+=", "-=", "*=", "/=", ".*=", "./=")):
        if declared != "real" or operator[0] != ".":
            other = "b" if operator in ("*=", "/=") else f"exp({value})"
            total = "x" if declared == "real" else "sum(sin(x))"
            yield f"{declared} x = {value}; x {operator} {other}; result = {total};"
