import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as some
from language.comparisons import compare_reader_with_stanc, fuzz_reader
from support import COUNTY_MODEL, ROOT

import stanchion as st
from stanchion.language.expressions import evaluate
from stanchion.language.loops import longest_loop
from stanchion.language.program import read_program
from stanchion.language.rewriting import omitting
from stanchion.language.source import Source
from stanchion.language.syntax import TOKEN, outline


def read(text):
    return read_program(Source.from_text(text, "model.stan", ()))


@pytest.mark.parametrize("seed", range(25))
def test_declarations_are_those_that_stanc_finds(seed, tmp_path):
    compare_reader_with_stanc(seed, tmp_path)


def test_damaged_programs_raise_only_our_errors():
    texts = [COUNTY_MODEL, *(path.read_text() for path in sorted((ROOT / "stan").glob("*.stan")))]
    assert sum(fuzz_reader(seed, texts) for seed in range(1500)) > 5


@given(some.text(alphabet='{}()[]<>,;=~"/*\n aN1', max_size=60), some.sampled_from(["", "model {", "functions { f("]))
def test_any_text_can_be_outlined(text, start):
    assert all(0 <= a < b <= len(start + text) for a, b in outline(start + text).blocks.values())


@pytest.mark.parametrize("opener", ["{", "(", "[", "if (1) ", "tuple("])
def test_deep_nesting_is_read_without_recursion(opener):
    assert read("data { int N; } model {" + opener * 5000 + "x = 1;" * 500).names("data") == ["N"]


EXPRESSIONS = [
    "-7 %/% 2", "-7 % 3", "7 %/% -2", "2 * 7 %/% 2", "7 %/% 2 * 2", "-2 ^ 2", "2 ^ 3 ^ 2", "2 ^ -1", "1 - 2 - 3",
    "!0 + 1", "1 < 2 == 1", "0 || 2 && 3", "N > 2 ? 1 : N > 1 ? 2 : 3", "1_000 + N", "v[2] / N", "min(v) + max(N, 7)",
    "sd(v)", "mean(v) * 1e-1", "choose(5, N)", "rows(X) + 10 * cols(X)", "num_elements(X)", "X[2, 1] + X[1][3]",
]  # fmt: skip


def test_expressions_have_stans_values():
    data = {"N": np.array(2), "v": np.array([1.0, 4.0, 2.5]), "X": np.arange(6.0).reshape(2, 3)}
    outputs = " ".join(f"real e{i} = {text};" for i, text in enumerate(EXPRESSIONS))
    code = f"data {{ int N; vector[3] v; matrix[2, 3] X; }} generated quantities {{ {outputs} }}"
    fit = st.Model.from_code(code, "embedded").sample(data, draws=1, chains=1)
    for i, text in enumerate(EXPRESSIONS):
        assert evaluate(tuple(TOKEN.findall(text)), data) == pytest.approx(fit[f"e{i}"].item()), text


@pytest.mark.parametrize(
    "text", ["f(N)", "X * X", "X / X", "v[0]", "v[1:2]", "N %/% 0", "choose(999999999, 499999999)"]
)
def test_what_cannot_be_evaluated_is_left_to_stan(text):
    assert evaluate(tuple(TOKEN.findall(text)), {"N": 2, "v": np.ones(3), "X": np.eye(2)}) is None


def test_namesakes_in_different_scopes_are_different_variables():
    program = read("""data { real a; real b; } generated quantities {
        real x; real y; real z = 0;
        { real t = a; x = t; } { real t = b; y = t; }
        for (i in 1:3) { if (a > i) continue; z += 1; } }""")
    assert program.descendants(["a"]) & {"x", "y", "z"} == {"x", "z"}


@pytest.mark.parametrize(
    ("functions", "model", "branching"),
    [
        ("", "for (n in 1:N) if (x[n] * b > 0) target += b;", True),
        ("", "for (n in 1:rows(x)) { real m = x[n] * b; target += m > 0 ? m : 0; }", True),
        ("", "for (n in 1:N) if (x[n] > 0) target += b;", False),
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


@pytest.mark.parametrize(
    ("unwanted", "left"),
    [
        (["log_lik"], ["expected", "y_rep"]),
        (["expected"], ["expected", "log_lik", "y_rep"]),
        (["expected", "log_lik", "y_rep"], []),
    ],
)
def test_omitted_variables_are_not_even_stored_unless_needed(unwanted, left):
    program = omitting(read(COUNTY_MODEL), unwanted)
    assert program.outputs[3:] == left
    assert program.source.text.count("\n") == COUNTY_MODEL.count("\n")
    st.Model.from_code(program.source.text, "embedded")
