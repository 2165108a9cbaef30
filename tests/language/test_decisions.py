import pytest

from stanchion.language.decisions import parameters_decide
from stanchion.language.program import read_program
from stanchion.language.source import Source


@pytest.mark.parametrize(
    ("model", "decides"),
    [
        ("y ~ normal(a, 1);", False),
        ("for (n in 1:3) if (y[n] > 0 && n != 2) y[n] ~ normal(a, 1);", False),
        ("target += y[1 + (a > 0)];", True),
        ("target += y[1 + !a];", True),
        ("target += y[a ? 1 : 2];", True),
        ("target += y[1 + int_step(a)];", True),
        ("target += y[sort_indices_asc(v)[1]];", True),
        ("real b = 2 * a; while (b) b = 0;", True),
        ("for (x in v) if (x) target += y[4];", True),
        ("target += a; if (target() < -1) target += y[4];", True),
    ],
)
def test_whether_parameters_choose_statements_or_elements(model, decides):
    code = f"data {{ vector[3] y; }} parameters {{ real a; vector[2] v; }} model {{ {model} }}"
    assert parameters_decide(read_program(Source.from_text(code, "program", ()))) is decides
