"""Any node as Stan text. It is one line, so a rewrite can put it anywhere without moving the lines that follow.

Saved fits keep their labels under printed sizes, so the spacing of expressions is part of the file format.
"""

from collections.abc import Iterable, Sequence

from stanchion.language import tree
from stanchion.language.tree import Expression, Node, Statement

# Text, and the children that are still to be printed in their places.
type Pieces = Sequence[str | Node]


def printed(*nodes: Node) -> str:
    """The text of a node, or of several with commas between them."""
    texts, pending = [], list(reversed(_listed(nodes)))
    while pending:
        piece = pending.pop()
        if isinstance(piece, str):
            texts.append(piece)
        elif isinstance(piece, Expression):
            pending += reversed(_expression(piece))
        elif isinstance(piece, Statement):
            pending += reversed(_statement(piece))
        else:
            pending += reversed(_part(piece))
    return "".join(texts)


def _listed(nodes: Iterable[Node], separator: str = ", ") -> Pieces:
    pieces: list[str | Node] = []
    for node in nodes:
        pieces += ["," if isinstance(node, tree.OmittedIndex) else separator, node]
    return pieces[1:]


def _tuple(members: Sequence[Node]) -> Pieces:
    return ["(", *_listed(members), ",)" if len(members) == 1 else ")"]


def _optional(before: str, node: Node | None, after: str = "") -> Pieces:
    return [before, node, after] if node else []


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


def _expression(node: Expression) -> Pieces:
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
    raise TypeError(node)


def _statement(node: Statement) -> Pieces:
    match node:
        case tree.Declaration(declared, declarators):
            return [declared, " ", *_listed(declarators), ";"]
        case tree.Assignment(left, operator, value):
            return [left, f" {operator} ", value, ";"]
        case tree.Increment(keyword, value):
            return [f"{keyword} += ", value, ";"]
        case tree.Tilde(left, distribution, arguments, truncation):
            return [left, f" ~ {distribution}(", *_listed(arguments), ")", *_optional(" ", truncation), ";"]
        case tree.CallStatement(call):
            return [call, ";"]
        case tree.Message(keyword, parts):
            return [f"{keyword}(", *_listed(parts), ");"]
        case tree.Jump(keyword, result):
            return [keyword, *_optional(" ", result), ";"]
        case tree.Skip():
            return [";"]
        case tree.Compound(statements):
            return ["{ ", *_listed(statements, " "), " }"] if statements else ["{}"]
        case tree.Profile(name, body):
            return ["profile(", name, ") ", body]
        case tree.If(condition, then, otherwise):
            if otherwise and _would_take_else(then):
                then = tree.Compound((then,))
            return ["if (", condition, ") ", then, *_optional(" else ", otherwise)]
        case tree.While(condition, body):
            return ["while (", condition, ") ", body]
        case tree.For(variable, low, high, body):
            return ["for (", variable, " in ", low, " : ", high, ") ", body]
        case tree.ForEach(variable, container, body):
            return ["for (", variable, " in ", container, ") ", body]
        case tree.FunctionDefinition(returns, name, arguments, body):
            return [returns, f" {name}(", *_listed(arguments), ")", *(_optional(" ", body) or [";"])]
    raise TypeError(node)


def _would_take_else(statement: Node) -> bool:
    while isinstance(statement, tree.If | tree.While | tree.For | tree.ForEach):
        if isinstance(statement, tree.If) and not statement.otherwise:
            return True
        statement = tree.children(statement)[-1]
    return False


def _part(node: Node) -> Pieces:
    match node:
        case tree.Slice(low, high):
            return [*_optional("", low, " "), ":", *_optional(" ", high)]
        case tree.OmittedIndex():
            return []
        case tree.Truncation(low, high):
            return ["T[", *_optional("", low), ",", *_optional(" ", high), "]"]
        case tree.Bound(keyword, value):
            return [f"{keyword}=", _operand(value, tree.ADDITIVE)]
        case tree.Type(kind, array_sizes, constraints, element_sizes, members):
            return [
                *(["array[", *_listed(array_sizes), "] "] if array_sizes else []),
                kind,
                *(["<", *_listed(constraints), ">"] if constraints else []),
                *(["[", *_listed(element_sizes), "]"] if element_sizes else []),
                *(_tuple(members) if members else []),
            ]
        case tree.UnsizedType(kind, rank, members):
            return [f"array[{',' * (rank - 1)}] " if rank else "", kind, *(_tuple(members) if members else [])]
        case tree.Declarator(name, value):
            return [name, *_optional(" = ", value)]
        case tree.Argument(declared, name, is_data):
            return ["data " if is_data else "", declared, " ", name]
        case tree.ProgramBlock(name, body):
            return [f"{name} ", body]
        case tree.Tree(blocks):
            return _listed(blocks, " ")
    raise TypeError(node)
