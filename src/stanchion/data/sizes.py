"""The sizes that the data imply, such as N from the length of a column."""

from collections.abc import Iterable, Mapping

import numpy as np

from stanchion.core.errors import InputError
from stanchion.data.alignment import CODES
from stanchion.data.factors import Factor, size_of
from stanchion.data.supplied import SuppliedData
from stanchion.data.values import checked
from stanchion.language.evaluation import evaluate_size
from stanchion.language.indexing import counted_size
from stanchion.language.parser import parse_expression
from stanchion.language.printer import printed
from stanchion.language.program import DATA, Program
from stanchion.language.queries import identifiers
from stanchion.language.tree import Expression, Name

# Group numbers that run this far beyond their count are identifiers, such as postcodes.
SPARSEST_NUMBERING = 100


def solve_sizes(program: Program, supplied: SuppliedData, factors: Mapping[str, Factor]) -> None:
    """Add the sizes that follow from the numbers of labels and from the shapes of the values."""
    values = supplied.values
    equations = [(parse_expression(size_of(key)), len(factor.labels)) for key, factor in factors.items()]
    labelled = equations.copy()
    for name in (name for name in program.names(DATA) if name in values):
        sizes = program.types[name].sizes
        equations += zip(sizes, _lengths(values[name], len(sizes)), strict=False)
    count = None
    while count != len(values):  # One size may unlock another, as K does in N * K.
        count = len(values)
        for size, length in equations:
            _solve(program, supplied, size, length)
    for (size, length), factor in zip(labelled, factors.values(), strict=True):
        if factor.coded and (given := evaluate_size(size, values)) not in (None, length):
            text = printed(size)
            stated = f"The program counts to {given}" if text[0].isdigit() else f"{text} is {given}"
            raise InputError(
                f"{stated}, but {factor.dim} has {length} {'label' if length == 1 else 'labels'}. If some do not "
                f"occur in the data, list them all in coords={{{factor.dim!r}: [...]}}."
            )


def _lengths(value: object, rank: int) -> tuple[int, ...]:
    """As much of the shape as a value can be trusted for."""
    if not isinstance(value, np.ndarray):
        return (len(value),) if isinstance(value, list | tuple) else ()
    if value.ndim == rank or (value.size == 0 and value.ndim < rank):
        return value.shape
    return (1,) if (value.ndim, rank) == (0, 1) else ()


def count_groups(program: Program, supplied: SuppliedData, columns: Iterable[str]) -> None:
    """Take the number of groups, if still unknown, from the highest group number in a table's columns."""
    declared = {size for sizes in program.sizes.values() for size in sizes}
    for name in sorted(columns):
        size = counted_size(program, name)
        if size not in declared or size in supplied.values or not size.isidentifier():
            continue
        checked(name, supplied.values[name].ravel(), CODES, {})
        peers = [value.ravel() for other, value in supplied.values.items() if counted_size(program, other) == size]
        numbers = np.unique(np.concatenate(peers))
        highest = int(numbers[np.isfinite(numbers)].max(initial=0))
        if highest > SPARSEST_NUMBERING * len(numbers):
            raise InputError(
                f"{name} has {len(numbers):,} different values, which run up to {highest:,}. If they are labels, make "
                f"the column a Categorical or text; if not, give {size}."
            )
        _solve(program, supplied, Name(size), highest)


def fill_empty(program: Program, supplied: SuppliedData) -> None:
    """An array that is declared to have no elements need not be given, as in CmdStan."""
    for name in (name for name in program.names(DATA) if name not in supplied.values):
        if 0 in program.shape(name, supplied.values):
            supplied.values[name] = np.empty(0)


def _solve(program: Program, supplied: SuppliedData, size: Expression, length: int) -> None:
    """If `size` has one unknown, such as N in N + 1, give it the only value that makes `size` equal `length`."""
    values = supplied.values
    unknowns = {name for name in identifiers(size) if name in program.variables and name not in values}
    if len(unknowns) != 1:
        return
    declared = program.types[name := unknowns.pop()]
    misspelt = any(key.casefold() == name.casefold() for key in supplied.spare_keys)
    if not program.is_in(name, DATA) or declared.kind != "int" or declared.sizes or misspelt:
        return
    if isinstance(size, Name):
        values[name] = np.array(length)
        return
    at_one, at_two = (evaluate_size(size, values | {name: trial}) for trial in (1, 2))
    if at_one is not None and at_two is not None and at_one != at_two:
        guess = 1 + (length - at_one) // (at_two - at_one)
        fits = [evaluate_size(size, values | {name: guess + step}) == length for step in (-1, 0, 1)]
        if fits == [False, True, False]:
            values[name] = np.array(guess)
