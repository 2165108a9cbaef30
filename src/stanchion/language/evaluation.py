"""Values of the sizes and bounds in declarations, for the part of Stan's language that they usually use."""

import math
import operator
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from stanchion.language import tree


def _is_int(value: Any) -> bool:
    return np.asarray(value).dtype.kind in "iub"


def _divide(left: Any, right: Any) -> Any:
    """Stan's division: between integers it rounds towards zero."""
    if np.ndim(left) and np.ndim(right):
        raise TypeError("Division by a matrix solves a system.")
    return (left - np.fmod(left, right)) // right if _is_int(left) and _is_int(right) else left / right


def _multiply(left: Any, right: Any) -> Any:
    if np.ndim(left) and np.ndim(right):
        raise TypeError("A matrix product depends on orientation, which arrays do not record.")
    return left * right


def _extreme(choose: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *values: choose(values[0] if len(values) == 1 else values)


def _several(values: Any) -> Any:
    if np.size(values) < 2:
        raise ValueError("numpy warns of too few values, where Stan has conventions of its own.")
    return values


def _length(value: Any, axis: int, rank: int) -> int:
    if np.ndim(value) != rank:
        raise TypeError("At any other rank, Stan's types disagree on what is measured.")
    return np.shape(value)[axis]


def _choose(n: int, k: int) -> int:
    if min(k, n - k) >= 32:
        raise OverflowError("It is too large for Stan's int.")
    return math.comb(n, k)


UNARY: dict[str, Callable[[Any], Any]] = {"-": operator.neg, "+": lambda x: x, "!": lambda x: int(not x)}
BINARY: dict[str, Callable[[Any, Any], Any]] = {
    "||": lambda left, right: bool(left) or bool(right),
    "&&": lambda left, right: bool(left) and bool(right),
    "==": operator.eq, "!=": operator.ne, "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge,
    "+": operator.add, "-": operator.sub, "*": _multiply, "/": _divide, "%": np.fmod, "%/%": _divide,
    "^": np.float_power,
}  # fmt: skip
FUNCTIONS: dict[str, Callable[..., Any]] = {
    "size": lambda x: _length(x, axis=0, rank=1),
    "rows": lambda x: _length(x, axis=0, rank=2),
    "cols": lambda x: _length(x, axis=1, rank=2),
    "mean": lambda x: np.mean(_several(x)),
    "sd": lambda x: np.std(_several(x), ddof=1),
    "num_elements": np.size, "sum": np.sum, "prod": np.prod, "choose": _choose,
    "min": _extreme(np.min), "max": _extreme(np.max), "fmin": np.fmin, "fmax": np.fmax,
    "abs": np.abs, "sqrt": np.sqrt, "log": np.log, "exp": np.exp,
    "pi": lambda: math.pi, "positive_infinity": lambda: math.inf, "negative_infinity": lambda: -math.inf,
}  # fmt: skip


def evaluate(expression: tree.Expression, known: Mapping[str, Any]) -> Any:
    """The value of `expression`, or None if it needs a function or a variable that is not known here."""
    if isinstance(expression, tree.Name):
        return known.get(expression.identifier)
    try:
        with np.errstate(all="raise"):
            return tree.fold(expression, lambda node, operands: _value(node, operands, known))
    except (LookupError, ValueError, TypeError, AttributeError, ArithmeticError):
        return None


def evaluate_size(expression: tree.Expression, known: Mapping[str, Any]) -> int | None:
    value = evaluate(expression, known)
    return int(value) if value is not None and np.ndim(value) == 0 and _is_int(value) else None


def evaluate_bound(declared: tree.Type, side: str, known: Mapping[str, Any]) -> Any:
    return evaluate(declared.bounds[side], known) if side in declared.bounds else None


def _value(node: tree.Node, operands: list[Any], known: Mapping[str, Any]) -> Any:
    match node:
        case tree.Number() if not isinstance(node.value, complex):
            return node.value
        case tree.Name(identifier):
            return known[identifier]
        case tree.Parenthesised():
            return operands[0]
        case tree.Unary(symbol):
            return UNARY[symbol](*operands)
        case tree.Binary(symbol):
            return 1 * BINARY[symbol](*operands)  # Stan's truth values are integers.
        case tree.Call(function):
            return FUNCTIONS[function](*operands)
        case tree.Conditional():
            condition, if_true, if_false = operands
            chosen = if_true if condition else if_false
            return chosen if _is_int(if_true) and _is_int(if_false) else chosen * 1.0
        case tree.Indexed():
            indices = tuple(operator.index(index) - 1 for index in operands[1:])
            if min(indices) < 0:
                raise IndexError(indices)
            return operands[0][indices]
    raise TypeError(node)
