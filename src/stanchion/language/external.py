"""Functions that a program declares and leaves to C++ to define."""

from stanchion.language import tree
from stanchion.language.printer import printed
from stanchion.language.program import FUNCTIONS, Program
from stanchion.language.rewriting import edited


def external_functions(program: Program) -> list[tree.FunctionDefinition]:
    def signature(node: tree.FunctionDefinition) -> tuple[str, ...]:
        return node.name, *(printed(argument.type) for argument in node.arguments)

    statements = program.blocks[FUNCTIONS].body.statements if FUNCTIONS in program.blocks else ()
    nodes = [node for node in statements if isinstance(node, tree.FunctionDefinition)]
    return [
        node
        for node in nodes
        if not node.body and not any(other.body and signature(other) == signature(node) for other in nodes)
    ]


def without_external(program: Program) -> Program:
    """A program that needs no header: each external function rejects, so nothing can rest on what it returns."""
    ends = [(node.span[1], node.name) for node in external_functions(program)]
    return edited(program, [((end - 1, end), f'{{ reject("{name} is written in C++"); }}') for end, name in ends])
