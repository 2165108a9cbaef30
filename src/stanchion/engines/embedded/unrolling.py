"""Making stanli unroll a loop. It may keep a long one whole, but never one that stands inside another."""

from collections.abc import Callable

from stanchion.language import tree
from stanchion.language.program import Program
from stanchion.language.rewriting import edited, inserted
from stanchion.language.tree import Node


def with_loops_unrolled(program: Program, is_reason: Callable[[Node], bool]) -> Program:
    """Those of the density that hold such a node, if only in a function that they call."""
    functions = program.functions_holding(is_reason)
    blocks = program.density_blocks
    statements = tree.walk(*blocks, into=lambda node: [] if _is_loop(node) else tree.inner_statements(node))
    edits = [
        inserted(loop.span[0], f"for (stanchion_once_{loop.span[0]} in 1:1) ")
        for loop in filter(_is_loop, statements)
        if any(is_reason(node) or program.callee(node) in functions for node in tree.find(Node, loop))
    ]
    return edited(program, edits)


def _is_loop(node: Node) -> bool:
    return isinstance(node, tree.For | tree.ForEach | tree.While)
