"""Comparisons among the arguments of a density that leaves out its constants.

To C++ a comparison gives an integer, which is data whatever was compared. stanc calls it a parameter, and stanli then
keeps terms that CmdStan leaves out. The result of a built-in function of integers is data to both.
"""

from stanchion.engines.embedded.constants import data_keys, is_truth, is_unnormalised
from stanchion.language import tree
from stanchion.language.program import Program
from stanchion.language.queries import is_whole_number
from stanchion.language.rewriting import edited, enclosed
from stanchion.language.tree import Node


def with_truths_as_data(program: Program) -> Program:
    holding = program.functions_holding(is_unnormalised)
    nodes = tree.find(Node, *program.density_blocks)
    terms = [node for node in nodes if is_unnormalised(node) or (holding and program.callee(node) in holding)]
    if not (truths := [truth for term in terms for truth in _truths(term)]):
        return program
    data = data_keys(program)
    spans = {truth.span for truth in truths if any(name.key not in data for name in tree.find(tree.Name, truth))}
    return edited(program, [edit for span in spans for edit in enclosed(span, "abs(1 * (", "))")])


def _truths(term: Node) -> list[Node]:
    """All but those that choose between reals, which C++ promotes as stanc says."""
    indices = [index for node in tree.find(tree.Indexed, term) for index in node.indices]
    among_integers = {choice.span for choice in tree.find(tree.Conditional, *indices)}

    def into(node: Node) -> list[Node]:
        if isinstance(node, tree.Conditional) and node.span not in among_integers:
            branches: list[Node] = [node.if_true, node.if_false]
            return tree.children(node) if all(map(is_whole_number, branches)) else branches
        return [] if is_truth(node) else tree.children(node)

    return list(filter(is_truth, tree.walk(term, into=into)))
