import numpy as np
import pytest
from language.comparisons import read

from stanchion.language.loops import longest_loop


@pytest.mark.parametrize(
    ("functions", "model", "branching"),
    [
        ("", "for (n in 1:N) if (x[n] * b > 0) target += b;", True),
        ("", "for (n in 1:rows(x)) { real m = x[n] * b; target += m > 0 ? m : 0; }", True),
        ("", "for (n in 1:(N > 5 ? N : 5)) target += b > 0 ? b : 1;", True),
        ("", "for (n in 1:N) if (x[n] > 0) target += b;", False),
        ("", "for (n in 1:N) target += b * (x[n] > 0 ? b : 1);", False),
        ("", "for (n in 1:N) target += (x[n] > 0 ? 1 : 2) * (b > 0 ? b : 1);", True),
        ("", "for (n in 1:N) { real m = (x[n] > 0 ? 1 : 2) * b; target += m; }", False),
        ("real f(real v, real b) { return v > 0 ? b : 0; }", "for (v in x) target += f(v, b);", False),
        ("real f(real v, real b) { return b > 0 ? v : 0; }", "for (v in x) target += f(v, b);", True),
        ("real f(real m) { if (m > 0) return m; return 0; }", "for (v in x) target += f(v * b);", True),
        ("real f(real v, real b) { if (v > 0) return b; return 0; }", "for (v in x) target += f(v, b);", False),
        ("real f_lpdf(vector x, real b) { int n = rows(x); for (i in 1:n) if (b > x[i]) return b; return 0; }",
         "x ~ f(b);", True),
    ],
)  # fmt: skip
def test_loops_are_counted_through_functions(functions, model, branching):
    program = read(f"functions {{{functions}}} data {{int N; vector[N] x;}} parameters {{real b;}} model {{{model}}}")
    known = {"N": np.array(700), "x": np.zeros(700)}
    assert longest_loop(program, known).iterations == 700
    assert longest_loop(program, known, branching=True).iterations == 700 * branching
