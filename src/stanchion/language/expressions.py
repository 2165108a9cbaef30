"""Values of the sizes and bounds in declarations, for the part of Stan's language that they usually use."""

import math
import operator
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from stanchion.language.syntax import Expression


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


def _of_several(summarise: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """numpy warns of too few values, where Stan has conventions of its own."""
    return lambda value: {True: summarise}[bool(np.size(value) > 1)](value)


OPERATORS: dict[str, tuple[int, Callable[[Any, Any], Any]]] = {
    "||": (1, lambda left, right: bool(left) or bool(right)),
    "&&": (2, lambda left, right: bool(left) and bool(right)),
    "==": (3, operator.eq), "!=": (3, operator.ne),
    "<": (4, operator.lt), "<=": (4, operator.le), ">": (4, operator.gt), ">=": (4, operator.ge),
    "+": (5, operator.add), "-": (5, operator.sub),
    "*": (6, _multiply), "/": (6, _divide), "%": (6, np.fmod), "%/%": (7, _divide),
    "^": (9, np.float_power),
}  # fmt: skip
UNARY_PRECEDENCE = 8

# `size`, `rows` and `cols` are listed for the shapes at which every Stan type agrees on them.
FUNCTIONS: dict[str, Callable[..., Any]] = {
    "size": lambda value: {1: np.size(value)}[np.ndim(value)],
    "rows": lambda value: {2: len(value)}[np.ndim(value)],
    "cols": lambda value: {2: np.shape(value)[-1]}[np.ndim(value)],
    "num_elements": np.size, "sum": np.sum, "prod": np.prod, "mean": _of_several(np.mean),
    "sd": _of_several(lambda value: np.std(value, ddof=1)),
    "min": _extreme(np.min), "max": _extreme(np.max), "fmin": np.fmin, "fmax": np.fmax,
    "abs": np.abs, "sqrt": np.sqrt, "log": np.log, "exp": np.exp,
    "choose": lambda n, k: {True: math.comb}[bool(min(k, n - k) < 32)](n, k),  # Any more overflows Stan's int.
    "pi": lambda: math.pi, "positive_infinity": lambda: math.inf, "negative_infinity": lambda: -math.inf,
}  # fmt: skip


def evaluate(expression: Expression, values: Mapping[str, Any]) -> Any:
    """The value of `expression`, or None if it needs a function or a variable that is not known here."""
    if len(expression) == 1 and expression[0][0].isalpha():
        return values.get(expression[0])
    evaluator = _Evaluator(expression, values)
    try:
        with np.errstate(all="raise"):
            value = evaluator.conditional()
    except (LookupError, ValueError, TypeError, ArithmeticError, RecursionError):
        return None
    return value if evaluator.position == len(expression) else None


def evaluate_size(expression: Expression, values: Mapping[str, Any]) -> int | None:
    value = evaluate(expression, values)
    return int(value) if value is not None and np.ndim(value) == 0 and _is_int(value) else None


class _Evaluator:
    def __init__(self, tokens: Expression, values: Mapping[str, Any]) -> None:
        self.tokens, self.values, self.position = (*tokens, ""), values, 0

    def take(self, token: str) -> bool:
        found = self.tokens[self.position] == token
        self.position += found
        return found

    def expect(self, token: str) -> None:
        if not self.take(token):
            raise ValueError(token)

    def conditional(self) -> Any:
        value = self.binary(0)
        if not self.take("?"):
            return value
        if_true = self.conditional()
        self.expect(":")
        if_false = self.conditional()
        chosen = if_true if value else if_false
        return chosen if _is_int(if_true) and _is_int(if_false) else chosen * 1.0

    def binary(self, weakest: int) -> Any:
        if self.take("-"):
            value = -self.binary(UNARY_PRECEDENCE)
        elif self.take("+"):
            value = self.binary(UNARY_PRECEDENCE)
        elif self.take("!"):
            value = int(not self.binary(UNARY_PRECEDENCE))
        else:
            value = self.indexed()
        while (token := self.tokens[self.position]) in OPERATORS and OPERATORS[token][0] > weakest:
            self.position += 1
            precedence, apply = OPERATORS[token]
            value = 1 * apply(value, self.binary(precedence - (token == "^")))
        return value

    def indexed(self) -> Any:
        value = self.atom()
        while self.take("["):
            indices = [operator.index(index) - 1 for index in self.arguments("]")]
            if min(indices) < 0:
                raise IndexError(indices)
            value = value[tuple(indices)]
        return value

    def atom(self) -> Any:
        token = self.tokens[self.position]
        self.position += 1
        if token == "(":
            value = self.conditional()
            self.expect(")")
            return value
        if not token[0].isalpha():
            return int(token) if token.replace("_", "").isdigit() else float(token)
        return FUNCTIONS[token](*self.arguments(")")) if self.take("(") else self.values[token]

    def arguments(self, closer: str) -> list[Any]:
        found: list[Any] = []
        while not self.take(closer):
            if found:
                self.expect(",")
            found.append(self.conditional())
        return found
