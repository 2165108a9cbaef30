"""How a program uses its integer data: as indices, which can stand for labels, or as amounts."""

from functools import lru_cache

from stanchion.language.program import DATA, Program
from stanchion.language.syntax import Expression, bracketed, spelled, split

ARITHMETIC = {"+", "-", "*", "/", ".*", "./", "^", "<", "<=", ">", ">="}
CONVERSIONS = {"to_vector", "to_row_vector", "to_matrix"}
UNORDERED_OUTCOMES = ("categorical",)


@lru_cache(maxsize=1024)
def indexed_axes(program: Program, name: str) -> frozenset[tuple[str, int]]:
    """Each (variable, axis) that the program indexes by `name`, as in `level[county[n]]`."""
    found = set()
    for tokens in (statement.tokens for statement in program.statements if name in statement.tokens):
        for position, token in enumerate(tokens[:-1]):
            if token in program.variables and tokens[position + 1] == "[":
                indices = _indices(tokens, position + 1)[: len(program.variables[token].type.sizes)]
                found |= {(token, axis) for axis, index in enumerate(indices) if _is_element(index, name)}
    return frozenset(found)


def _indices(tokens: Expression, opener: int) -> list[Expression]:
    """The indices in [i, j], which may also be written [i][j]."""
    found: list[Expression] = []
    while tokens[opener : opener + 1] == ("[",) and all(index and ":" not in index for index in found):
        inside = bracketed(tokens, opener)
        found += split(inside)
        opener += len(inside) + 2
    return found


def _is_element(tokens: Expression, name: str) -> bool:
    return tokens[:1] == (name,) and _after_indices(tokens, 1) == len(tokens)


def _after_indices(tokens: Expression, position: int) -> int:
    while tokens[position : position + 1] == ("[",):
        position += len(bracketed(tokens, position)) + 2
    return position


@lru_cache(maxsize=1024)
def counted_size(program: Program, name: str) -> str | None:
    """The size that the integers `name` count up to from 1: their upper bound, or the size of what they index."""
    declared = program.variables[name].type
    if declared.kind != "int" or declared.bounds.get("lower", ("1",)) != ("1",):
        return None
    sizes = {spelled(program.variables[other].type.sizes[axis]) for other, axis in indexed_axes(program, name)}
    if not (upper := declared.bounds.get("upper")):
        return sizes.pop() if len(sizes) == 1 else None
    if upper[1:] == () and program.is_in(upper[0], DATA) and program.variables[upper[0]].type.sizes:
        return None  # Each element has its own bound, as successes have their trials.
    is_outcome = any(
        left[0] == name and kind.startswith(("categorical", "ordered")) for left, kind, *_ in program.distributed
    )
    return spelled(upper) if "lower" in declared.bounds or sizes or is_outcome else None


def needs_order(program: Program, name: str) -> bool:
    """Whether the model would differ, beyond the naming of its parameters, if the codes were in another order."""
    if any(left[0] == name and not kind.startswith(UNORDERED_OUTCOMES) for left, kind, *_ in program.distributed):
        return True
    if any(program.variables[other].type.kind.endswith("ordered") for other, _ in indexed_axes(program, name)):
        return True
    uses = [s.tokens for s in program.statements if s.block != DATA]
    uses += [control.header for s in program.statements for control in s.controls]
    return any(_is_amount(tokens, name) for tokens in set(uses) if name in tokens)


def _is_amount(tokens: Expression, name: str) -> bool:
    """Whether `name` is calculated with or compared with a number, other than within an index."""
    indexing = 0
    for position, token in enumerate(tokens):
        indexing += (token == "[") - (token == "]")
        if token == name and not indexing:
            end = _after_indices(tokens, position + 1)
            before, after = ("", "", *tokens[:position])[-2:], (*tokens[end : end + 2], "", "")
            if before[1] in ARITHMETIC or after[0] in ARITHMETIC or before[0] in CONVERSIONS:
                return True
            if after[0] in ("==", "!=") and after[1].isdigit():
                return True
    return False
