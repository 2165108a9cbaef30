import dataclasses

import pytest

from stanchion.language import tree
from stanchion.language.parser import parse_expression
from stanchion.language.printer import printed


def test_nodes_are_equal_if_written_alike_wherever_they_stand():
    assert len({parse_expression("f(a, b[1:])"), parse_expression("  f( a,b[ 1 : ] ) // again")}) == 1
    different = ["f(a, b[1:])", "f(a, b[:1])", "f(a | b[1:])", "f(f(a), b)", "f(f(a, b))", "a + 1", "a + 1.", "(a + 1)"]
    assert len(set(map(parse_expression, different))) == len(different)


def test_nodes_are_frozen():
    with pytest.raises(dataclasses.FrozenInstanceError):
        parse_expression("a").identifier = "b"


def test_a_walk_follows_the_text():
    found = [printed(node) for node in tree.walk(parse_expression("f(a) - b[2]"))]
    assert found == ["f(a) - b[2]", "f(a)", "a", "b[2]", "b", "2"]


def test_a_rewrite_keeps_the_meaning_of_what_it_puts_in():
    total = parse_expression("a + b")
    result = tree.rewritten(parse_expression("2 * a'"), lambda node: total if node == tree.Name("a") else node)
    assert printed(result) == "2 * (a + b)'"
