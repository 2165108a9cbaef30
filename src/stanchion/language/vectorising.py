"""Writing a loop that fills a vector as one statement. The result is a proposal, to be checked before use."""

from dataclasses import replace
from functools import lru_cache

from stanchion.language import tree
from stanchion.language.printer import printed
from stanchion.language.program import MODEL, TRANSFORMED_PARAMETERS, Program
from stanchion.language.rewriting import edited
from stanchion.language.tree import Binary, Indexed, Name, Node, find

# stanli fuses a loop with fewer operations by itself.
FEWEST_OPERATORS = 8
ELEMENTWISE = {"+": "+", "-": "-", "*": ".*", "/": "./"}


@lru_cache(maxsize=64)
def vectorised(program: Program) -> Program:
    """For each `for (i in a:b) v[i] = ...;` of the density that does only arithmetic on elements such as `x[g[i]]`."""
    blocks = [program.blocks[name] for name in (TRANSFORMED_PARAMETERS, MODEL) if name in program.blocks]
    loops = find(tree.For, *blocks)
    return edited(program, [(loop.span, printed(whole)) for loop in loops if (whole := _as_one(program, loop))])


def _as_one(program: Program, loop: tree.For) -> tree.Assignment | None:
    body = loop.body
    if isinstance(body, tree.Compound) and len(body.statements) == 1:
        body = body.statements[0]
    if not isinstance(body, tree.Assignment) or len(find(Binary, body.value)) < FEWEST_OPERATORS:
        return None
    left, counter, span = body.left, loop.variable, tree.Slice(loop.low, loop.high)
    if not (isinstance(left, Indexed) and isinstance(left.base, Name) and left.indices == (counter,)):
        return None
    declared = program.types[left.base.key]
    if declared.kind != "vector" or declared.array_rank or left.base in find(Name, body.value):
        return None
    if any(_divides_integers(program, node) for node in find(Binary, body.value)):
        return None
    if find(tree.Call, loop) or not (value := _widened(body.value, counter, span)):
        return None
    return tree.Assignment(Indexed(left.base, (span,)), body.operator, value)


def _divides_integers(program: Program, node: Binary) -> bool:
    def is_real(leaf: Node) -> bool:
        if isinstance(leaf, Name):
            return leaf.key in program.types and program.types[leaf.key].kind != "int"
        return isinstance(leaf, tree.Number) and not isinstance(leaf.value, int)

    def in_arithmetic(part: Node) -> list[Node]:
        if isinstance(part, Indexed):
            return [part.base]
        return tree.children(part) if not isinstance(part, Binary) or part.operator in ELEMENTWISE else []

    return node.operator == "/" and not any(map(is_real, tree.walk(node, into=in_arithmetic)))


def _widened(root: tree.Expression, counter: Name, span: tree.Slice) -> tree.Expression | None:
    """The vector of its values at each iteration, if it is made of the forms that have one."""

    def into(node: Node) -> list[Node]:
        return [] if isinstance(node, Indexed) else tree.children(node)

    def spanned(node: Node) -> Node:
        return span if node == counter else node

    def widened(node: Node, parts: list[tree.Expression | None]) -> tree.Expression | None:
        """What is the same at each iteration stays the same object."""
        assert isinstance(node, tree.Expression)
        if isinstance(node, Indexed) and counter in find(Name, node):
            return tree.Call("to_vector", (tree.rewritten(node, spanned),)) if _is_lookup(node, counter) else None
        changed = [part is not child for part, child in zip(parts, into(node), strict=True)]
        if not any(changed):
            return None if node == counter else node
        first, last = parts[0], parts[-1]
        if not (first and last):
            return None
        if isinstance(node, tree.Parenthesised):
            return first
        if isinstance(node, tree.Unary) and node.operator == "-":
            return replace(node, operand=first)
        if isinstance(node, Binary) and node.operator in ELEMENTWISE:
            is_scaling = node.operator == "*" and not all(changed)
            return Binary("*" if is_scaling else ELEMENTWISE[node.operator], first, last)
        return None

    value = tree.fold(root, widened, into)
    return None if value is root else value


def _is_lookup(node: Node, counter: Name) -> bool:
    """Whether it is `x[i]`, `x[g[i], 2]` or the like, in which the counter stands once."""
    while isinstance(node, Indexed) and isinstance(node.base, Name):
        moving = [index for index in node.indices if counter in find(Name, index)]
        if len(moving) != 1:
            return False
        node = moving[0]
    return node == counter
