"""What is refused among the built-in functions, and the checks of sizes. The values are in test_differential.py."""

import pytest

import stanchion as st
from stanchion.core.errors import ShapeError, UnsupportedError
from stanchion.engines.embedded.lowering import lowered
from stanchion.language.program import read_program
from stanchion.language.source import Source

MODEL = """functions {{ {} }} data {{ int N, K; vector[N] y; }} transformed data {{ {} }}
parameters {{ vector[K] mu; }} model {{ mu ~ std_normal();
{} }}"""


def fitted(functions="", derived="", model="", size=3):
    data = {"N": 3, "K": size, "y": [0.1, 0.5, -0.2]}
    return st.Model.from_code(MODEL.format(functions, derived, model), "embedded").sample(data, seed=1, draws=200)


@pytest.mark.parametrize(
    ("functions", "model", "cause"),
    [
        ("", "target += norm2(mu);", "norm2.*line 3"),
        ("", "if (N > 2) target += norm2(mu);", "norm2.*line 3"),
        ("", "if (N > 5) target += get_real(sum(fft(mu)));", "get_real.*line 3"),
        (
            "real f(vector x) { return svd(x * x').2[1]; } real g(vector x) { return f(x); }",
            "target += g(mu);",
            "svd.*line 1",
        ),
    ],
)
def test_a_function_that_is_not_shown_right_is_refused_with_its_line(functions, model, cause):
    with pytest.raises(UnsupportedError, match=cause):
        fitted(functions, model=model)


@pytest.mark.parametrize(
    ("functions", "model"),
    [
        ("", "if (N > 5) target += norm2(mu);"),
        ("real unused(vector x) { return norm2(x); }", ""),
        ("real norm_of(vector x) { return 0; } real own_lpdf(vector x) { return norm_of(x); }", "mu ~ own();"),
    ],
)
def test_a_function_that_is_never_reached_does_no_harm(functions, model):
    assert (fitted(functions, model=model)["mu"] == fitted()["mu"]).all()


@pytest.mark.parametrize(
    ("functions", "derived", "model", "line"),
    [
        ("", "", "y ~ normal(mu, 1);", 3),
        ("", "", "target += normal_lcdf(y | 2 * exp(mu) + 1, 1);", 3),
        ("", "", "for (n in 1:40) y[2:] ~ cauchy(mu[:K %/% 3 + 1], 1);", 3),
        ("real f(vector x, vector m) { return normal_lpdf(x | m, 1); }", "", "target += f(y, mu);", 3),
        ("", "real s; { vector[K] z = y; s = sum(z); }", "", 1),
        ("", "int n = 0; n += K; vector[n] z; z = y .* y;", "", 1),
    ],
)
def test_sizes_must_match_even_if_one_is_one(functions, derived, model, line):
    assert fitted(functions, derived, model)["mu"].shape[-1] == 3
    with pytest.raises(ShapeError, match=f"line {line}.*sizes do not match"):
        fitted(functions, derived, model, size=1)


@pytest.mark.parametrize(
    "body",
    [
        "return normal_lpdf(x[1] | m, 1);",
        "vector[size(x[1])] z = append_row(m[2:], 0); return -dot_self(z);",
        "int n = 0; int k = 0; n += 2; k += 2; return normal_lpdf(m[1:n] | x[2][1:k], 1);",
    ],
)
def test_a_check_that_stanli_could_not_decide_is_left_out(body):
    fit = fitted(f"real f(array[] vector x, vector m) {{ {body} }}", model="target += f({2 * mu, y}, mu);")
    assert fit["mu"].shape[-1] == 3


def test_sizes_that_are_declared_alike_need_no_check():
    text = """data { int N, J; array[N] int g; matrix[N, J] X; vector[N] y; } parameters { vector[J] b; real s; }
    model { y ~ normal(s + X * b + b[g] .* X[:, 1], exp(s)); for (n in 1:N) y[n] ~ normal(X[n] * b, 1); }"""
    assert lowered(read_program(Source.from_text(text, "model.stan", ()))).source.text == text
