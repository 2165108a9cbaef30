"""How a program changes the units of its data before it scores them."""

from stanchion.language import tree
from stanchion.language.program import TRANSFORMED_DATA, Program
from stanchion.language.queries import left_edge, outside_brackets

FUNCTIONS = {"log", "log2", "log10", "log1p", "log1m", "logit", "exp", "sqrt", "cbrt", "square", "pow", "inv", "sd"}
OPERATORS = {"*": "*", ".*": "*", "/": "/", "./": "/", "%/%": "/", "^": "^", ".^": "^"}


def rescaling(program: Program, name: str) -> set[str] | None:
    """The functions and factors that make the scored values from the data. They change a density's units.

    None unless the log likelihood is a bare density, since anything more may be the change of variables.
    """
    match [value for s in program.statements if name in s.assigned for value in s.given_values[-1:]]:
        case [tree.Call(density, (scored, *_))] if density.endswith("_lpdf"):
            origins = program.ancestors(program.reads(scored))
        case _:
            return None
    steps = [
        value for s in program.statements_in(TRANSFORMED_DATA) if s.assigned & origins for value in s.given_values[-1:]
    ]
    found = set()
    for node in outside_brackets(scored, *steps):
        match node:
            case tree.Call(function) if function in FUNCTIONS:
                found.add(function)
            case tree.Binary(operator, _, right) if operator in OPERATORS:
                factor = left_edge(right)[-1]
                found.add(OPERATORS[operator] + (f" {factor.text}" if isinstance(factor, tree.Number) else ""))
    return found
