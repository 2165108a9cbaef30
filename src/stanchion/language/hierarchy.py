"""Centred hierarchies, whose posteriors can be funnels, and their non-centred spelling."""

from collections.abc import Iterable, Mapping
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from stanchion.language.expressions import evaluate
from stanchion.language.program import DATA, MODEL, PARAMETERS, TRANSFORMED_DATA, TRANSFORMED_PARAMETERS, Program
from stanchion.language.rewriting import edited
from stanchion.language.syntax import Expression, Statement, spelled

# The last two arguments of each are its location and scale.
LOCATION_SCALE = {"normal", "student_t", "cauchy", "logistic", "double_exponential", "gumbel"}


class Hierarchy(NamedTuple):
    """`effect ~ distribution(location, scale)`, where the scale depends on the parameters `scales`."""

    effect: str
    location: Expression
    scale: Expression
    scales: list[str]
    statement: Statement


def _priors(program: Program) -> Iterable[tuple[str, str, Expression, Expression, Statement]]:
    for left, distribution, arguments, statement in program.distributed:
        name = left[2] if left[:2] == ("to_vector", "(") else "".join(left[:1])
        if distribution in LOCATION_SCALE and len(arguments) >= 2 and program.is_in(name, PARAMETERS):
            yield name, distribution, arguments[-2], arguments[-1], statement


def centred_hierarchies(program: Program) -> list[Hierarchy]:
    found = []
    for effect, _, location, scale, statement in _priors(program):
        origins = program.ancestors(program.mentioned(statement.block, scale))
        scales = [name for name in program.names(PARAMETERS) if name in origins and name != effect]
        if scales and "multiplier" not in program.variables[effect].type.bounds:
            location, scale = (_self_contained(program, statement, part) for part in (location, scale))
            found.append(Hierarchy(effect, location, scale, scales, statement))
    return found


def _self_contained(program: Program, statement: Statement, expression: Expression) -> Expression:
    """Rewrite an expression for use in the parameters block: `u[j]` in a loop as `u`, and locals by definition."""
    for control in statement.controls:
        index = ("[", *control.header[:1], "]")
        starts = [i for i in range(len(expression)) if control.keyword == "for" and expression[i : i + 3] == index]
        for start in reversed(starts):
            expression = expression[:start] + expression[start + 3 :]
    for _ in range(3):
        definitions = {
            name: value if len(value) == 1 else ("(", *value, ")")
            for other in program.statements
            if other.block in (TRANSFORMED_PARAMETERS, MODEL) and not other.controls
            for name, value in other.declared.items()
            if value and name in expression
        }
        expression = tuple(part for token in expression for part in definitions.get(token, (token,)))
    return expression


def prior_scales(program: Program, constants: Mapping[str, Any]) -> dict[str, float]:
    """The standard deviation of each parameter's fixed normal prior."""
    return {
        name: float(value)
        for name, distribution, _, scale, _ in _priors(program)
        if distribution == "normal" and (value := evaluate(scale, constants)) is not None and not np.ndim(value)
    }


def non_centred_declaration(program: Program, hierarchy: Hierarchy) -> str | None:
    """The effect's declaration with an offset and a multiplier, if Stan's scoping allows one."""
    variable = program.variables[hierarchy.effect]
    visible = set(program.names(DATA, TRANSFORMED_DATA, PARAMETERS)) - {hierarchy.effect}
    tokens = (*hierarchy.location, ",", *hierarchy.scale, "")
    names = {token for token, after in pairwise(tokens) if token[0].isalpha() and after != "("}
    declared = variable.type
    if declared.bounds or declared.kind not in ("real", "vector", "row_vector", "matrix") or not names <= visible:
        return None
    sizes = [spelled(size) for size in declared.sizes]
    outer, inner = ", ".join(sizes[: declared.array_rank]), ", ".join(sizes[declared.array_rank :])
    affine = f"<offset={spelled(hierarchy.location)}, multiplier={spelled(hierarchy.scale)}>"
    return f"{outer and f'array[{outer}] '}{declared.kind}{affine}{inner and f'[{inner}]'} {variable.name};"


def non_centred(program: Program, effects: Iterable[str]) -> Program:
    """The same posterior, with these effects sampled in units of their scale wherever that can be declared."""
    for effect in effects:
        hierarchy = next((h for h in centred_hierarchies(program) if h.effect == effect), None)
        if not hierarchy or not (declaration := non_centred_declaration(program, hierarchy)):
            continue
        own = program.variables[effect].statement
        others = [name for name in own.declared if name != effect]
        remainder = f"{own.spelled_type} {', '.join(others)};" if others else ""
        needed = [program.variables[t] for t in hierarchy.location + hierarchy.scale if t in program.variables]
        after = max(own.span[1], *(variable.statement.span[1] for variable in needed))
        program = edited(program, [(own.span, remainder), ((after, after), f" {declaration}")])
    return program


def non_centring_advice(program: Program, hierarchy: Hierarchy) -> str:
    if declaration := non_centred_declaration(program, hierarchy):
        return f"The non-centred spelling is to declare, after {hierarchy.scales[-1]}: `{declaration}`"
    effect, location, scale = hierarchy.effect, spelled(hierarchy.location), spelled(hierarchy.scale)
    return (
        f"The non-centred spelling is a parameter `{effect}_raw` with location 0 and scale 1, and the "
        f"transformed parameter `{effect} = {location} + ({scale}) * {effect}_raw`."
    )


def scale_element(hierarchy: Hierarchy, scale: str) -> int | None:
    """The 1-based index of the one element of `scale` that the hierarchy uses, if it names one."""
    match hierarchy.scale:
        case (name, "[", index, "]") if name == scale and index.isdigit():
            return int(index)
    return None
