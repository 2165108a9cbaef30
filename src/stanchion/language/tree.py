"""The syntax tree of a Stan program, and the ways over it: `walk`, `find`, `fold` and `rewritten`.

Nodes are equal if they are written alike, wherever they stand. Programs that machines write nest thousands of
levels deep, so nothing may recurse over a tree.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import FrozenInstanceError, dataclass, field, replace
from functools import cached_property
from typing import Any, dataclass_transform

type Span = tuple[int, int]
type Chooser = Callable[[Node], Sequence[Node]]

PLAIN_KINDS = {"real", "vector", "row_vector", "matrix"}
SQUARE_KINDS = {"cov_matrix", "corr_matrix", "cholesky_factor_corr", "cholesky_factor_cov"}

# How tightly each form of expression binds. Only the powers and `?:` group to the right.
CONDITIONAL, ADDITIVE, PREFIX, POWER, POSTFIX, PRIMARY = 0, 5, 8, 9, 10, 11
PRECEDENCE = {
    "||": 1,
    "&&": 2,
    "==": 3, "!=": 3,
    "<": 4, "<=": 4, ">": 4, ">=": 4,
    "+": ADDITIVE, "-": ADDITIVE,
    "*": 6, "/": 6, "%": 6, ".*": 6, "./": 6,
    "%/%": 7, "\\": 7,
    "^": POWER, ".^": POWER,
}  # fmt: skip


@dataclass_transform(frozen_default=True, eq_default=False, field_specifiers=(field,))
class _Frozen:
    """Makes each subclass a frozen dataclass. `frozen=True` on them all would double the time to import this file."""

    def __init_subclass__(cls) -> None:
        dataclass(eq=False, repr=False)(cls)

    def __setattr__(self, name: str, value: object) -> None:
        if name in self.__dict__:
            raise FrozenInstanceError(f"cannot assign to field {name!r}")
        self.__dict__[name] = value


class Node(_Frozen):
    """`span` is the node's range of characters. Positional fields are its structure, in the order of the text."""

    span: Span = field(default=(0, 0), kw_only=True)

    @cached_property
    def _walked(self) -> list["Node"]:
        return list(walk(self))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Node) and _structure(self) == _structure(other)

    def __hash__(self) -> int:
        return hash(_structure(self))

    def __repr__(self) -> str:
        return f"<{type(self).__name__} at {self.span}>"


class Expression(Node):
    """Anything that has a value."""


class Statement(Node):
    """Anything that may stand between the braces of a block."""


class Name(Expression):
    """A variable, or a function that is passed to another. A local variable knows where it was declared."""

    identifier: str
    declared_at: int | None = field(default=None, kw_only=True)

    @property
    def key(self) -> str:
        """What the name means. A block's variable is its own key, and local namesakes have different ones."""
        return self.identifier if self.declared_at is None else f"{self.identifier}@{self.declared_at}"


class Number(Expression):
    """An integer, real or imaginary literal, as it was written."""

    text: str

    @property
    def value(self) -> int | float | complex:
        if self.text.endswith("i"):
            return complex(0, float(self.text[:-1]))
        return int(self.text) if self.text.replace("_", "").isdigit() else float(self.text)


class String(Expression):
    """`"text"`, in a message or as the name of a profile."""

    text: str


class GetTarget(Expression):
    """`target()`"""


class Unary(Expression):
    """`-x`, `+x` or `!x`"""

    operator: str
    operand: Expression


class Binary(Expression):
    """`left operator right`"""

    operator: str
    left: Expression
    right: Expression


class Transpose(Expression):
    """`operand'`"""

    operand: Expression


class Conditional(Expression):
    """`condition ? if_true : if_false`"""

    condition: Expression
    if_true: Expression
    if_false: Expression


class Call(Expression):
    """`function(a, b)`, or with a bar `function(a | b)`"""

    function: str
    arguments: tuple[Expression, ...]
    has_bar: bool = False


class Slice(Node):
    """The index `low:high`, which may lack either end or both."""

    low: Expression | None
    high: Expression | None


class OmittedIndex(Node):
    """The first index of `x[, 1]`, which means the same as `:`."""


type Index = Expression | Slice | OmittedIndex


class Indexed(Expression):
    """`base[i, j]`"""

    base: Expression
    indices: tuple[Index, ...]


class Projection(Expression):
    """`base.1`, a member of a tuple."""

    base: Expression
    member: int


class Parenthesised(Expression):
    """Parentheses that were written. The printer adds any others that a tree needs."""

    inner: Expression


class ArrayLiteral(Expression):
    """`{a, b}`"""

    elements: tuple[Expression, ...]


class RowVectorLiteral(Expression):
    """`[a, b]`, which is a matrix if its elements are rows."""

    elements: tuple[Expression, ...]


class TupleLiteral(Expression):
    """`(a, b)`, also as the left side of an assignment that unpacks a tuple."""

    elements: tuple[Expression, ...]


class Bound(Node):
    """`lower=value`, or likewise upper, offset or multiplier."""

    keyword: str
    value: Expression


