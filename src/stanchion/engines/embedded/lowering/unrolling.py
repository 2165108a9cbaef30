"""Deciding for stanli which loops it unrolls."""

from collections.abc import Callable, Iterator
from functools import lru_cache

from stanchion.engines.embedded.lowering.regions import UNDECIDED
from stanchion.language import tree
from stanchion.language.printer import printed
from stanchion.language.program import GENERATED, Program
from stanchion.language.rewriting import edited, enclosed, inserted
from stanchion.language.tree import Node
from stanchion.language.variation import Variation


def with_loops_unrolled(program: Program, is_reason: Callable[[Node], bool]) -> Program:
    """Those that hold such a node, if only in a function that they call.

    stanli may keep a long loop whole, but never one that stands inside another.
    """
    functions = program.functions_holding(is_reason)
    edits = [
        inserted(loop.span[0], f"for (stanchion_once_{loop.span[0]} in 1:1) ")
        for loop in _outermost_loops(*program.draw_blocks)
        if any(is_reason(node) or program.callee(node) in functions for node in tree.find(Node, loop))
    ]
    return edited(program, edits)


@lru_cache(maxsize=64)
def with_generating_loops_whole(program: Program) -> Program:
    """Make one region of each loop in generated quantities that sets elements in a branch, as zero inflation does.

    Unrolled, each iteration would be a region that copies the whole container.
    """
    variation = Variation(program)
    loops = {
        statement.around.loops[0].span
        for statement in program.statements_in(GENERATED)
        if isinstance(statement.node, tree.Assignment) and isinstance(statement.node.left, tree.Indexed)
        if statement.around.loops and variation.varies(*statement.around.headers)
    }
    opening = f"{{ if ({printed(UNDECIDED)}) "
    return edited(program, [edit for span in loops for edit in enclosed(span, opening, " }")])


def _outermost_loops(*roots: Node) -> Iterator[Node]:
    def is_loop(node: Node) -> bool:
        return isinstance(node, tree.For | tree.ForEach | tree.While)

    return filter(is_loop, tree.walk(*roots, into=lambda node: [] if is_loop(node) else tree.inner_statements(node)))
