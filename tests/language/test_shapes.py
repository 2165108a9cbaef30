import pytest

from stanchion.language import tree
from stanchion.language.program import read_program
from stanchion.language.shapes import SCALAR, Shape, Shapes
from stanchion.language.source import Source

PROGRAM = """data { int N, K; array[N] int g; matrix[N, K] X; vector[K] b; array[2] row_vector[K] r; }
model { int n = 1; vector[n] early; n += 1; vector[n] late; target += %s; }"""


@pytest.mark.parametrize(
    ("expression", "shape"),
    [
        ("X[1] * b + N", SCALAR),
        ("2 * exp(X * b)", Shape("vector", ("N",))),
        ("(X[g, 2:] + 1)'", Shape("matrix", ("(K) - (2) + 1", "N"))),
        ("X[:, 1]", Shape("vector", ("N",))),
        ("r[g][1, :3]", Shape("row_vector", ("3",))),
        ("r[:, 1]", Shape("scalar", (), ("2",))),
        ("{b, b, b}", Shape("vector", ("K",), ("3",))),
        ("to_vector(X)", Shape("vector", ("(N) * (K)",))),
        ("segment(g, 2, K)", Shape("scalar", (), ("K",))),
        ("early", Shape("vector", ("size(early)",))),
        ("late", Shape("vector", ("n",))),
        ("b * b'", None),
        ("append_row(b, b) + 1", None),
        ("b[1:poisson_rng(1)]", None),
    ],
)
def test_shapes_are_right_or_unknown(expression, shape):
    program = read_program(Source.from_text(PROGRAM % expression, "model.stan", ()))
    assert Shapes(program).of(tree.find(tree.Increment, program.blocks["model"])[0].value) == shape