class Type(Node):
    """`array[array_sizes] kind<constraints>[element_sizes]`, or an array of `tuple(members)`."""

    kind: str
    array_sizes: tuple[Expression, ...] = ()
    constraints: tuple[Bound, ...] = ()
    element_sizes: tuple[Expression, ...] = ()
    members: tuple["Type", ...] = ()

    @cached_property
    def sizes(self) -> tuple[Expression, ...]:
        """The size of each axis, the array's first."""
        if self.kind in SQUARE_KINDS and len(self.element_sizes) == 1:
            return self.array_sizes + 2 * self.element_sizes
        return self.array_sizes + self.element_sizes

    @cached_property
    def bounds(self) -> dict[str, Expression]:
        return {bound.keyword: bound.value for bound in self.constraints}

    @property
    def array_rank(self) -> int:
        return len(self.array_sizes)

    @property
    def is_complex(self) -> bool:
        return self.kind.startswith("complex")


class UnsizedType(Node):
    """`array[,] kind` in a function's signature. The kind of a result may be "void"."""

    kind: str
    array_rank: int = 0
    members: tuple["UnsizedType", ...] = ()


class Declarator(Node):
    """`name` or `name = value` in a declaration."""

    name: Name
    value: Expression | None = None


class Declaration(Statement):
    """`type a = 1, b;`"""

    type: Type
    declarators: tuple[Declarator, ...]


class Assignment(Statement):
    """`left = value;`, or with an operator such as `+=`."""

    left: Expression
    operator: str
    value: Expression


class Increment(Statement):
    """`target += value;` or `jacobian += value;`"""

    keyword: str
    value: Expression


class Truncation(Node):
    """`T[low, high]`"""

    low: Expression | None
    high: Expression | None


class Tilde(Statement):
    """`left ~ distribution(arguments) truncation;`"""

    left: Expression
    distribution: str
    arguments: tuple[Expression, ...]
    truncation: Truncation | None = None


class CallStatement(Statement):
    """A call of a void function."""

    call: Call


class Message(Statement):
    """`print(parts);`, `reject(parts);` or `fatal_error(parts);`"""

    keyword: str
    parts: tuple[Expression, ...]


class Jump(Statement):
    """`break;`, `continue;`, `return;` or `return value;`"""

    keyword: str
    value: Expression | None = None


class Skip(Statement):
    """`;`"""


class Compound(Statement):
    """`{ statements }`"""

    statements: tuple[Statement, ...]


class Profile(Statement):
    """`profile("name") body`"""

    name: String
    body: Compound


class If(Statement):
    """`if (condition) then else otherwise`"""

    condition: Expression
    then: Statement
    otherwise: Statement | None = None


class While(Statement):
    """`while (condition) body`"""

    condition: Expression
    body: Statement


class For(Statement):
    """`for (variable in low:high) body`"""

    variable: Name
    low: Expression
    high: Expression
    body: Statement


class ForEach(Statement):
    """`for (variable in container) body`"""

    variable: Name
    container: Expression
    body: Statement


type Loop = While | For | ForEach


class Argument(Node):
    """`type name` or `data type name` in a function's signature."""

    type: UnsizedType
    name: Name
    is_data: bool = False


class FunctionDefinition(Statement):
    """`returns name(arguments) body`. A forward declaration has no body."""

    returns: UnsizedType
    name: str
    arguments: tuple[Argument, ...]
    body: Compound | None


class ProgramBlock(Node):
    """`name body`, such as the data block."""

    name: str
    body: Compound


class Tree(Node):
    """A whole program."""

    blocks: tuple[ProgramBlock, ...]


def children(node: Node) -> list[Node]:
    found: list[Node] = []
    for name in node.__match_args__:  # type: ignore[var-annotated]
        value = getattr(node, name)
        if isinstance(value, Node):
            found.append(value)
        elif isinstance(value, tuple):
            found += value
    return found


def inner_statements(node: Node) -> list[Node]:
    """For a walk that stays out of expressions."""
    return [child for child in children(node) if isinstance(child, Statement)]


def walk(*roots: Node, into: Chooser = children) -> Iterator[Node]:
    """Each node before its children, in the order of the text. `into` may choose among a node's children."""
    pending = list(reversed(roots))
    while pending:
        node = pending.pop()
        yield node
        pending += reversed(into(node))


def find[T: Node](kind: type[T], *roots: Node) -> list[T]:
    return [node for root in roots for node in root._walked if isinstance(node, kind)]


def fold[T](root: Node, combine: Callable[[Node, list[T]], T], into: Chooser = children) -> T:
    """Work out a result for each node from those of its children, and return the root's."""
    results: list[T] = []
    for node in reversed(list(walk(root, into=into))):
        results.append(combine(node, [results.pop() for _ in into(node)]))
    return results[0]


def rewritten[T: Node](root: T, change: Callable[[Node], Node], into: Chooser = children) -> T:
    """The tree with `change` applied to each node, after its children. What does not change stays the same object."""

    def rebuilt(node: Node, new_children: list[Any]) -> Any:
        changed = {id(old): new for old, new in zip(into(node), new_children, strict=True) if new is not old}
        if not changed:
            return change(node)
        fields: dict[str, Any] = {}
        for name, value in _fields(node).items():
            if isinstance(value, tuple):
                fields[name] = tuple(changed.get(id(child), child) for child in value)
            else:
                fields[name] = changed.get(id(value), value)
        return change(replace(node, **fields))

    return fold(root, rebuilt, into)


def _fields(node: Node) -> dict[str, Any]:
    return {name: getattr(node, name) for name in node.__match_args__}  # type: ignore[var-annotated]


def _structure(root: Node) -> tuple[object, ...]:
    """A flat description that tells any two trees apart."""
    found: list[object] = []
    for node in walk(root):
        found.append(type(node))
        for value in _fields(node).values():
            found.append(len(value) if isinstance(value, tuple) else Node if isinstance(value, Node) else value)
    return tuple(found)
