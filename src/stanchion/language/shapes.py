"""The type and sizes of an expression, as far as the declarations show them. Sizes are Stan text."""

from functools import cached_property
from typing import NamedTuple

from stanchion.language import tree
from stanchion.language.printer import printed
from stanchion.language.program import Program
from stanchion.language.queries import SIZE_FUNCTIONS
from stanchion.language.tree import Node, find

ELEMENTWISE = {
    "abs", "cos", "cumulative_sum", "exp", "expm1", "inv", "inv_cloglog", "inv_logit", "inv_sqrt", "log", "log10",
    "log1m", "log1p", "log1p_exp", "log_inv_logit", "log_softmax", "logit", "Phi", "Phi_approx", "reverse", "sin",
    "softmax", "sqrt", "square", "tanh",
}  # fmt: skip
REDUCING = {"dot_product", "dot_self", "max", "mean", "min", "prod", "sd", "sum", "variance", *SIZE_FUNCTIONS} - {
    "dims"
}
MEASURES = {"vector": ("size",), "row_vector": ("size",), "matrix": ("rows", "cols")}


class Shape(NamedTuple):
    """`kind` is "scalar", "vector", "row_vector" or "matrix". `outer` has the sizes of the array around it."""

    kind: str
    inner: tuple[str, ...] = ()
    outer: tuple[str, ...] = ()

    @property
    def sizes(self) -> tuple[str, ...]:
        return self.outer + self.inner


SCALAR = Shape("scalar")


class Shapes:
    """Two sizes that are written alike are equal where the expressions stand."""

    def __init__(self, program: Program) -> None:
        self._program = program

    def of(self, expression: Node) -> Shape | None:
        """None if it is not known."""
        return tree.fold(expression, self._combined)

    @cached_property
    def _declared(self) -> dict[str, Shape]:
        blocks = self._program.blocks.values()
        shapes = {loop.variable.key: SCALAR for loop in find(tree.For, *blocks)}
        for argument in find(tree.Argument, *blocks):
            if shape := measured_shape(argument.name.identifier, argument.type.kind, argument.type.array_rank):
                shapes[argument.name.key] = shape
        for declaration in find(tree.Declaration, *blocks):
            for declarator in declaration.declarators:
                if shape := self._shape_of(declarator.name, declaration.type):
                    shapes[declarator.name.key] = shape
        return shapes

    def _shape_of(self, name: tree.Name, declared: tree.Type) -> Shape | None:
        if declared.kind == "tuple" or declared.is_complex:
            return None
        sizes, rank = tuple(map(printed, declared.sizes)), declared.array_rank
        kind = declared.kind if declared.kind == "row_vector" else ("scalar", "vector", "matrix")[len(sizes) - rank]
        if all(map(self._is_lasting, declared.sizes)) and "0" not in sizes:
            return Shape(kind, sizes[rank:], sizes[:rank])
        return measured_shape(name.identifier, kind, rank)

    def _is_lasting(self, size: Node) -> bool:
        """Whether it keeps its value for as long as what it sizes can be seen."""
        return is_plain(size) and all(self._last_set.get(name.key, 0) < size.span[0] for name in find(tree.Name, size))

    @cached_property
    def _last_set(self) -> dict[str, int]:
        """Where in the text each variable is last assigned."""
        assignments = [s for s in self._program.all_statements if isinstance(s.node, tree.Assignment)]
        return {key: statement.node.span[0] for statement in assignments for key in statement.assigned}

    def _combined(self, node: Node, parts: list[Shape | None]) -> Shape | None:
        match node:
            case tree.Name():
                return self._declared.get(node.key)
            case tree.Number():
                return SCALAR
            case tree.Parenthesised() | tree.Unary():
                return parts[0]
            case tree.Transpose() if shape := parts[0]:
                kind = {"vector": "row_vector", "row_vector": "vector"}.get(shape.kind, shape.kind)
                return Shape(kind, shape.inner[::-1])
            case tree.Binary(operator) if (left := parts[0]) and (right := parts[1]):
                return _operated(operator, left, right)
            case tree.Indexed(_, indices) if shape := parts[0]:
                return _indexed(shape, indices, parts[1:])
            case tree.Call(function, arguments) if function not in self._program.functions:
                return _called(function, arguments, parts)
            case tree.ArrayLiteral() if shape := parts[0]:
                return shape._replace(outer=(str(len(parts)), *shape.outer))
            case tree.RowVectorLiteral() if parts and parts[0] == SCALAR:
                return Shape("row_vector", (str(len(parts)),))
        return None


