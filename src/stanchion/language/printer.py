"""Any node as Stan text. It is one line, so a rewrite can put it anywhere without moving the lines that follow.

Saved fits keep their labels under printed sizes, so the spacing of expressions is part of the file format.
"""

from collections.abc import Iterable, Sequence

from stanchion.language import tree
from stanchion.language.tree import Expression, Node

# Text, and the children that are still to be printed in their places.
type Pieces = Sequence[str | Node]


def printed(*nodes: Node) -> str:
    """The text of a node, or of several with commas between them."""
    texts, pending = [], list(reversed(_listed(nodes)))
    while pending:
        piece = pending.pop()
        if isinstance(piece, str):
            texts.append(piece)
        else:
            pending += reversed(_pieces(piece))
    return "".join(texts)


def _listed(nodes: Iterable[Node], separator: str = ", ") -> Pieces:
    pieces: list[str | Node] = []
    for node in nodes:
        pieces += ["," if isinstance(node, tree.OmittedIndex) else separator, node]
    return pieces[1:]


def _enclosed(before: str, nodes: Node | Sequence[Node] | None, after: str = "") -> Pieces:
    """Nothing at all, if there are no nodes."""
    return [before, *_listed([nodes] if isinstance(nodes, Node) else nodes), after] if nodes else []


def _tuple(members: Sequence[Node]) -> Pieces:
    return _enclosed("(", members, ",)" if len(members) == 1 else ")")


def _operand(operand: Expression, weakest: int) -> Expression:
    """In parentheses, unless it binds at least as tightly as `weakest`."""
    match operand:
        case tree.Conditional():
            precedence = tree.CONDITIONAL
        case tree.Binary(operator):
            precedence = tree.PRECEDENCE[operator]
        case tree.Unary():
            precedence = tree.PREFIX
        case tree.Transpose():
            precedence = tree.POSTFIX
        case _:
            precedence = tree.PRIMARY
    return operand if precedence >= weakest else tree.Parenthesised(operand)


def _would_take_else(statement: Node) -> bool:
    while isinstance(statement, tree.If | tree.While | tree.For | tree.ForEach):
        if isinstance(statement, tree.If) and not statement.otherwise:
            return True
        statement = tree.children(statement)[-1]
    return False


def _pieces(node: Node) -> Pieces:
    match node:
        case tree.Name(text) | tree.Number(text):
            return [text]
        case tree.String(text):
            return [f'"{text}"']
        case tree.GetTarget():
            return ["target()"]
        case tree.Unary(operator, operand):
            return [f"{operator} ", _operand(operand, tree.PREFIX)]
        case tree.Binary(operator, left, right):
            precedence = tree.PRECEDENCE[operator]
            if precedence == tree.POWER:
                return [_operand(left, tree.POSTFIX), f" {operator} ", _operand(right, tree.PREFIX)]
            return [_operand(left, precedence), f" {operator} ", _operand(right, precedence + 1)]
        case tree.Transpose(operand):
            return [_operand(operand, tree.POSTFIX), "'"]
        case tree.Conditional(condition, if_true, if_false):
            return [_operand(condition, tree.CONDITIONAL + 1), " ? ", if_true, " : ", if_false]
        case tree.Call(function, (first, *others), has_bar=True):
            return [f"{function}(", first, " | " if others else " |", *_listed(others), ")"]
        case tree.Call(function, arguments):
            return [f"{function}(", *_listed(arguments), ")"]
        case tree.Indexed(base, indices):
            is_close = isinstance(base, tree.Name | tree.Indexed | tree.Projection | tree.RowVectorLiteral)
            return [_operand(base, tree.PRIMARY), "[" if is_close else " [", *_listed(indices), "]"]
        case tree.Projection(base, member):
            return [_operand(base, tree.PRIMARY), f" .{member}"]
        case tree.Parenthesised(inner):
            return ["(", inner, ")"]
        case tree.ArrayLiteral(elements):
            return ["{ ", *_listed(elements), " }"]
        case tree.RowVectorLiteral(elements):
            return ["[", *_listed(elements), "]"]
        case tree.TupleLiteral(elements):
            return _tuple(elements)
        # Statements
        case tree.Declaration(declared, declarators):
            return [declared, " ", *_listed(declarators), ";"]
        case tree.Assignment(left, operator, value):
            return [left, f" {operator} ", value, ";"]
        case tree.Increment(keyword, value):
            return [f"{keyword} += ", value, ";"]
        case tree.Tilde(left, distribution, arguments, truncation):
            return [left, f" ~ {distribution}(", *_listed(arguments), ")", *_enclosed(" ", truncation), ";"]
        case tree.CallStatement(call):
            return [call, ";"]
        case tree.Message(keyword, parts):
            return [f"{keyword}(", *_listed(parts), ");"]
        case tree.Jump(keyword, result):
            return [keyword, *_enclosed(" ", result), ";"]
        case tree.Skip():
            return [";"]
        case tree.Compound(statements):
            return ["{ ", *_listed(statements, " "), " }"] if statements else ["{}"]
        case tree.Profile(name, body):
            return ["profile(", name, ") ", body]
        case tree.If(condition, then, otherwise):
            if otherwise and _would_take_else(then):
                then = tree.Compound((then,))
            return ["if (", condition, ") ", then, *_enclosed(" else ", otherwise)]
        case tree.While(condition, body):
            return ["while (", condition, ") ", body]
        case tree.For(variable, low, high, body):
            return ["for (", variable, " in ", low, " : ", high, ") ", body]
        case tree.ForEach(variable, container, body):
            return ["for (", variable, " in ", container, ") ", body]
        case tree.FunctionDefinition(returns, name, arguments, body):
            return [returns, f" {name}(", *_listed(arguments), ")", *(_enclosed(" ", body) or [";"])]
        # Parts of expressions, statements and programs
        case tree.Slice(low, high):
            return [*_enclosed("", low, " "), ":", *_enclosed(" ", high)]
        case tree.OmittedIndex():
            return []
        case tree.Truncation(low, high):
            return ["T[", *_enclosed("", low), ",", *_enclosed(" ", high), "]"]
        case tree.Bound(keyword, value):
            return [f"{keyword}=", _operand(value, tree.ADDITIVE)]
        case tree.Type(kind, array_sizes, constraints, element_sizes, members):
            prefix, suffix = _enclosed("array[", array_sizes, "] "), _enclosed("[", element_sizes, "]")
            return [*prefix, kind, *_enclosed("<", constraints, ">"), *suffix, *_tuple(members)]
        case tree.UnsizedType(kind, rank, members):
            return [f"array[{',' * (rank - 1)}] " if rank else "", kind, *_tuple(members)]
        case tree.Declarator(name, value):
            return [name, *_enclosed(" = ", value)]
        case tree.Argument(declared, name, is_data):
            return ["data " if is_data else "", declared, " ", name]
        case tree.ProgramBlock(name, body):
            return [f"{name} ", body]
        case tree.Tree(blocks):
            return _listed(blocks, " ")
    raise TypeError(node)
