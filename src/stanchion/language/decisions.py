"""Whether the values of parameters can change which statements run, or which elements they use."""

from functools import lru_cache

from stanchion.language import tree
from stanchion.language.program import FUNCTIONS, MODEL, PARAMETERS, TRANSFORMED_PARAMETERS, Program
from stanchion.language.queries import header

# With `!`, these are all the ways to make an integer of a real that is not data.
TESTS = {"<", "<=", ">", ">=", "==", "!=", "&&", "||"}
INTEGERS_OF_REALS = {"int_step", "is_inf", "is_nan", "rank", "sort_indices_asc", "sort_indices_desc", "to_int"}


@lru_cache(maxsize=64)
def parameters_decide(program: Program) -> bool:
    """Of the density. It errs towards True: in a function, any real may be a parameter."""
    blocks = [block for name, block in program.blocks.items() if name in (TRANSFORMED_PARAMETERS, MODEL)]
    if program.functions and any(map(_decisive, tree.walk(program.blocks[FUNCTIONS]))):
        return True
    if not (decisive := [part for node in tree.walk(*blocks) for part in _decisive(node)]):
        return False
    varying = program.descendants(program.names(PARAMETERS))
    for loop in tree.find(tree.ForEach, *blocks):
        if program.reads(loop.container) & varying:
            varying |= program.descendants([loop.variable.key])
    return bool(program.reads(*decisive) & varying)


def _decisive(node: tree.Node) -> list[tree.Expression]:
    match node:
        case tree.Binary(operator) if operator in TESTS:
            return [node]
        case tree.Call(function) if function in INTEGERS_OF_REALS:
            return [node]
        case tree.Unary("!", tested) | tree.Conditional(tested):
            return [tested]
        case tree.If() | tree.While():
            return header(node)
    return []