def is_plain(expression: Node) -> bool:
    """Whether it is quick to evaluate again, and gives the same."""
    return all(call.function in REDUCING for call in find(tree.Call, expression))


def measured_shape(name: str, kind: str, array_rank: int) -> Shape | None:
    """With sizes that are taken from the value. Those within an array can be had only if it has an element."""
    if kind not in ("scalar", "int", "real", *MEASURES):
        return None
    *arrays, element = (name + "[1]" * depth for depth in range(array_rank + 1))
    inner = tuple(f"{measure}({element})" for measure in MEASURES.get(kind, ()))
    return Shape(kind if inner else "scalar", inner, tuple(f"size({array})" for array in arrays))


def _operated(operator: str, left: Shape, right: Shape) -> Shape | None:
    if SCALAR in (left, right):
        return right if left == SCALAR else left
    if operator in ("+", "-", ".*", "./", ".^"):
        return left
    products = {
        ("matrix", "vector"): Shape("vector", left.inner[:1]),
        ("row_vector", "vector"): SCALAR,
        ("row_vector", "matrix"): Shape("row_vector", right.inner[1:]),
        ("matrix", "matrix"): Shape("matrix", left.inner[:1] + right.inner[1:]),
    }
    return products.get((left.kind, right.kind)) if operator == "*" else None


def _indexed(base: Shape, indices: tuple[tree.Index, ...], shapes: list[Shape | None]) -> Shape | None:
    sizes: list[str | None] = list(base.sizes)
    for axis, (index, shape, whole) in enumerate(zip(indices, shapes, base.sizes, strict=False)):
        if isinstance(index, tree.Slice):
            if not is_plain(index):
                return None
            high = printed(index.high) if index.high else whole
            sizes[axis] = (
                high if not index.low or printed(index.low) == "1" else f"({high}) - ({printed(index.low)}) + 1"
            )
        elif isinstance(index, tree.Expression):
            if shape is None:
                return None
            sizes[axis] = shape.outer[0] if shape.outer else None
    outer, inner = sizes[: len(base.outer)], sizes[len(base.outer) :]
    kept = tuple(size for size in inner if size)
    kind = base.kind if len(kept) == len(inner) else "scalar" if not kept else "vector" if inner[0] else "row_vector"
    return Shape(kind, kept, tuple(size for size in outer if size))


def _called(function: str, arguments: tuple[tree.Expression, ...], shapes: list[Shape | None]) -> Shape | None:
    first, last = (shapes[0], arguments[-1]) if arguments else (None, None)
    if function in REDUCING:
        return SCALAR
    if function in ELEMENTWISE:
        return first
    if function in ("rep_vector", "rep_row_vector") and last and is_plain(last):
        return Shape(function.removeprefix("rep_"), (printed(last),))
    if first and function in ("to_vector", "to_row_vector", "to_array_1d") and first.sizes:
        count = first.sizes if len(first.sizes) == 1 else (" * ".join(f"({size})" for size in first.sizes),)
        return Shape("scalar", (), count) if function == "to_array_1d" else Shape(function.removeprefix("to_"), count)
    if first and function in ("head", "tail", "segment") and last and is_plain(last):
        count = (printed(last),)
        return first._replace(outer=count + first.outer[1:]) if first.outer else first._replace(inner=count)
    return None
