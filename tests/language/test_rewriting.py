import numpy as np
import pytest
from language.comparisons import read
from support import COUNTY_MODEL

import stanchion as st
from stanchion.core.monitor import Monitor
from stanchion.data.binding import bind
from stanchion.data.problem import Problem
from stanchion.engines.embedded.density import EmbeddedDensity
from stanchion.engines.embedded.loading import check_syntax
from stanchion.engines.equivalence import density_difference, output_difference
from stanchion.engines.selection import open_engine
from stanchion.language import rewriting
from stanchion.language.rewriting import omitting, silenced

POINTS = np.linspace(-2, 3, 11)[:, None]
PLACES = """functions {
  real penalty_lp(real a) { target += -a^4; return a; }
  real positive(real a) { if (a < 0) reject("negative"); return a; }
  real noisy(real a) { print("in ", positive(a + 1)); return a; }
  real wander_rng() { return normal_rng(5, 1); }
}
data { vector[3] y; }
transformed data { %(before)s real centre = normal_rng(0, 1); }
parameters { real a; }
transformed parameters { real b = 2 * a; %(transformed)s }
model { y ~ normal(b + centre, 1); %(model)s }
generated quantities { %(after)s real fresh = normal_rng(b, 1); }"""


def problem_of(program):
    return Problem(program, bind(program, {"y": [1, 2, 3]}), 1, "embedded")


def placed(**statements):
    return read(PLACES % (dict.fromkeys(["before", "transformed", "model", "after"], "") | statements))


def density(program):
    return EmbeddedDensity(problem_of(program), Monitor())


def generated(program):
    with open_engine(problem_of(program), Monitor()) as engine:
        return engine.generate({"a": POINTS[:, 0]}, 2)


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


@pytest.mark.parametrize(
    ("place", "statement"),
    [
        ("model", 'print("penalty: ", penalty_lp(a), penalty_lp(2 * a));'),
        ("model", "if (a < 1) print(penalty_lp(a)); else target += a;"),
        ("model", "for (i in 1:3) print(y * positive(a + i - 1));"),
        ("model", "if (a < 1) print(normal_lpdf(y | 0, a), y[2]);"),
        ("model", "print(noisy(a));"),
        ("model", "print(cholesky_decompose([[a]]));"),
        ("transformed", "print({penalty_lp(a), 1});"),
        ("before", "print(normal_rng(y, 1));"),
        ("before", "if (y[1] > 0) print(wander_rng());"),
    ],
)
def test_silencing_keeps_the_effects_of_what_was_printed(place, statement, capfd):
    program = placed(**{place: statement})
    loud, bare = density(program), density(rewriting.edited(program, rewriting.removed(program.prints)))
    for variant in (silenced(program), rewriting.density_only(program)):
        assert not variant.prints
        assert density_difference(loud, density(variant), POINTS) is None
    assert density_difference(loud, bare, POINTS)


def test_silencing_keeps_the_draws_and_rejections_of_generated_quantities():
    printing = generated(placed(after="print(wander_rng(), positive(a));"))
    assert output_difference(printing, generated(placed(after="real u = wander_rng(), v = positive(a);"))) is None
    assert output_difference(printing, generated(placed()))


def test_silencing_keeps_an_index_that_fails():
    with pytest.raises(st.StanchionError, match=r"(?i)index"):
        density(silenced(placed(model="print(y[size(y) + 1]);")))


def test_stan_accepts_a_silenced_print_of_any_type():
    shown = "print((1, y), pairs[1], both(1), qr_thin([[a]]), 2i * a, {y'}, - 1, a > 0 ? 1 : 2, target() + 1);"
    functions = "functions { tuple(int, int) both(int n) { return (n, n); } }"
    blocks = f"data {{ vector[3] y; array[2] tuple(int, real) pairs; real a; }} model {{ {shown} }}"
    check_syntax(silenced(read(f"{functions} {blocks}")))


@pytest.mark.parametrize(
    "statements",
    [
        {"model": 'print("a is ", a, target(), size(y));'},
        {"transformed": "b += penalty_lp(a);", "model": "target += target() / 2;"},
        {"transformed": "b = positive(b);", "model": "target += target() / 2;"},
        {"after": "for (i in 1:size({b})) {}"},
    ],
)
def test_identities_by_the_tree_keep_the_density(statements):
    program = placed(**statements)
    for variant in (rewriting.density_only(program), omitting(program, ["b", "fresh"])):
        assert density_difference(density(program), density(variant), POINTS) is None


def test_identities_by_the_tree_keep_the_outputs():
    after = "real square_b = b^2; for (i in 1:size({square_b})) {} real cube = b^3;"
    after += "array[0] real no = normal_rng(y[1:0], 1);"
    program = placed(transformed="b += penalty_lp(a);", model="a ~ exponential(1);", after=after)
    whole = generated(program)
    for variant in (
        rewriting.without_model(program),
        rewriting.without_generated(program, ["square_b", "cube"]),
        rewriting.without_empty_draws(program, {}),
    ):
        assert variant is not program
        assert output_difference(whole, generated(variant), ["b", "fresh"]) is None
    assert (
        output_difference(whole, {"b": generated(rewriting.copying_transformed(program))["stanchion_copy_of_b"]}, "b")
        is None
    )
