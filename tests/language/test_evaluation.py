import numpy as np
import pytest

import stanchion as st
from stanchion.language.evaluation import evaluate
from stanchion.language.parser import parse_expression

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
        assert evaluate(parse_expression(text), data) == pytest.approx(fit[f"e{i}"].item()), text


@pytest.mark.parametrize(
    "text", ["f(N)", "X * X", "X / X", "v[0]", "v[1:2]", "N %/% 0", "choose(999999999, 499999999)"]
)
def test_what_cannot_be_evaluated_is_left_to_stan(text):
    assert evaluate(parse_expression(text), {"N": 2, "v": np.ones(3), "X": np.eye(2)}) is None
