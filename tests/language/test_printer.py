import random

import pytest
from language.comparisons import compare_printed_density, reprinted
from language.generated_programs import random_expression
from support import SHARED, needs_shared

from stanchion.language import tree
from stanchion.language.parser import parse_expression
from stanchion.language.printer import printed
from stanchion.language.source import Source


@needs_shared
def test_every_shared_program_prints_and_parses_to_an_equal_tree():
    paths = list(SHARED.rglob("*.stan"))
    assert paths
    for path in paths:
        assert "\n" not in reprinted(Source.from_file(path).text)


@needs_shared
@pytest.mark.parametrize(
    "name", ["arm_hiv_chr", "basic_normal_truncated", "bpa_mb", "brms_horseshoe", "bugs_stagnant", "misc_garch1_1"]
)
def test_the_printed_form_has_the_same_density(name):
    assert compare_printed_density(SHARED / "corpus" / name)


def test_random_trees_come_back_from_their_text():
    rng = random.Random(1)
    for _ in range(1000):
        expression = random_expression(rng, 5)
        again = parse_expression(printed(expression))
        bare = tree.rewritten(again, lambda node: node.inner if isinstance(node, tree.Parenthesised) else node)
        assert bare == expression, printed(expression)


def test_an_else_stays_with_its_own_if():
    inner = tree.While(tree.Name("b"), tree.If(tree.Name("c"), tree.Skip()))
    assert printed(tree.If(tree.Name("a"), inner, tree.Jump("break"))) == "if (a) { while (b) if (c) ; } else break;"


def test_a_comparison_in_a_bound_gets_parentheses():
    assert printed(tree.Type("real", (), (tree.Bound("lower", parse_expression("a > b")),))) == "real<lower=(a > b)>"


@pytest.mark.parametrize(
    "key", ["N + 1", "- N + 2 * K", "(N > 1 ? K : 1)", "max({ N, K })", "dims(x) [1]", "sum(n[, 2 :])", "t .1[2]"]
)
def test_sizes_are_spelt_as_in_saved_fits(key):
    assert printed(parse_expression(key.replace(" ", ""))) == key
