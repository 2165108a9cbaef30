"""Functions that only measure their containers, as `int pairs(matrix m)` may. stanli cannot size anything by one."""

from stanchion.language import tree
from stanchion.language.printer import printed
from stanchion.language.program import FUNCTIONS, Program
from stanchion.language.rewriting import edited
from stanchion.language.variation import values_read


def with_measures_inlined(program: Program) -> Program:
    """Those of one expression, where they are given plain variables."""
    if not program.functions:
        return program
    definitions = tree.find(tree.FunctionDefinition, program.blocks[FUNCTIONS])
    measures = {f.name: (f, value) for f in definitions if (value := _measurement(program, f))}
    edits = []
    for call in tree.find(tree.Call, *program.blocks.values()) if measures else ():
        if call.function in measures and all(isinstance(given, tree.Name | tree.Number) for given in call.arguments):
            edits.append((call.span, f"({printed(_applied(*measures[call.function], call))})"))
    return edited(program, edits)


def _measurement(program: Program, function: tree.FunctionDefinition) -> tree.Expression | None:
    if function.returns != tree.UnsizedType("int") or len(program.functions.get(function.name, ())) != 1:
        return None
    others = {argument.name.key for argument in function.arguments if argument.type.kind != "int"}
    match function.body:
        case tree.Compound((tree.Jump("return", tree.Expression() as value),)) if others:
            return value if others.isdisjoint(values_read(value)) and not program.calls_own(value) else None
    return None


def _applied(function: tree.FunctionDefinition, value: tree.Expression, call: tree.Call) -> tree.Expression:
    given = {formal.name.key: actual for formal, actual in zip(function.arguments, call.arguments, strict=False)}
    return tree.rewritten(value, lambda node: given.get(node.key, node) if isinstance(node, tree.Name) else node)
