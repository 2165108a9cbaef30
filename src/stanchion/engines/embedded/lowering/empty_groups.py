"""Only in a region can stanli give a distribution an empty array of integers, such as one group of a ragged array."""

from collections.abc import Iterator

from stanchion.engines.embedded.lowering.regions import UNDECIDED
from stanchion.language import tree
from stanchion.language.jumps import declared
from stanchion.language.printer import printed
from stanchion.language.program import TRANSFORMED_DATA, Program
from stanchion.language.rewriting import edited
from stanchion.language.tree import Expression, Node, Statement, find

DISCRETE_SUFFIXES = ("_lpmf", "_lupmf", "_cdf", "_lcdf", "_lccdf")


def with_empty_groups_in_regions(program: Program) -> Program:
    """The same program. An empty group adds nothing, but may not be skipped: Stan still checks its arguments."""
    edits = []
    for node in (statement.node for statement in program.all_statements if statement.block != TRANSFORMED_DATA):
        if not any(_variates(program, node)):
            continue
        if not isinstance(node, tree.Declaration):
            edits.append((node.span, _guarded(program, node)))
            continue
        parts = []
        for declarator in node.declarators:
            parts.append(printed(declared(node.type, declarator.name)))
            if declarator.value:
                parts.append(_guarded(program, tree.Assignment(declarator.name, "=", declarator.value)))
        edits.append((node.span, " ".join(parts)))
    return edited(program, edits)


def _guarded(program: Program, statement: Statement) -> str:
    text = printed(statement)
    if not (is_empty := " || ".join(f"size({printed(variate)}) == 0" for variate in _variates(program, statement))):
        return text
    return f"{{ if ({is_empty}) {{ if ({printed(UNDECIDED)}) {text} else {text} }} else {text} }}"


def _variates(program: Program, statement: Statement) -> Iterator[Expression]:
    """Those that are sure to be evaluated, and may be evaluated once more."""

    def into(node: Node) -> list[Node]:
        match node:
            case tree.Conditional(first) | tree.Binary("&&" | "||", first):
                return [first]
        return tree.children(node)

    for node in tree.walk(statement, into=into):
        match node:
            case tree.Tilde(variate, distribution):
                pass
            case tree.Call(function, (variate, *_)) if function.endswith(DISCRETE_SUFFIXES):
                distribution = function.rpartition("_")[0]
            case _:
                continue
        is_own = not program.functions.keys().isdisjoint({f"{distribution}_lpmf", f"{distribution}_lpdf"})
        has_effect = any(call.function.endswith(("_rng", "_lp", "_jacobian")) for call in find(tree.Call, variate))
        if not (is_own or has_effect):
            yield variate
