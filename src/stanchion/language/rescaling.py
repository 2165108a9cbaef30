"""How a program changes the units of its data before it scores them."""

import re

from stanchion.language.program import GENERATED, TRANSFORMED_DATA, Program
from stanchion.language.syntax import bracketed, split

RESCALING = re.compile(r"\b(?:log(?:2|10|1p|1m|it)?|exp|sqrt|cbrt|square|pow|inv|sd)(?= \()|[*/^](?: [\d.]+)?")


def rescaling(program: Program, name: str) -> set[str] | None:
    """The functions and factors that make the scored values from the data. They change a density's units.

    None unless the log likelihood is a bare density, since anything more may be the change of variables.
    """
    terms = [split(s.tokens, "=")[-1] for s in program.statements if name in program.assigned(s) and "=" in s.tokens]
    if (
        len(terms) != 1
        or not terms[0][0].endswith("_lpdf")
        or len(inside := bracketed(terms[0], 1)) != len(terms[0]) - 3
    ):
        return None
    scored = split(inside, "|")[0]
    origins = program.ancestors(program.mentioned(GENERATED, scored))
    steps = [s.tokens for s in program.statements if s.block == TRANSFORMED_DATA and program.assigned(s) & origins]
    text = " ".join(map(" ".join, [scored, *(split(step, "=")[-1] for step in steps if "=" in step)]))
    return set(RESCALING.findall(re.sub(r"\[[^][]*]", "", text)))
