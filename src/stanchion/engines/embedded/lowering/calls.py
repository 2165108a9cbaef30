"""Calls of the program's own functions, in the forms that stanli can make."""

from dataclasses import replace

from stanchion.engines.embedded.lowering.regions import calls_lp, in_region
from stanchion.engines.embedded.refusals import unsupported
from stanchion.language import tree
from stanchion.language.jumps import ZERO, declared
from stanchion.language.program import DENSITY_BLOCKS, FUNCTIONS, Program
from stanchion.language.queries import header
from stanchion.language.rewriting import Edit, edited, reads_target
from stanchion.language.tree import Compound, Jump, Node, find
from stanchion.language.variation import Variation


def without_void(body: Compound) -> Compound:
    """stanli calls a function only for its value. So each void one returns 0, which its callers discard."""

    def valued(node: Node) -> Node:
        match node:
            case tree.FunctionDefinition(tree.UnsizedType("void"), body=body):
                ending = Compound((*body.statements, Jump("return", ZERO))) if body else None
                return replace(node, returns=tree.UnsizedType("real"), body=ending)
            case Jump("return", None):
                return Jump("return", ZERO)
            case tree.CallStatement(call):
                return Compound((declared(tree.Type("real"), tree.Name(f"stanchion_discarded_{node.span[0]}"), call),))
        return node

    return tree.rewritten(body, valued, tree.inner_statements)


def with_calls_in_regions(program: Program) -> Program:
    """Only in a region can a function take an integer that varies, or an `_lp` call stand in a part that is skipped.

    Elsewhere a function's `~` statements also add their constants, which matters only if the target is read.
    """
    variation = Variation(program)
    adding = program.functions_holding(lambda node: isinstance(node, tree.Tilde)) if reads_target(program) else ()
    edits: list[Edit] = []
    for statement in program.all_statements if program.functions else ():
        node = statement.node
        if statement.block not in DENSITY_BLOCKS or isinstance(node, Jump):
            continue
        adds_constants = statement.block != FUNCTIONS and any(call.function in adding for call in find(tree.Call, node))
        if adds_constants or variation.varies(*variation.integer_arguments(node), *_deciding_on_lp(node)):
            edits.append((node.span, in_region(node)))
    return edited(program, edits)


def _deciding_on_lp(statement: Node) -> list[Node]:
    choices = [choice.condition for choice in find(tree.Conditional, statement) if calls_lp(choice)]
    return [
        *choices,
        *(both for both in find(tree.Binary, statement) if both.operator in ("&&", "||") and calls_lp(both)),
    ]


def refuse_mistaken_recursion(program: Program) -> None:
    """In a region, stanli works out a call of constants from the values that its variables had outside the region.

    Those of a recursive function then belong to an outer call of it.
    """
    variation = Variation(program)
    for function in find(tree.FunctionDefinition, *program.density_blocks) if program.functions else ():
        if function.name not in program.functions_called(*find(Node, function)):
            continue
        tests = [test for node in find(Node, function) for test in header(node)]
        if not variation.varies(*tests, *(choice.condition for choice in find(tree.Conditional, function))):
            continue
        for call in filter(program.callee, find(tree.Call, function)):
            if call.function != function.name or not variation.varies(*call.arguments):
                raise unsupported(program, call, "in a recursive function that branches on a parameter")
