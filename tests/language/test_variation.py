import pytest

from stanchion.language import tree
from stanchion.language.program import read_program
from stanchion.language.source import Source
from stanchion.language.variation import ITERATION, PARAMETER, Origins


@pytest.mark.parametrize(
    ("model", "origins"),
    [
        ("int k = N; target += v[:k];", set()),
        ("int k = size(v); target += v[:k];", set()),
        ("if (a > 0) { int k; k = N; target += v[:k]; }", set()),
        ("int k = 1; if (a > 0) k = 2; target += v[:k];", {PARAMETER}),
        ("int k = 1; while (k < a) k += 1; target += v[:k];", {PARAMETER, ITERATION}),
        ("int k = 0; for (i in 1:N) { k += 1; target += v[:k]; }", {ITERATION}),
        ("for (i in 1:N) { int k = N; target += v[:k]; }", set()),
        ("for (i in 1:N) target += part(v, i);", {ITERATION}),
        ("target += part(v, 1 + (a > 0));", {PARAMETER}),
        ("target += part(a * v, N);", set()),
    ],
)
def test_the_origins_of_a_slices_end(model, origins):
    functions = "functions { real part(vector x, int k) { return sum(x[:k]); } }" if "part" in model else ""
    text = f"{functions} data {{ int N; }} parameters {{ real a; vector[N] v; }} model {{ {model} }}"
    program = read_program(Source.from_text(text, "model.stan", ()))
    (part,) = tree.find(tree.Slice, *program.blocks.values())
    assert {origin for origin in (PARAMETER, ITERATION) if Origins(program).has(origin, part)} == origins
