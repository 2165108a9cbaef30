"""Blocks, declarations and statements of a Stan program.

This reader only extracts. It passes over whatever it does not understand and never raises, because
whether a program is valid is for Stan to say.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from stanchion.language.source import STRING_OR_COMMENT

type Expression = tuple[str, ...]

TOKEN = re.compile(
    rf"{STRING_OR_COMMENT}|[A-Za-z]\w*|(?:\d[\d_]*\.?[\d_]*|\.\d[\d_]*)(?:[eE][-+]?\d+)?i?"
    r"|%/%|\.[*/]=?|\.\^|[-+*/<>=!]=|&&|\|\||\S",
    re.DOTALL | re.ASCII,
)
CLOSERS = {"(": ")", "[": "]", "{": "}"}
SQUARE_KINDS = {"cov_matrix", "corr_matrix", "cholesky_factor_corr", "cholesky_factor_cov"}
KINDS = SQUARE_KINDS | {
    "int", "real", "complex", "vector", "row_vector", "matrix", "tuple",
    "complex_vector", "complex_row_vector", "complex_matrix",
    "simplex", "unit_vector", "ordered", "positive_ordered", "sum_to_zero_vector", "sum_to_zero_matrix",
    "row_stochastic_matrix", "column_stochastic_matrix",
}  # fmt: skip
DEEPEST_NESTING = 100


@dataclass(frozen=True)
class Type:
    """`sizes` lists array dimensions first. `bounds` may hold lower, upper, offset and multiplier."""

    kind: str
    sizes: tuple[Expression, ...]
    array_rank: int
    bounds: dict[str, Expression] = field(default_factory=dict)
    members: tuple["Type", ...] = ()

    @property
    def is_complex(self) -> bool:
        return self.kind.startswith("complex")


class Control(NamedTuple):
    """The header of an enclosing `for`, `while` or `if`. Its position tells it from others like it."""

    keyword: str
    header: Expression
    position: int

    @property
    def is_loop(self) -> bool:
        return self.keyword in ("for", "while")


@dataclass(frozen=True, eq=False)
class Statement:
    """A statement without a body.

    `scope` has the position of each brace around it, the block's own first. A declaration has a `type`, and
    `declared` maps its names to their initialisers.
    """

    block: str
    tokens: Expression
    span: tuple[int, int]
    line: int
    controls: tuple[Control, ...]
    scope: tuple[int, ...]
    type: Type | None = None
    declared: dict[str, Expression] = field(default_factory=dict)

    @property
    def spelled_type(self) -> str:
        """The type as written, bounds included, in a declaration that has no initialisers."""
        return " ".join(self.tokens[: len(self.tokens) - (2 * len(self.declared) - 1)])

    @property
    def loop_variables(self) -> set[str]:
        return {name for control in self.controls if control.keyword == "for" for name in control.header[:1]}


class Function(NamedTuple):
    parameters: tuple[str, ...]
    statements: list[Statement]


class Outline(NamedTuple):
    blocks: dict[str, tuple[int, int]]
    statements: list[Statement]
    prints: list[tuple[int, int]]
    functions: dict[str, list[Function]]


def outline(text: str) -> Outline:
    """Find the span of each block and print statement, the blocks' statements, and each function's overloads."""
    reader = _Reader(text)
    ends = {i: reader.after(i + 1) for i, token in enumerate(reader.tokens) if token == "print"}
    prints = [(reader.starts[i], reader.starts[end] + 1) for i, end in ends.items() if reader.at(end) == ";"]
    found = Outline({}, [], prints, {})
    position = start = 0
    while position < len(reader.tokens):
        if reader.tokens[position] == "{":
            block, end = " ".join(reader.tokens[start:position]), reader.after(position)
            found.blocks[block] = (reader.starts[start], reader.starts[end - 1] + 1)
            if block == "functions":
                for name, function in reader.functions(position + 1, end - 1):
                    found.functions.setdefault(name, []).append(function)
            else:
                found.statements.extend(reader.statements(block, position + 1, end - 1))
            position = start = end
        else:
            position += 1
    return found


def split(tokens: Expression, separator: str = ",") -> list[Expression]:
    """Cut at each separator that is outside all brackets."""
    parts, depth, start = [], 0, 0
    for position, token in enumerate(tokens):
        depth += (token in CLOSERS) - (token in (")", "]", "}"))
        if token == separator and depth == 0:
            parts.append(tokens[start:position])
            start = position + 1
    return [*parts, tokens[start:]]


def bracketed(tokens: Expression, opener: int) -> Expression:
    """What stands between the bracket at position `opener` and its partner."""
    depth = 0
    for position in range(opener, len(tokens)):
        depth += (tokens[position] in CLOSERS) - (tokens[position] in (")", "]", "}"))
        if depth == 0:
            return tokens[opener + 1 : position]
    return tokens[opener + 1 :]


def calls(tokens: Expression) -> Iterator[tuple[str, Expression]]:
    """Each function called in an expression, with its arguments."""
    for position, token in enumerate(tokens[:-1]):
        if token[0].isalpha() and tokens[position + 1] == "(":
            yield token, bracketed(tokens, position + 1)


def targets(tokens: Expression) -> list[str]:
    """The variables on the left of an assignment: one, or those of a tuple that is unpacked."""
    if tokens[:1] != ("(",):
        return list(tokens[:1])
    found, indexing = [], 0
    for token in bracketed(tokens, 0):
        indexing += (token == "[") - (token == "]")
        if not indexing and token[0].isalpha():
            found.append(token)
    return found


def spelled(tokens: Expression) -> str:
    """Write tokens back as readable Stan."""
    return re.sub(r"(?<=[(\[]) | (?=[)\],'])|(?<=[\w\]]) (?=[(\[])", "", " ".join(tokens))


class _Reader:
    def __init__(self, text: str) -> None:
        self.text = text
        matches = [match for match in TOKEN.finditer(text) if not match[0].startswith(("//", "/*"))]
        self.tokens = tuple(match[0] for match in matches)
        self.starts = [match.start() for match in matches]
        self.counted_to, self.line = 0, 1
        self.partners: dict[int, int] = {}
        opened = []
        for position, token in enumerate(self.tokens):
            if token in CLOSERS:
                opened.append(position)
            elif opened and token == CLOSERS[self.tokens[opened[-1]]]:
                self.partners[opened.pop()] = position

    def at(self, position: int) -> str:
        return self.tokens[position] if position < len(self.tokens) else ""

    def after(self, position: int) -> int:
        """The position past this token or, if it opens a bracket, past the whole group."""
        return self.partners.get(position, len(self.tokens) - 1) + 1 if self.at(position) in CLOSERS else position + 1

    def functions(self, position: int, end: int) -> Iterator[tuple[str, Function]]:
        while position < end:
            following = self.after(position)
            if self.tokens[position] == "(" and self.at(following) == "{":
                parameters = tuple(part[-1] for part in split(self.tokens[position + 1 : following - 1]) if part)
                body = self.statements("functions", following + 1, self.after(following) - 1)
                yield self.tokens[position - 1], Function(parameters, list(body))
            position = following

    def statements(self, block: str, position: int, end: int) -> Iterator[Statement]:
        frames: list[Control | int] = [position - 1]  # A number is the position of an open brace.
        while position < end:
            token = self.tokens[position]
            if token in ("for", "while", "if", "profile") and self.at(position + 1) == "(":
                body = self.after(position + 1)
                frames.append(Control(token, self.tokens[position + 2 : body - 1], position))
                position = body
                continue
            if token == "{" and self.at(self.after(position)) != "~":
                frames.append(position)
                position += 1
                continue
            last = position
            if token != "}":
                while last < end - 1 and self.tokens[last] != ";":
                    last = min(self.after(last), end - 1)
                if last > position:
                    yield self._statement(block, position, last, frames)
            elif frames[1:]:
                frames.pop()
            position = last + 1
            while isinstance(control := frames[-1], Control):
                if control.keyword == "if" and self.at(position) == "else":
                    frames[-1] = control._replace(keyword="else")
                    position += 1
                    break
                frames.pop()

    def _statement(self, block: str, first: int, last: int, frames: list[Control | int]) -> Statement:
        self.line += self.text.count("\n", self.counted_to, self.starts[first])
        self.counted_to = self.starts[first]
        tokens = self.tokens[first:last]
        declared_type, rest = _type(tokens, 0)
        declared = {part[0]: part[2:] for part in split(rest) if part} if declared_type else {}
        span = (self.starts[first], self.starts[last] + 1)
        controls = tuple(frame for frame in frames[:DEEPEST_NESTING] if isinstance(frame, Control))
        scope = tuple(frame for frame in frames[:DEEPEST_NESTING] if isinstance(frame, int))
        return Statement(block, tokens, span, self.line, controls, scope, declared_type, declared)


def _type(tokens: Expression, depth: int) -> tuple[Type | None, Expression]:
    """Read a type from the front of `tokens`, and return it with the tokens that follow."""

    def take_list(rest: Expression) -> tuple[list[Expression], Expression]:
        inside = bracketed(rest, 0)
        return split(inside), rest[len(inside) + 2 :]

    array_sizes, rest = take_list(tokens[1:]) if tokens[:2] == ("array", "[") else ([], tokens)
    if not rest or rest[0] not in KINDS or depth > DEEPEST_NESTING:
        return None, tokens
    kind, rest = rest[0], rest[1:]
    if kind == "tuple":
        inside = bracketed(rest, 0)
        members: list[Type] = []
        rest = rest[len(inside) + 2 :]
        while inside:  # Not cut at commas, which also part the bounds of a member.
            member, inside = _type(inside, depth + 1)
            members, inside = ([*members, member], inside[1:]) if member else (members, ())
        return Type(kind, tuple(array_sizes), len(array_sizes), members=tuple(members)), rest
    bounds = {}
    if rest[:1] == ("<",):
        inside = split(rest[1:], ">")[0]  # A comparison in a bound must be in brackets.
        bounds = {part[0]: part[2:] for part in split(inside) if part}
        rest = rest[len(inside) + 2 :]
    sizes, rest = take_list(rest) if rest[:1] == ("[",) else ([], rest)
    if kind in SQUARE_KINDS and len(sizes) == 1:
        sizes *= 2
    return Type(kind, (*array_sizes, *sizes), len(array_sizes), bounds), rest
