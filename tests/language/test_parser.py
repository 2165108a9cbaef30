import itertools
import random
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as some
from language.comparisons import compare_tree_with_stanc, fuzz_reader, parsed, reprinted, stanc
from language.generated_programs import program_of, random_expression
from support import COUNTY_MODEL, ROOT

from stanchion.core.errors import ProgramError
from stanchion.language import tree
from stanchion.language.printer import printed
from stanchion.language.tokens import tokenise

EVERY_FORM = Path(__file__).with_name("every_form.stan")
OPERATOR_PAIRS = [
    *(f"a {one} b {other} c" for one, other in itertools.product(tree.PRECEDENCE, repeat=2)),
    *(f"{sign}a {one} {sign}b' {one} c[1]" for sign in "-!" for one in tree.PRECEDENCE),
    *(f"a {one} b ? c {one} d : e ? f : g {one} h" for one in tree.PRECEDENCE),
]


def test_every_form_is_read_as_stanc_reads_it(tmp_path):
    stanc(EVERY_FORM, "--info")
    text = EVERY_FORM.read_text()
    compare_tree_with_stanc(text, tmp_path)
    reprinted(text)
    bases = {tree.Node, tree.Expression, tree.Statement}
    kinds = {kind for base in bases for kind in base.__subclasses__()} - bases
    assert {type(node) for node in tree.walk(parsed(text))} == kinds


def test_operators_bind_as_in_stanc(tmp_path):
    rng = random.Random(1)
    texts = OPERATOR_PAIRS + [printed(random_expression(rng, 4)) for _ in range(200)]
    compare_tree_with_stanc(program_of(texts), tmp_path)


@pytest.mark.parametrize(("operator", "wrong"), [("%/%", 6), (".*", 7), (".^", 7), ("==", 4)])
def test_a_wrong_precedence_would_be_caught(operator, wrong, tmp_path, monkeypatch):
    monkeypatch.setitem(tree.PRECEDENCE, operator, wrong)
    with pytest.raises(AssertionError):
        compare_tree_with_stanc(program_of(text for text in OPERATOR_PAIRS if operator in text), tmp_path)


def test_spans_cover_exactly_their_text():
    text = EVERY_FORM.read_text()
    for node in tree.walk(*parsed(text).blocks):
        covered = text[slice(*node.span)]
        assert covered == covered.strip()
        assert [token.text for token in tokenise(covered)] == [token.text for token in tokenise(printed(node))]
        ends = [end for child in tree.children(node) for end in child.span]
        assert [node.span[0], *ends, node.span[1]] == sorted([*node.span, *ends])


def test_each_name_is_resolved_to_its_declaration():
    text = """functions { real f(real x) { return x; } } transformed data { for (x in 1:2) print(x); real x; }
        model { real y = x; { real z = y; } if (y) real z; } generated quantities { real y; real z = y; }"""
    names = tree.find(tree.Name, parsed(text))
    keys = list(dict.fromkeys(name.key for name in names))
    assert [keys.index(name.key) for name in names] == [0, 0, 1, 1, 2, 3, 2, 4, 3, 3, 5, 6, 7, 6]
    assert [key for key in keys if "@" not in key] == ["x", "y", "z"]


def test_damaged_programs_raise_only_our_errors():
    texts = [COUNTY_MODEL, *(path.read_text() for path in sorted((ROOT / "stan").glob("*.stan")))]
    assert sum(fuzz_reader(seed, texts) for seed in range(1500)) > 5


@given(some.text(alphabet='{}()[]<>,;=~"/*\n aN1', max_size=60), some.sampled_from(["", "model {", "functions { f("]))
def test_any_text_is_parsed_or_refused_with_its_line(text, start):
    try:
        blocks = parsed(start + text).blocks
    except ProgramError as error:
        assert str(error).startswith("model.stan, line ")
    else:
        assert all(0 <= block.span[0] < block.span[1] <= len(start + text) for block in blocks)


@pytest.mark.parametrize("opener", ["{", "(", "[", "if (1) ", "tuple("])
def test_deep_nesting_that_never_ends_is_refused_without_recursion(opener):
    with pytest.raises(ProgramError, match="line 1: expected"):
        parsed("data { int N; } model {" + opener * 5000 + "x = 1;" * 500)
