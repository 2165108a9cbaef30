"""How large the value of an expression can be, given how large its operands can be."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from stanchion.language import tree

LARGEST_INT = 2**31
TRUTH_OPERATORS = ("!", "||", "&&", "==", "!=", "<", "<=", ">", ">=")
TRUTH_FUNCTIONS = ("int_step", "is_nan", "is_inf", "bernoulli_rng", "bernoulli_logit_rng")
# The integers that these give are among those of their arguments.
SELECTING = ("min", "max", "append_array", "reverse", "sort_asc", "sort_desc", "to_array_1d", "head", "tail", "segment")
# The arguments that give the shape of the result, before that of the first argument if it is repeated.
SIZED_BY = {
    "rep_": slice(1, None), "zeros_": slice(1), "ones_": slice(1), "one_hot_": slice(1), "linspaced_": slice(1),
    "uniform_simplex": slice(1), "csr_to_dense_matrix": slice(2),
}  # fmt: skip
# These give a square matrix, with as many rows as the first argument says or has.
SQUARING = ("identity_matrix", "lkj_corr_rng", "lkj_corr_cholesky_rng", "diag_matrix", "tcrossprod", "gp_")


class Extent(NamedTuple):
    """Bounds on a value: on its elements if they are integers, and on its length along each axis."""

    low: float = -math.inf
    high: float = math.inf
    shape: tuple[float, ...] = ()
    array_rank: int = 0

    @property
    def size(self) -> float:
        return math.prod(max(1, length) for length in self.shape)

    @property
    def magnitude(self) -> float:
        return max(-self.low, self.high)

    @property
    def length(self) -> float:
        """What `size` gives, and how often a loop over it runs."""
        return self.shape[0] if self.array_rank else self.size

    def with_rank(self, array_rank: int, kind: str) -> "Extent":
        """As a value of this type. Most functions are taken to keep a shape, which is wrong if the ranks disagree."""
        rank = array_rank + (2 if "matrix" in kind else "vector" in kind)
        return Extent(self.low, self.high, self.shape if len(self.shape) == rank else (self.size,) * rank, array_rank)


def extent_of(value: Any, array_rank: int) -> Extent:
    value = np.asarray(value)
    if value.dtype.kind != "i":
        return Extent(shape=value.shape, array_rank=array_rank)
    low, high = (value.min(), value.max()) if value.size > 1 else (value.item() if value.size else 0,) * 2
    return Extent(float(low), float(high), value.shape, array_rank)


def hull(extents: Sequence[Extent]) -> Extent:
    """What covers them all. With none, nothing is known."""
    if not extents:
        return Extent()
    largest = max(extents, key=lambda extent: (extent.size, len(extent.shape)))
    alike = [extent.shape for extent in extents if len(extent.shape) == len(largest.shape)]
    shape = tuple(map(max, zip(*alike, strict=True)))
    return Extent(min(e.low for e in extents), max(e.high for e in extents), shape, largest.array_rank)


def combined(node: tree.Node, operands: list[Extent]) -> Extent:
    """The extent of anything but a variable or a call of the user's own function, from those of its children."""
    match node:
        case tree.Number(value=int(value)):
            return Extent(value, value)
        case tree.Indexed(_, indices):
            return _indexed(operands[0], indices, operands[1:])
        case tree.Call(function) if operands:
            return _called(function, operands)
        case tree.Unary(operator) | tree.Binary(operator) if operator in TRUTH_OPERATORS:
            return Extent(0, 1)
        case tree.Binary(operator):
            left, right = operands
            shaped = _product(left, right, node.right) if operator == "*" else hull(operands)
            low, high = _arithmetic(operator, left, right)
            return Extent(low, high, shaped.shape) if max(-low, high) < LARGEST_INT else Extent(shape=shaped.shape)
        case tree.Unary("-"):
            return operands[0]._replace(low=-operands[0].high, high=-operands[0].low)
        case tree.Transpose():
            return Extent(shape=operands[0].shape[::-1])
        case tree.Conditional():
            return hull(operands[1:])
        case tree.ArrayLiteral() | tree.RowVectorLiteral():
            element = hull(operands)
            array_rank = element.array_rank + isinstance(node, tree.ArrayLiteral)
            return element._replace(shape=(len(operands), *element.shape), array_rank=array_rank)
    return hull(operands)


def _indexed(base: Extent, indices: Sequence[tree.Index], extents: list[Extent]) -> Extent:
    shape, array_rank = [], base.array_rank
    for axis, (length, index, extent) in enumerate(zip(base.shape, indices, extents, strict=False)):
        if not isinstance(index, tree.Expression):
            shape.append(length)
        elif extent.shape:
            shape.append(extent.size)
        elif axis < base.array_rank:
            array_rank -= 1
    return Extent(base.low, base.high, (*shape, *base.shape[len(indices) :]), array_rank)


def _arithmetic(operator: str, left: Extent, right: Extent) -> tuple[float, float]:
    if operator == "+":
        return left.low + right.low, left.high + right.high
    if operator == "-":
        return left.low - right.high, left.high - right.low
    if operator == "*" and left.magnitude + right.magnitude < math.inf:
        corners = [a * b for a in (left.low, left.high) for b in (right.low, right.high)]
        return min(corners), max(corners)
    if operator in ("/", "%/%", "%"):
        most = right.magnitude if operator == "%" else left.magnitude / max(1, right.low)
        return 0 if min(left.low, right.low) >= 0 else -most, most
    return -math.inf, math.inf


def _product(left: Extent, right: Extent, right_node: tree.Expression) -> Extent:
    if len(left.shape) == 2 and right.shape:
        return Extent(shape=left.shape[:1] + right.shape[1:])
    if len(left.shape) == len(right.shape) == 1 and isinstance(right_node, tree.Transpose):
        return Extent(shape=left.shape + right.shape)
    return hull([left, right])


def _called(function: str, arguments: list[Extent]) -> Extent:
    first = arguments[0]
    match function:
        case "size":
            return Extent(0, first.length)
        case "rows" | "cols" if len(first.shape) == 2:
            return Extent(0, first.shape[function == "cols"])
        case "rows" | "cols" | "num_elements" | "rank":
            return Extent(0, first.size)
        case "dims":
            return Extent(0, max(first.shape, default=0), (2 + len(first.shape),), 1)
        case "sum":
            return Extent(first.low * first.size if first.low < 0 else 0, max(1, first.high) * first.size)
        case "choose" if arguments[1].high <= 2:
            return Extent(0, max(1, first.magnitude) * max(1, first.magnitude))
        case "abs":
            return first._replace(low=0, high=first.magnitude)
        case "min" if len(arguments) == 2:
            return Extent(min(first.low, arguments[1].low), min(first.high, arguments[1].high))
        case "max" if len(arguments) == 2:
            return Extent(max(first.low, arguments[1].low), max(first.high, arguments[1].high))
    result = hull(arguments)
    if function.startswith("append_"):
        result = result._replace(shape=tuple(2 * length for length in result.shape or (1,)))
    if function in SELECTING:
        return result
    if function in TRUTH_FUNCTIONS:
        return result._replace(low=0, high=1)
    if function.startswith(SQUARING):
        return Extent(shape=(first.shape[0] if first.shape else max(0, first.high),) * 2)
    for prefix, sizes in SIZED_BY.items():
        if function.startswith(prefix):
            shape = tuple(max(0, length.high) for length in arguments[sizes])
            return Extent(first.low, first.high, shape + first.shape) if prefix == "rep_" else Extent(shape=shape)
    return Extent(shape=result.shape, array_rank=result.array_rank)
