"""Comparisons among the arguments of a density that leaves out its constants.

To C++ a comparison gives an integer, which is data whatever was compared, until it is promoted as an argument. stanc
calls it a parameter, and stanli then keeps terms that CmdStan leaves out. A built-in function of integers is data to
both.
"""

from stanchion.engines.embedded.compiler import is_valid
from stanchion.engines.embedded.lowering.constants import data_keys, is_truth, is_unnormalised
from stanchion.language import tree
from stanchion.language.program import Program
from stanchion.language.queries import is_whole_number
from stanchion.language.rewriting import edited, enclosed
from stanchion.language.tree import Node


def with_truths_as_data(program: Program) -> Program:
    holding = program.functions_holding(is_unnormalised)
    nodes = tree.find(Node, *program.density_blocks)
    terms = [node for node in nodes if is_unnormalised(node) or (holding and program.callee(node) in holding)]
    operands = [child for term in terms for child in tree.children(term) if isinstance(child, tree.Expression)]
    if not (operands := [operand for operand in operands if _truths(operand)]):
        return program
    data, spans = data_keys(program), set()
    for operand in operands:
        truths = [truth for truth in _truths(operand) if any(x.key not in data for x in tree.find(tree.Name, truth))]
        if truths and not _is_integer(program, operand):
            spans |= {truth.span for truth in truths}
    return edited(program, [edit for span in spans for edit in enclosed(span, "abs(1 * (", "))")])


def _is_integer(program: Program, operand: Node) -> bool:
    return is_valid(edited(program, enclosed(operand.span, "((", ") %/% 1)")).source.text)


def _truths(operand: Node) -> list[Node]:
    """Those in its indices and its arithmetic. One that chooses between reals is promoted as stanc says."""
    indices = [index for node in tree.find(tree.Indexed, operand) for index in node.indices]
    in_indices = {node.span for node in tree.find(Node, *indices)}

    def into(node: Node) -> list[Node]:
        if isinstance(node, tree.Conditional) and node.span not in in_indices:
            branches: list[Node] = [node.if_true, node.if_false]
            return tree.children(node) if all(map(is_whole_number, branches)) else branches
        return [] if is_truth(node) else tree.children(node)

    return list(filter(is_truth, tree.walk(operand, into=into)))
