"""Small questions about a piece of the tree, which need no knowledge of the program around it."""

from collections.abc import Iterator

from stanchion.language import tree
from stanchion.language.tree import Call, Expression, Indexed, Name, Node, children, find, walk

SIZE_FUNCTIONS = {"size", "rows", "cols", "num_elements", "dims"}


def identifiers(*roots: Node) -> set[str]:
    """The names of the variables that occur."""
    return {name.identifier for name in find(Name, *roots)}


def measured(node: Node | None) -> Name | None:
    """The `x` of `size(x)` or `rows(x)`, whose values do not matter there."""
    match node:
        case Call(function, (Name() as name,)) if function in SIZE_FUNCTIONS:
            return name
    return None


def uses(*roots: Node) -> Iterator[tuple[Name, Node | None]]:
    """Each variable whose values are used, with the node that it is a child of."""
    yield from ((root, None) for root in roots if isinstance(root, Name))
    for parent in walk(*roots):
        if not measured(parent):
            yield from ((child, parent) for child in children(parent) if isinstance(child, Name))


def outside_brackets(*roots: Node) -> Iterator[Node]:
    """Walk past all that is in square brackets, which mostly says which values are meant and not what they are."""

    def into(node: Node) -> list[Node]:
        match node:
            case Indexed(base):
                return [base]
            case tree.Type():
                return [*node.constraints, *node.members]
            case tree.RowVectorLiteral() | tree.Truncation():
                return []
        return children(node)

    return walk(*roots, into=into)


def left_edge(expression: Node) -> list[Node]:
    """The expression and those within it that start where it does: `x[1] + 2`, `x[1]` and `x`."""
    edge = [expression]
    while isinstance(edge[-1], tree.Binary | tree.Conditional | tree.Transpose | Indexed | tree.Projection):
        edge.append(children(edge[-1])[0])
    return edge


def leading_name(expression: Expression) -> str:
    """The variable that an expression starts with, or "" if it starts with something else."""
    first = left_edge(expression)[-1]
    return first.identifier if isinstance(first, Name) else ""


def last_operand(expression: Expression) -> Expression:
    """The `x[1]` of `2 * -x[1]`."""
    while isinstance(expression, tree.Binary | tree.Unary):
        expression = expression.right if isinstance(expression, tree.Binary) else expression.operand
    return expression


def unindexed(node: Node) -> Node:
    """The `x` of `x[i][j]`."""
    while isinstance(node, Indexed):
        node = node.base
    return node


def is_whole_number(node: Node) -> bool:
    return isinstance(node, tree.Number) and node.text.isdigit()


def header(statement: Node) -> list[Expression]:
    """What decides whether, or how often, a statement runs those inside it."""
    match statement:
        case tree.For(_, low, high):
            return [low, high]
        case tree.ForEach(_, decisive) | tree.While(decisive) | tree.If(decisive):
            return [decisive]
    return []


def has_effect(expression: Node) -> bool:
    """Whether to evaluate it again would draw again, or add to the target again."""
    return any(call.function.endswith(("_rng", "_lp", "_jacobian")) for call in tree.find(Call, expression))


def surely_evaluated(node: Node) -> list[Node]:
    """For a walk that stays out of the operands that a condition may skip."""
    match node:
        case tree.Conditional(first) | tree.Binary("&&" | "||", first):
            return [first]
    return children(node)
