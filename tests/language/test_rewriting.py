import pytest
from language.comparisons import read
from support import COUNTY_MODEL

import stanchion as st
from stanchion.language.rewriting import omitting, silenced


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


def test_prints_go_from_functions_and_branches_and_the_lines_stay():
    program = read('functions { void f() { print(\n1); } } model { if (1) print("a;"); else f(); }')
    assert silenced(program).source.text == "functions { void f() { {}\n } } model { if (1) {} else f(); }"
    assert len(silenced(program, spared=["model"]).prints) == 1
