"""Structured control flow: `break`, `continue` and an early `return` each raise a flag, which guards what follows."""

from dataclasses import replace

from stanchion.language import tree
from stanchion.language.tree import (
    Assignment,
    Compound,
    If,
    Jump,
    Name,
    Node,
    Number,
    Statement,
    inner_statements,
    rewritten,
    walk,
)

RESULT, RETURNED = Name("stanchion_result"), Name("stanchion_returned")
ZERO, ONE = Number("0"), Number("1")
ELEMENT_RANKS = {"vector": 1, "row_vector": 1, "matrix": 2}


def without_loop_jumps(statement: Statement, keep_breaks: bool) -> Statement:
    def structured(loop: Node) -> Node:
        """Its inner loops have lost their jumps already."""
        if not isinstance(loop, tree.While | tree.For | tree.ForEach):
            return loop
        if jumps(loop.body, "continue"):
            loop = replace(loop, body=_flagged(loop.body, "continue", Name(f"stanchion_skipping_{loop.span[0]}")))
        if not keep_breaks and jumps(loop.body, "break"):
            return _flagged(loop, "break", Name(f"stanchion_broken_{loop.span[0]}"))
        return loop

    return rewritten(statement, structured, inner_statements)


def declared(kind: tree.Type, name: Name, value: tree.Expression | None = None) -> tree.Declaration:
    return tree.Declaration(kind, (tree.Declarator(name, value),))


def jumps(body: Node, keyword: str) -> list[Jump]:
    return [node for node in walk(body, into=inner_statements) if isinstance(node, Jump) and node.keyword == keyword]


def has_early_return(function: tree.FunctionDefinition) -> bool:
    body = function.body
    return body is not None and any(jump is not body.statements[-1] for jump in jumps(body, "return"))


def with_one_exit(function: tree.FunctionDefinition) -> tree.FunctionDefinition:
    body, kind = function.body, function.returns
    if not (body and has_early_return(function)):
        return function
    # Stan lets an empty container take a value of any size.
    empty = tree.Type(kind.kind, (ZERO,) * kind.array_rank, (), (ZERO,) * ELEMENT_RANKS.get(kind.kind, 0))
    statements = declared(empty, RESULT), *_flagged(body, "return", RETURNED).statements, Jump("return", RESULT)
    return replace(function, body=Compound(statements))


def _flagged(body: Statement, keyword: str, flag: Name) -> Compound:
    """Raise `flag` in the place of each such jump, and do nothing more in `body` once it is up."""
    is_down = tree.Binary("==", flag, ZERO)
    raising: dict[int, Node] = {}  # By identity. Holding the nodes keeps their identities from being used again.

    def guarded(node: Node) -> Node:
        if isinstance(node, Jump) and node.keyword == keyword:
            kept = [Assignment(RESULT, "=", node.value)] if node.value else []
            node = Compound((*kept, Assignment(flag, "=", ONE)))
        elif not any(id(inner) in raising for inner in inner_statements(node)):
            return node
        elif isinstance(node, Compound):
            rest: tuple[Statement, ...] = ()
            for statement in reversed(node.statements):
                if rest and id(statement) in raising:
                    rest = (If(is_down, Compound(rest)),)
                rest = (statement, *rest)
            node = Compound(rest)
        elif isinstance(node, tree.While):
            node = replace(node, condition=tree.Binary("&&", is_down, node.condition))
        elif isinstance(node, tree.For | tree.ForEach):
            node = replace(node, body=If(is_down, node.body))
        raising[id(node)] = node
        return node

    return Compound((declared(tree.Type("int"), flag, ZERO), rewritten(body, guarded, inner_statements)))
