"""How a program uses its integer data: as sizes, as indices, which can stand for labels, or as amounts."""

from collections import defaultdict
from functools import lru_cache

from stanchion.language import tree
from stanchion.language.printer import printed
from stanchion.language.program import DATA, FUNCTIONS, Program
from stanchion.language.queries import (
    is_whole_number,
    last_operand,
    leading_name,
    left_edge,
    outside_brackets,
    unindexed,
)
from stanchion.language.tree import find

ARITHMETIC = {"+", "-", "*", "/", ".*", "./", "^", "<", "<=", ">", ">="}
CONVERSIONS = {"to_vector", "to_row_vector", "to_matrix"}


@lru_cache(maxsize=64)
def size_variables(program: Program) -> set[str]:
    """The variables that occur in a declared size."""
    return {name.identifier for declared in program.types.values() for name in find(tree.Name, *declared.sizes)}


def indexed_axes(program: Program, name: str) -> set[tuple[str, int]]:
    """Each (variable, axis) that the program indexes by `name`, as in `level[county[n]]`."""
    return _axes_by_index(program).get(name, set())


@lru_cache(maxsize=64)
def _axes_by_index(program: Program) -> dict[str, set[tuple[str, int]]]:
    found = defaultdict(set)
    for indexed in find(tree.Indexed, *(statement.node for statement in program.statements)):
        # [i, j] may also be written [i][j], but after a slice the axes are counted anew.
        base = indexed.base
        earlier: list[tree.Node] = []
        while isinstance(base, tree.Indexed):
            earlier += base.indices
            base = base.base
        if not isinstance(base, tree.Name) or base.key not in program.variables:
            continue
        if find(tree.Slice, *earlier) or tree.OmittedIndex() in earlier:
            continue
        for axis, index in enumerate(indexed.indices, len(earlier)):
            if isinstance(name := unindexed(index), tree.Name) and axis < len(program.types[base.key].sizes):
                found[name.key].add((base.key, axis))
    return dict(found)


@lru_cache(maxsize=1024)
def counted_size(program: Program, name: str) -> str | None:
    """The size that the integers `name` count up to from 1: their upper bound, or the size of what they index."""
    declared = program.types[name]
    lower, upper = declared.bounds.get("lower"), declared.bounds.get("upper")
    if declared.kind != "int" or lower not in (None, tree.Number("1")):
        return None
    sizes = {program.sizes[other][axis] for other, axis in indexed_axes(program, name)}
    if not upper:
        return sizes.pop() if len(sizes) == 1 else None
    if isinstance(upper, tree.Name) and program.is_in(upper.key, DATA) and program.types[upper.key].sizes:
        return None  # Each element has its own bound, as successes have their trials.
    is_outcome = any(kind.startswith(("categorical", "ordered")) for kind in _distributions(program, name))
    return printed(upper) if lower or sizes or is_outcome else None


def related_to_codes(program: Program, name: str) -> set[str]:
    """The integers `name`, the size that they count up to, and the variables that they index."""
    return {name, counted_size(program, name) or name, *(other for other, _ in indexed_axes(program, name))}


def _distributions(program: Program, name: str) -> list[str]:
    return [found.distribution for found in program.distributed if leading_name(found.left) == name]


def needs_order(program: Program, name: str) -> bool:
    """Whether the model would differ, beyond the naming of its parameters, if the codes were in another order."""
    if any(not kind.startswith("categorical") for kind in _distributions(program, name)):
        return True
    if any(program.types[other].kind.endswith("ordered") for other, _ in indexed_axes(program, name)):
        return True
    blocks = [block for block in program.blocks.values() if block.name not in (FUNCTIONS, DATA)]
    amounts = (unindexed(amount) for node in outside_brackets(*blocks) for amount in _amounts(node))
    return any(isinstance(amount, tree.Name) and amount.key == name for amount in amounts)


def _amounts(node: tree.Node) -> list[tree.Node]:
    """The operands that a node calculates with, or compares with a number."""
    match node:
        case tree.Binary(operator, left, right) if operator in ARITHMETIC:
            return [last_operand(left), left_edge(right)[-1]]
        case tree.Binary("==" | "!=", left, right) if is_whole_number(left_edge(right)[-1]):
            return [last_operand(left)]
        case tree.Unary("-" | "+", operand) | tree.Bound(_, operand):
            return [left_edge(operand)[-1]]
        case tree.Call(function, (first, *_)) if function in CONVERSIONS:
            return [left_edge(first)[-1]]
    return []
